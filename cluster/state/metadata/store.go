package metadata

// StoreMark names the objects by which a node knows the cluster's store: they lie in that store alone.
type StoreMark struct {
	// Token is random, and part of the objects' keys.
	Token string `cbor:"1,keyasint,omitempty"`
	// Node wrote the objects. Location is what its settings called the store.
	Node     NodeID `cbor:"2,keyasint,omitempty"`
	Location string `cbor:"3,keyasint,omitempty"`
}

// MarkStore makes the store that holds a mark's objects the cluster's, unless the cluster has one.
type MarkStore struct {
	Mark StoreMark `cbor:"1,keyasint"`
}

// Needs names the format that brought this record.
func (*MarkStore) Needs() Format { return Format2 }

func (m *MarkStore) applyTo(d *draft) (any, error) {
	if d.Store.Token == "" {
		d.Store = m.Mark
	}
	return nil, nil
}
