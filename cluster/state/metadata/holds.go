package metadata

import (
	"math"

	"github.com/tarnlog/tarn/storage/batch"
)

// holdGroupsKey is the topic config that names the groups which retention waits for.
const holdGroupsKey = "tarn.retention.hold.groups"

// ReportHolds says where groups that hold retention back stand. A report that no longer applies
// fails no other.
type ReportHolds struct {
	Reports []HoldReport `cbor:"1,keyasint"`
}

// HoldReport is one group's committed offsets in one topic.
type HoldReport struct {
	Topic TopicID `cbor:"1,keyasint"`
	Group string  `cbor:"2,keyasint"`
	// Offsets is by partition, with 0 where the group has none.
	Offsets []batch.Offset `cbor:"3,keyasint,omitempty"`
	// The group's partition of the offsets topic, and the epoch at which the sender leads it.
	Coordinator PartitionID       `cbor:"4,keyasint"`
	LeaderEpoch batch.LeaderEpoch `cbor:"5,keyasint,omitempty"`
}

func (r *ReportHolds) applyTo(d *draft) (any, error) {
	for _, report := range r.Reports {
		topic, coordinator := d.Topics.Get(report.Topic), d.Partition(report.Coordinator)
		if topic != nil && topic.Configs[holdGroupsKey] != "" && coordinator != nil && coordinator.LeaderEpoch == report.LeaderEpoch {
			d.editTopic(topic.ID).Holds = withEntry(topic.Holds, report.Group, report.Offsets, len(report.Offsets) > 0)
		}
	}
	return nil, nil
}

// resetHolds forgets the reports when the list of groups changes. One that left the list and came
// back would otherwise be taken to stand where it did.
func (d *draft) resetHolds(id TopicID, from, to map[string]string) {
	if from[holdGroupsKey] != to[holdGroupsKey] {
		d.editTopic(id).Holds = nil
	}
}

// HeldFrom returns the first offset of a partition that one of the groups has not read. A group that
// has not been heard of has read nothing.
func (t *Topic) HeldFrom(index int32, groups []string) batch.Offset {
	held := batch.Offset(math.MaxInt64)
	for _, group := range groups {
		offsets := t.Holds[group]
		if int(index) >= len(offsets) {
			return 0
		}
		held = min(held, offsets[index])
	}
	return held
}

// ShortOfSpace reports whether a live replica of a classic partition lies on a volume that is past a
// storage limit, soft or hard.
func (im *Image) ShortOfSpace(id PartitionID) bool {
	p := im.Partition(id)
	if p == nil {
		return false
	}
	for _, node := range p.Replicas {
		volumes := im.Volumes[node]
		for i := range volumes {
			if im.IsLive(node) && volumes[i].Factor < 1 && (len(volumes) == 1 || volumes[i].Holds(id)) {
				return true
			}
		}
	}
	return false
}
