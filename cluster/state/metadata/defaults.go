package metadata

// NodeDefaults is what a node's own settings say about the defaults that the cluster has to agree on.
type NodeDefaults struct {
	// Settings holds those of the keys that the node was started with. It may have none.
	Settings map[string]string `cbor:"1,keyasint,omitempty"`
}

// PublishDefaults replaces a node's defaults. They last until it is unregistered, so that its being
// down or restarted changes nothing.
type PublishDefaults struct {
	Node     NodeID       `cbor:"1,keyasint"`
	Epoch    NodeEpoch    `cbor:"2,keyasint"`
	Defaults NodeDefaults `cbor:"3,keyasint"`
}

// Needs returns the format that has the record.
func (*PublishDefaults) Needs() Format { return Format2 }

func (p *PublishDefaults) applyTo(d *draft) (any, error) {
	if err := d.checkEpoch(p.Node, p.Epoch); err != nil {
		return nil, err
	}
	d.Defaults = withEntry(d.Defaults, p.Node, p.Defaults, true)
	return nil, nil
}

func (d *draft) forgetDefaults(id NodeID) {
	if _, published := d.Defaults[id]; published {
		d.Defaults = withEntry(d.Defaults, id, NodeDefaults{}, false)
	}
}
