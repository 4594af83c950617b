package disks

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/logdirs"
	"github.com/tarnlog/tarn/storage/refusal"
)

// StoredReplica is a classic replica's files in one log directory.
type StoredReplica struct {
	msg.Copy
	Topic     string
	Partition int32
	// Future marks the copy that a move is making.
	Future bool
}

// LogDirs describes this broker's log directories.
func (d *Disks) LogDirs() []logdirs.Status { return d.dirs.Describe() }

// StoredReplicas lists the wanted replicas that this broker holds, by topic and partition. It
// leaves out those that have failed.
func StoredReplicas(ctx context.Context, v *supervisor.View, wanted func(topic string, partition int32) bool) ([]StoredReplica, error) {
	var stored []StoredReplica
	for _, topic := range v.SortedTopics() {
		for id := range topic.Classic() {
			p, err := v.TopicByID(id.Topic).Partition(id.Index)
			if err != nil || !wanted(topic.Name, id.Index) {
				continue
			}
			files, err := p.Inspect(ctx)
			if ctx.Err() != nil {
				return nil, refusal.New(kerr.RequestTimedOut, "%s-%d is still being opened", topic.Name, id.Index)
			}
			if err != nil {
				continue
			}
			stored = append(stored, StoredReplica{Copy: files.Current, Topic: topic.Name, Partition: id.Index})
			if files.Future != nil {
				stored = append(stored, StoredReplica{Copy: *files.Future, Topic: topic.Name, Partition: id.Index, Future: true})
			}
		}
	}
	return stored, nil
}

// MoveReplica starts moving a classic replica to another of this broker's log directories. Naming
// the one that it is in calls a move off.
func (d *Disks) MoveReplica(ctx context.Context, name string, index int32, dir string) error {
	view, dirs := d.node.View(), d.LogDirs()
	i := slices.IndexFunc(dirs, func(status logdirs.Status) bool { return status.Path == filepath.Clean(dir) })
	if i < 0 {
		return refusal.New(kerr.LogDirNotFound, "%.300s is not the absolute path of one of log.dirs", dir)
	}
	if dirs[i].Failure != nil {
		return refusal.New(kerr.KafkaStorageError, "%v", dirs[i].Failure)
	}
	id, err := view.FindPartition(name, index)
	if err != nil {
		return err
	}
	topic := view.TopicByID(id.Topic)
	p, err := topic.Partition(index)
	if err != nil || p.Mode() != metadata.Classic { // Kafka's tool asks again until a reassignment has made the replica.
		return refusal.New(kerr.ReplicaNotAvailable, "broker %d has no replica of %.300s-%d", d.node.ID, name, index)
	}
	m := &msg.MoveReplica{Dir: dirs[i].Path}
	if _, err = msg.Ask(ctx, p, m, &m.Reply); err != nil && ctx.Err() != nil {
		return refusal.New(kerr.RequestTimedOut, "%s-%d is still being opened", name, index)
	}
	return err
}
