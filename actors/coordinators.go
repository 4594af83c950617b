package actors

import (
	"context"
	"fmt"
	"maps"
	"math"
	"time"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/group"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

const (
	replayPatience  = 30 * time.Second
	replayStepBytes = 4 << 20
)

var errNotCoordinator = refusal.New(kerr.NotCoordinator, "this broker does not coordinate the group or transaction")

// coordinatorKey names a partition of an internal topic.
type coordinatorKey struct {
	topic string
	index int32
}

type runningCoordinator struct {
	ref *shell.Ref
	id  metadata.PartitionID
	log coordinatorLog
}

// reconcileCoordinators keeps one coordinator for each partition of an internal topic that this
// broker leads, and replaces it at each leader epoch.
func (s *System) reconcileCoordinators(old, view *View, topicsDeleted bool) {
	view.catalog = view.catalog.Under(s.authorizer.policy, view.ACLs)
	view.coordinators = map[coordinatorKey]runningCoordinator{}
	leftover := maps.Clone(old.coordinators)
	for name, spawn := range map[string]func(metadata.PartitionID, coordinatorLog) *shell.Ref{
		metadata.OffsetsTopic: s.spawnCoordinator, metadata.TransactionsTopic: s.spawnTransactor,
	} {
		topic := view.TopicByName(name)
		if topic == nil || s.membership.Epoch(view.Image) == 0 {
			continue
		}
		for id, p := range topic.Classic() {
			if p.Leader != s.id {
				continue
			}
			key := coordinatorKey{name, id.Index}
			c, running := leftover[key]
			if running && c.id == id && c.log.epoch == p.LeaderEpoch {
				delete(leftover, key)
				if topicsDeleted && name == metadata.OffsetsTopic {
					c.ref.Send(coordinator.TopicsDeleted{})
				}
			} else {
				log := coordinatorLog{partition: topic.partitions[id.Index], epoch: p.LeaderEpoch}
				c = runningCoordinator{ref: spawn(id, log), id: id, log: log}
			}
			view.coordinators[key] = c
		}
	}
	for key, c := range leftover {
		s.noteRetiring(fmt.Sprintf("coordinator %v", key), c.ref.Stop())
	}
}

func (s *System) spawnCoordinator(id metadata.PartitionID, log coordinatorLog) *shell.Ref {
	config := coordinator.Config{
		Partition: id.Index, Log: log, Settings: s.currentSettings, Logger: s.config.Log,
		Catalog: func() *group.Catalog { return s.View().catalog }, Consumers: s.consumerSettings, Holds: s.holds,
		TopicID: s.topicID,
	}
	if s.offsetCopies != nil && s.state.Summary().RecoveredFrom != 0 {
		config.Log = restoringLog{coordinatorLog: log, id: id, copies: s.offsetCopies, logger: s.config.Log}
	}
	return s.stage.Spawn("coordinator", errNotCoordinator, func() shell.Behavior { return coordinator.New(config) })
}

// keyPartition picks the partition for a group or a transactional id as Kafka does, so that tools
// which read that topic find it: by the absolute value of the name's hash in Java.
func keyPartition(key string, topic *metadata.Topic) int32 {
	var hash int32
	for _, unit := range utf16.Encode([]rune(key)) {
		hash = 31*hash + int32(unit)
	}
	if hash == math.MinInt32 {
		return 0
	}
	return max(hash, -hash) % int32(len(topic.Partitions))
}

// FindCoordinator returns the broker that coordinates a group or a transactional id, given the
// internal topic that holds those.
func (s *System) FindCoordinator(ctx context.Context, name, key string) (*metadata.Node, error) {
	topic, err := s.internalTopic(ctx, name)
	if err != nil {
		return nil, err
	}
	if leader := s.View().Nodes[topic.Partitions[keyPartition(key, topic)].Leader]; leader != nil {
		return leader, nil
	}
	return nil, refusal.New(kerr.CoordinatorNotAvailable, "the coordinator's partition of %s has no leader", name)
}

// internalTopic creates the topic the first time that it is needed.
func (s *System) internalTopic(ctx context.Context, name string) (*metadata.Topic, error) {
	if topic := s.View().Topic(name); topic != nil {
		return topic, nil
	}
	err := s.AutoCreateTopic(ctx, name)
	if topic := s.View().Topic(name); topic != nil {
		return topic, nil
	}
	return nil, refusal.New(kerr.CoordinatorNotAvailable, "%s cannot be created: %v", name, err)
}

func (v *View) coordinatorOf(name, key string) (runningCoordinator, error) {
	if topic := v.Topic(name); topic != nil {
		if c, here := v.coordinators[coordinatorKey{name, keyPartition(key, topic)}]; here {
			return c, nil
		}
	}
	return runningCoordinator{}, errNotCoordinator
}

func (s *System) coordinatorsIn(name string) (refs []*shell.Ref) {
	for key, c := range s.View().coordinators {
		if key.topic == name {
			refs = append(refs, c.ref)
		}
	}
	return refs
}

func askCoordinatorIn[T any](ctx context.Context, s *System, name, key string, request any, reply *msg.Reply[T]) (T, error) {
	c, err := s.View().coordinatorOf(name, key)
	if err != nil {
		var none T
		return none, err
	}
	return askRunning(ctx, c, request, reply)
}

func askRunning[T any](ctx context.Context, c runningCoordinator, request any, reply *msg.Reply[T]) (T, error) {
	answer, err := msg.Ask(ctx, c.ref, request, reply)
	if err != nil && ctx.Err() != nil {
		// The broker may be shutting down. Clients retry this code, and give up on an unknown error.
		err = errNotCoordinator
	}
	return answer, err
}

// coordinatorLog is a coordinator's partition, for as long as its leader epoch lasts.
type coordinatorLog struct {
	partition *Partition
	epoch     batch.LeaderEpoch
}

func (l coordinatorLog) Append(b batch.Batch, terms producer.Terms, timeout time.Duration, done func(error)) {
	m := &msg.Append{Batch: b, Terms: terms, AllReplicas: true, Deadline: time.Now().Add(timeout), LeaderEpoch: l.epoch}
	m.To = func(_ msg.Appended, err error) { done(err) }
	l.partition.Append(m)
}

// awaitCommit returns the log's offsets, once all that has been appended is committed.
func (l coordinatorLog) awaitCommit(ctx context.Context) (msg.Span, error) {
	await := &msg.AwaitCommit{LeaderEpoch: l.epoch, Deadline: time.Now().Add(replayPatience)}
	return msg.Ask(ctx, l.partition.ref, await, &await.Reply)
}

func (l coordinatorLog) Replay(ctx context.Context, visit func(batch.Batch) error) error {
	span, err := l.awaitCommit(ctx)
	for err == nil && span.Start < span.End {
		if span.Start, err = l.replayStep(ctx, span, visit); err == nil {
			err = ctx.Err()
		}
	}
	return err
}

// replayStep visits the first batches of a span, and returns the offset after them.
func (l coordinatorLog) replayStep(ctx context.Context, span msg.Span, visit func(batch.Batch) error) (batch.Offset, error) {
	read := &msg.Read{
		Offset: span.Start, MaxBytes: replayStepBytes, AtLeastOne: true, LeaderEpoch: l.epoch, LastEpoch: msg.AnyEpoch,
		Reader: &msg.Reader{Replica: metadata.NoNode},
	}
	answer, err := msg.Ask(context.WithoutCancel(ctx), l.partition.ref, read, &read.Reply)
	if err != nil {
		return 0, err
	}
	if answer.Records == nil {
		return 0, fmt.Errorf("the log has no committed records from offset %d to %d", span.Start, span.End)
	}
	defer answer.Records.Release()
	if err := answer.Records.Load(ctx); err != nil {
		return 0, err
	}
	for rest := answer.Records.Bytes(); len(rest) > 0 && span.Start < span.End; {
		var b batch.Batch
		if b, rest, err = batch.Next(rest); err != nil {
			return 0, err
		}
		if err := visit(b); err != nil {
			return 0, err
		}
		span.Start = b.EndOffset()
	}
	return span.Start, nil
}
