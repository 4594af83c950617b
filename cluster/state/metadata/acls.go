package metadata

import "github.com/tarnlog/tarn/cluster/auth/acl"

// CreateACLs adds ACLs, all or none.
type CreateACLs struct {
	Entries []acl.Entry `cbor:"1,keyasint"`
}

func (c *CreateACLs) applyTo(d *draft) (_ any, err error) {
	d.ACLs, err = d.ACLs.With(c.Entries)
	return nil, err
}

// DeleteACLs removes those of some ACLs that exist.
type DeleteACLs struct {
	Entries []acl.Entry `cbor:"1,keyasint"`
}

func (c *DeleteACLs) applyTo(d *draft) (any, error) {
	d.ACLs = d.ACLs.Without(c.Entries)
	return nil, nil
}
