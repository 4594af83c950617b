package actors

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/cluster/group"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

// confirmTimeout bounds each of the two ways to confirm a coordinator.
const confirmTimeout = time.Second

// FetchOffsets returns a group's committed offsets, with every commit that was acknowledged before
// the request was received. A coordinator that has been replaced without knowing it has older ones,
// so the broker first makes sure that it is not such.
func (s *System) FetchOffsets(ctx context.Context, received time.Time, request group.FetchRequest) ([]group.Offset, error) {
	c, err := s.currentCoordinator(ctx, received, metadata.OffsetsTopic, request.Group)
	if err != nil {
		return nil, err
	}
	view := s.View()
	if topic := view.tableOf(request.Group); topic != nil {
		return s.tableOffsets(topic, request), nil
	}
	m := &coordinator.Fetch{Request: request}
	return askRunning(ctx, c, m, &m.Reply)
}

// currentCoordinator returns a key's coordinator on this broker, if it had not been replaced at a moment.
func (s *System) currentCoordinator(ctx context.Context, moment time.Time, topic, key string) (runningCoordinator, error) {
	c, err := s.View().coordinatorOf(topic, key)
	if err != nil {
		return c, err
	}
	if s.caughtUpSince(ctx, moment) {
		if p := s.state.Image().Partition(c.id); p == nil || p.LeaderEpoch != c.log.epoch {
			return c, errNotCoordinator
		}
	} else if err := c.log.confirm(ctx, impossibleKey(topic)); err != nil {
		return c, refusal.New(kerr.CoordinatorNotAvailable, "neither the quorum nor the replicas confirm that this broker still coordinates %.300q: %v", key, err)
	}
	return c, nil
}

// caughtUpSince reports whether the node's metadata has all that was committed before a moment. The
// groups of one request share a barrier.
func (s *System) caughtUpSince(ctx context.Context, moment time.Time) bool {
	if last := s.barrierBegan.Load(); last != nil && last.After(moment) {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	began := time.Now()
	if _, led := s.quorum.Leader(); !led || s.quorum.Barrier(ctx) != nil {
		return false
	}
	s.barrierBegan.Store(&began)
	return true
}

// impossibleKey is that of an offset or a transactional id that cannot exist.
func impossibleKey(topic string) []byte {
	if topic == metadata.TransactionsTopic {
		return new(kmsg.TxnMetadataKey).AppendTo(nil)
	}
	return (&kmsg.OffsetCommitKey{Version: 1, Partition: -1}).AppendTo(nil)
}

// confirm shows, without the quorum, that the in-sync replicas still follow this leader: they take a
// tombstone from it.
func (l coordinatorLog) confirm(ctx context.Context, key []byte) error {
	b, err := batch.Build([]batch.Record{{Timestamp: time.Now().UnixMilli(), Key: key}}, batch.Options{})
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	l.Append(b, producer.Terms{}, confirmTimeout, func(err error) { done <- err })
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
