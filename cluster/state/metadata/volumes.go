package metadata

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/tarnlog/tarn/quota"
)

// Volume is what a broker that has storage limits last said of a file system under its log.dirs.
// It stays while the broker is down.
type Volume struct {
	// Path is the first of the log directories on it.
	Path string `cbor:"1,keyasint"`
	// Limit is the setting that RoomBytes leads to, as key=value.
	Limit     string  `cbor:"2,keyasint,omitempty"`
	RoomBytes int64   `cbor:"3,keyasint,omitempty"`
	RampBytes int64   `cbor:"4,keyasint,omitempty"`
	Factor    float64 `cbor:"5,keyasint,omitempty"`
	// Replicas is in the order of ComparePartitions. It is empty on a broker's only volume.
	Replicas []PartitionID `cbor:"6,keyasint,omitempty"`
}

// Level returns how near the volume is to its limit.
func (v *Volume) Level() quota.Level {
	return quota.Level{RoomBytes: v.RoomBytes, RampBytes: v.RampBytes, Factor: v.Factor}
}

// Holds reports whether Replicas lists a partition.
func (v *Volume) Holds(id PartitionID) bool {
	_, found := slices.BinarySearchFunc(v.Replicas, id, ComparePartitions)
	return found
}

// ComparePartitions orders partitions by topic id and index.
func ComparePartitions(a, b PartitionID) int {
	return cmp.Or(bytes.Compare(a.Topic[:], b.Topic[:]), cmp.Compare(a.Index, b.Index))
}

// ReportVolumes replaces what is known of a broker's volumes. None means that it has no limits.
type ReportVolumes struct {
	Node    NodeID    `cbor:"1,keyasint"`
	Epoch   NodeEpoch `cbor:"2,keyasint"`
	Volumes []Volume  `cbor:"3,keyasint,omitempty"`
	// SameReplicas says that the record leaves out the volumes' replicas, which are as before.
	SameReplicas bool `cbor:"4,keyasint,omitempty"`
}

func (r *ReportVolumes) applyTo(d *draft) (any, error) {
	if err := d.checkEpoch(r.Node, r.Epoch); err != nil {
		return nil, err
	}
	volumes, before := slices.Clone(r.Volumes), d.Volumes[r.Node]
	if r.SameReplicas {
		if !slices.EqualFunc(volumes, before, func(a, b Volume) bool { return a.Path == b.Path }) {
			return nil, ErrConflict
		}
		for i := range volumes {
			volumes[i].Replicas = before[i].Replicas
		}
	}
	d.setVolumes(r.Node, volumes)
	return nil, nil
}

func (d *draft) setVolumes(node NodeID, volumes []Volume) {
	all := map[NodeID][]Volume{}
	maps.Copy(all, d.Volumes)
	if all[node] = volumes; len(volumes) == 0 {
		delete(all, node)
	}
	d.Volumes = all
}

// HoldsWritesBack reports whether a live broker has a volume that is past a storage limit, soft or hard.
func (im *Image) HoldsWritesBack() bool {
	for node, volumes := range im.Volumes {
		if im.IsLive(node) && slices.ContainsFunc(volumes, func(v Volume) bool { return v.Factor < 1 }) {
			return true
		}
	}
	return false
}

// withRoom returns the brokers that have a volume below its limit, or all of them if none has.
func (im *Image) withRoom(brokers []*Node) []*Node {
	roomy := slices.DeleteFunc(slices.Clone(brokers), func(n *Node) bool {
		volumes := im.Volumes[n.ID]
		return len(volumes) > 0 && !slices.ContainsFunc(volumes, func(v Volume) bool { return v.RoomBytes > 0 })
	})
	if len(roomy) == 0 {
		return slices.Clone(brokers)
	}
	return roomy
}
