package metadata

import "github.com/tarnlog/tarn/cluster/state/registry"

// RegisterSchema adds a version to a subject of the schema registry. Its result is the registry.Version.
type RegisterSchema registry.Registration

// Needs returns the format that added the record.
func (*RegisterSchema) Needs() Format { return Format2 }

func (r *RegisterSchema) applyTo(d *draft) (version any, err error) {
	d.Registry, version, err = d.Registry.Register(d.raftIndex, (*registry.Registration)(r))
	return version, err
}

// DeleteSchemas deletes versions of a subject. Its result is their numbers, as []int32.
type DeleteSchemas registry.Deletion

// Needs returns the format that added the record.
func (*DeleteSchemas) Needs() Format { return Format2 }

func (r *DeleteSchemas) applyTo(d *draft) (deleted any, err error) {
	d.Registry, deleted, err = d.Registry.Delete(d.raftIndex, (*registry.Deletion)(r))
	return deleted, err
}

// AdjustRegistry changes the settings of the registry or a subject. Its result is the former registry.Settings.
type AdjustRegistry registry.Adjustment

// Needs returns the format that added the record.
func (*AdjustRegistry) Needs() Format { return Format2 }

func (r *AdjustRegistry) applyTo(d *draft) (before any, err error) {
	d.Registry, before, err = d.Registry.Adjust(d.raftIndex, (*registry.Adjustment)(r))
	return before, err
}

// SecureSchemas says that the registry's changes up to a raft index are committed, and are in the bucket's copy of
// the metadata if there is a bucket. None is acknowledged, and no client is told a new id, before that.
type SecureSchemas struct {
	Through uint64 `cbor:"1,keyasint"`
}

// Needs returns the format that added the record.
func (*SecureSchemas) Needs() Format { return Format2 }

func (r *SecureSchemas) applyTo(d *draft) (any, error) {
	d.Registry.Secured = max(d.Registry.Secured, r.Through)
	return nil, nil
}
