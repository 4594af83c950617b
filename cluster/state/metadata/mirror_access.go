package metadata

import (
	"maps"
	"slices"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/quota"
)

// FollowACLs gives the cluster the ACLs that a mirror's source has, and takes away those that the mirror added and
// the source no longer has. One that the cluster had of its own stays.
type FollowACLs struct {
	Mirror string      `cbor:"1,keyasint"`
	Add    []acl.Entry `cbor:"2,keyasint,omitempty"`
	Remove []acl.Entry `cbor:"3,keyasint,omitempty"`
}

// Needs returns the format that added the record.
func (*FollowACLs) Needs() Format { return Format2 }

// PlanACLs returns the record that follows a source's ACLs, or nil if nothing differs.
func (im *Image) PlanACLs(m *Mirror, source acl.Set) *FollowACLs {
	record := &FollowACLs{Mirror: m.Name, Add: source.Without(im.ACLs), Remove: m.CopiedACLs.Without(source)}
	if len(record.Add)+len(record.Remove) == 0 {
		return nil
	}
	return record
}

func (f *FollowACLs) applyTo(d *draft) (any, error) {
	m, err := d.editMirror(f.Mirror)
	if err != nil || !m.Copies() {
		return nil, ErrConflict
	}
	d.ACLs, err = d.ACLs.Without(f.Remove).With(f.Add)
	if err != nil {
		return nil, err
	}
	m.CopiedACLs, err = m.CopiedACLs.Without(f.Remove).With(f.Add)
	return nil, err
}

// FollowQuotas makes the changes that a mirror's source has made to its client quotas since the last such record.
type FollowQuotas struct {
	Mirror string        `cbor:"1,keyasint"`
	Source []ClientQuota `cbor:"2,keyasint,omitempty"`
}

// Needs returns the format that added the record.
func (*FollowQuotas) Needs() Format { return Format2 }

// Changes lists what the record does to the quotas that the mirror has copied so far.
func (f *FollowQuotas) Changes(m *Mirror) (changes []*AlterClientQuota) {
	type entity [3]quota.Match
	valuesOf := func(quotas []ClientQuota) map[entity]map[string]float64 {
		values := map[entity]map[string]float64{}
		for _, q := range quotas {
			values[entity{q.User, q.ClientID, q.IP}] = q.Values
		}
		return values
	}
	had, wanted := valuesOf(m.CopiedQuotas), valuesOf(f.Source)
	for _, q := range slices.Concat(f.Source, m.CopiedQuotas) {
		of := entity{q.User, q.ClientID, q.IP}
		if maps.Equal(had[of], wanted[of]) {
			continue
		}
		q.Values = wanted[of]
		kept := func(key string) bool { return wanted[of][key] != 0 }
		changes = append(changes, &AlterClientQuota{Set: q, Remove: slices.DeleteFunc(slices.Sorted(maps.Keys(had[of])), kept)})
		had[of] = wanted[of]
	}
	return changes
}

func (f *FollowQuotas) applyTo(d *draft) (any, error) {
	m, err := d.editMirror(f.Mirror)
	if err != nil || !m.Copies() {
		return nil, ErrConflict
	}
	for _, change := range f.Changes(m) {
		if _, err := change.applyTo(d); err != nil {
			return nil, err
		}
	}
	m.CopiedQuotas = f.Source
	return nil, nil
}
