package supervisor

import (
	"slices"
	"sync"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// disklessLeaders remembers who leads one topic's diskless partitions, since that is worked out for the whole topic at
// once. It does so only when a client asks, and is replaced when the topic or any node changes. It has at most one
// entry for each zone and listener. It is safe for concurrent use.
type disklessLeaders struct {
	format metadata.Format

	mu    sync.Mutex
	known []leadersAmong
}

type leadersAmong struct {
	owners  metadata.Owners
	byIndex []metadata.NodeID
}

// among returns the leader of each of the topic's partitions. The caller must not change the result.
func (d *disklessLeaders) among(owners metadata.Owners, topic *metadata.Topic) []metadata.NodeID {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, known := range d.known {
		if slices.Equal(known.owners, owners) {
			return known.byIndex
		}
	}
	byIndex := owners.Leaders(d.format, topic.ID, len(topic.Partitions))
	d.known = append(d.known, leadersAmong{owners: owners, byIndex: byIndex})
	return byIndex
}
