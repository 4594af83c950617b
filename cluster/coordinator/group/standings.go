package group

import (
	"iter"
	"maps"
)

// Standing is all that one group has committed.
type Standing struct {
	Group   string
	Offsets []Committed
}

// Committed is an offset, without what only its group cares about. Its topic may have been deleted.
type Committed struct {
	TopicID   [16]byte
	Partition int32
	Offset    int64
}

// Groups yields every group, in no order.
func (m *Machine) Groups() iter.Seq[*Group] { return maps.Values(m.groups) }

// Standings returns the durable offsets of every group, in no order.
func (m *Machine) Standings() []Standing {
	standings := make([]Standing, 0, len(m.groups))
	for _, g := range m.groups {
		offsets := make([]Committed, 0, len(g.offsets))
		for partition, stored := range g.offsets {
			id := stored.topicID
			if id == [16]byte{} {
				id, _ = m.config.TopicID(partition.Topic)
			}
			if stored.Offset >= 0 {
				position, _ := m.resumed(partition, stored)
				offsets = append(offsets, Committed{TopicID: id, Partition: partition.Partition, Offset: position.Offset})
			}
		}
		standings = append(standings, Standing{Group: g.ID, Offsets: offsets})
	}
	return standings
}
