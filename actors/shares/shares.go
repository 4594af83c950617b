// Package shares is a broker's side of the share coordinators. It starts those that fall to this broker, and takes
// requests to any of them, here or on another broker.
package shares

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/actors/local"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/coordinator/delivery"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/cluster/parallel"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/pause"
	"github.com/tarnlog/tarn/storage/refusal"
)

const (
	// concurrentRequests is how many requests of one call wait for this broker's coordinators together.
	concurrentRequests = 256

	minRetryPause = 20 * time.Millisecond
	maxRetryPause = 500 * time.Millisecond
)

// Shares is safe for concurrent use.
type Shares struct {
	node    *local.Node
	process uint64
	metrics metrics
}

// New returns the share coordinators as a node sees them.
func New(node *local.Node, registerer prometheus.Registerer) *Shares {
	return &Shares{node: node, process: rand.Uint64(), metrics: newMetrics(registerer)}
}

// Kind tells the supervisor how to start the coordinators.
func (s *Shares) Kind() supervisor.CoordinatorKind {
	return supervisor.CoordinatorKind{
		Name: "share_coordinator", New: s.newCoordinator,
		TopicsDeleted: coordinator.Notice[*delivery.Machine]((*delivery.Machine).TopicsDeleted),
	}
}

func (s *Shares) newCoordinator(log coordinator.PartitionLog) shell.Behavior {
	return coordinator.New(coordinator.Config[*delivery.Machine]{
		Log: coordinator.RestoringLog[*delivery.Machine]{
			PartitionLog: log, GapEnd: s.node.GapEndOf(log.ID), NewMachine: s.newMachine,
			// State that is out of date only has records delivered again.
			Renew: func(_ context.Context, restored *delivery.Machine) []journal.Record { return restored.Records() },
		},
		Settings: s.node.Settings(), WriteTimeout: settings.ShareCoordinatorWriteTimeout, NewMachine: s.newMachine,
		Logger: s.node.Log.With().Int32("share_state_partition", log.ID.Index).Logger(),
	})
}

func (s *Shares) newMachine() *delivery.Machine {
	return delivery.New(delivery.Config{
		Limits: func(group string) delivery.Limits {
			own := s.Settings(group)
			return delivery.Limits{
				LockDuration: own.LockDuration, DeliveryLimit: int16(own.DeliveryLimit),
				MaxInFlight: int64(own.MaxRecordLocks), MayRenew: own.MayRenew,
			}
		},
		Exists: func(topic [16]byte, partition int32) bool {
			return s.node.State.Image().Partition(metadata.PartitionID{Topic: topic, Index: partition}) != nil
		},
		ForgottenUntil: s.forgottenUntil,
		Count:          s.metrics.count,
	})
}

// forgottenUntil says for how long a group that is new to a topic may be one whose progress was lost. Nothing tells
// the two apart, so such a group has as long to come back as a consumer group has before its offsets expire.
func (s *Shares) forgottenUntil(id [16]byte) time.Time {
	counters, topic := s.node.State.Summary().Counters, s.node.State.Image().Topics.Get(id)
	if counters.SharesLostIndex == 0 || topic == nil || topic.Created > counters.SharesLostIndex {
		return time.Time{}
	}
	return time.UnixMilli(counters.SharesLostMs).Add(settings.OffsetsRetention.Of(s.node.Settings()))
}

// Progress returns the start offset from which a group will go on, and how many offsets after it are finished. They
// differ from the coordinator's result if a recovery has shortened the partition, and no member has fetched since.
func (s *Shares) Progress(key delivery.Key, result delivery.Result) (start batch.Offset, finished int64) {
	p := s.node.State.Image().Partition(metadata.PartitionID{Topic: key.Topic, Index: key.Partition})
	if p == nil {
		return result.Start, result.Finished
	}
	start = p.ResumeFromEpoch(result.Start, result.LeaderEpoch)
	if start < result.Start {
		return start, 0
	}
	return start, result.Finished
}

// Settings returns the configs in force for a share group.
func (s *Shares) Settings(group string) settings.ShareGroup {
	view := s.node.View()
	return view.Settings.ShareGroup(view.GroupConfigs[group])
}

// Holder returns who a member is when it takes locks in one of this broker's sessions.
func (s *Shares) Holder(member string, session int64) delivery.Holder {
	return delivery.Holder{Member: member, Via: s.process, Session: session}
}

// Outcome is the answer to one request.
type Outcome struct {
	delivery.Result
	Err error
}

// Unavailable reports whether a request failed because its coordinator could not be asked, or could not store the
// change. It may have been carried out all the same.
func Unavailable(err error) bool {
	return errors.Is(err, kerr.CoordinatorNotAvailable) || errors.Is(err, kerr.NotCoordinator) || errors.Is(err, kerr.CoordinatorLoadInProgress)
}

// Ask takes each request to its coordinator, once. Give ctx a deadline.
func (s *Shares) Ask(ctx context.Context, requests ...delivery.Request) []Outcome {
	view, outcomes := s.node.View(), make([]Outcome, len(requests))
	topic := view.Topic(metadata.ShareStateTopic)
	byBroker := map[metadata.NodeID][]int{}
	for i, r := range requests {
		if topic == nil {
			outcomes[i].Err = delivery.ErrUninitialized
			continue
		}
		leader := topic.Partitions[topic.PartitionOfKey(r.Key.String())].Leader
		byBroker[leader] = append(byBroker[leader], i)
	}
	eachAtOnce(slices.Collect(maps.Keys(byBroker)), func(broker metadata.NodeID) {
		places := byBroker[broker]
		some := make([]delivery.Request, len(places))
		for i, place := range places {
			some[i] = requests[place]
		}
		for i, outcome := range s.askAt(ctx, broker, some) {
			outcomes[places[i]] = outcome
		}
	})
	return outcomes
}

func (s *Shares) askAt(ctx context.Context, broker metadata.NodeID, requests []delivery.Request) []Outcome {
	switch broker {
	case s.node.ID:
		return s.AskHere(ctx, requests)
	case metadata.NoNode:
		err := refusal.New(kerr.CoordinatorNotAvailable, "the coordinator's partition of %s has no leader", metadata.ShareStateTopic)
		return slices.Repeat([]Outcome{{Err: err}}, len(requests))
	}
	return s.relay(ctx, broker, requests)
}

// AskHere is Ask for this broker's own coordinators. Any other request gets NOT_COORDINATOR.
func (s *Shares) AskHere(ctx context.Context, requests []delivery.Request) []Outcome {
	coordinators := supervisor.Coordinators[*delivery.Machine]{View: s.node.View(), Topic: metadata.ShareStateTopic}
	outcomes, places := make([]Outcome, len(requests)), make([]int, len(requests))
	for i := range places {
		places[i] = i
	}
	eachAtOnce(places, func(i int) {
		to := coordinators.Of(requests[i].Key.String())
		outcomes[i].Result, outcomes[i].Err = coordinator.Ask[delivery.Result](ctx, to, (*delivery.Machine).Do, requests[i])
	})
	return outcomes
}

// eachAtOnce works on items side by side. A lone one needs no goroutine.
func eachAtOnce[T any](items []T, work func(T)) {
	if len(items) == 1 {
		work(items[0])
		return
	}
	working, _ := parallel.New(context.Background(), concurrentRequests)
	for _, item := range items {
		working.Run(func() { work(item) })
	}
	working.Join()
}

// Insist is Ask, but asks again while a coordinator is unavailable, until ctx ends.
func (s *Shares) Insist(ctx context.Context, requests ...delivery.Request) []Outcome {
	outcomes := s.Ask(ctx, requests...)
	backoff := pause.Backoff{Shortest: minRetryPause, Longest: maxRetryPause}
	for {
		var places []int
		var again []delivery.Request
		for i, outcome := range outcomes {
			if Unavailable(outcome.Err) {
				places, again = append(places, i), append(again, requests[i])
			}
		}
		if len(again) == 0 || !pause.For(ctx, backoff.Next()) {
			return outcomes
		}
		for i, outcome := range s.Ask(ctx, again...) {
			outcomes[places[i]] = outcome
		}
	}
}
