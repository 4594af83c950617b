// Package streams is the kind of group in which the coordinator assigns the tasks of a Kafka Streams
// application (KIP-1071).
//
// The first member brings the application's topology. The group's tasks follow from that and from the
// sizes of its topics, and package epochs moves them between members as it does a consumer group's partitions.
// Requests change a group at once and mark the records that are affected, as group.Savable describes.
package streams

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Type is the type of a streams group, and also its protocol type.
const Type = "streams"

// NotReady is the state of a group whose topics do not let its tasks run.
const NotReady group.State = "NotReady"

// Kind describes streams groups to a group.Machine.
var Kind = group.Kind{
	RecordTypes: records.Types,
	Check:       check,
	Resume:      resume,
	Tombstones:  records.Tombstones,
}

// membershipOf returns a group's membership, or GROUP_ID_NOT_FOUND unless it is a live streams group.
func membershipOf(host *group.Group) (*membership, error) {
	s, isStreams := host.Membership().(*membership)
	if !isStreams || host.Dead() {
		return nil, refusal.New(kerr.GroupIDNotFound, "there is no group %.200q of the streams type", host.ID)
	}
	return s, nil
}
