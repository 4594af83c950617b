package actors

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/semaphore"

	"github.com/tarnlog/tarn/actors/controller"
	"github.com/tarnlog/tarn/actors/fetcher"
	"github.com/tarnlog/tarn/actors/mirror"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/outline"
	"github.com/tarnlog/tarn/actors/partition"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/actors/tracker"
	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/quota"
	"github.com/tarnlog/tarn/storage/batch"
)

// concurrentDiskWork bounds the logs that are recovered, synced or closed at once.
const concurrentDiskWork = 16

// crew returns what the supervisor starts partitions and coordinators with.
func (s *System) crew() supervisor.Crew {
	env := s.partitionEnv()
	return supervisor.Crew{
		Stage: s.stage, Epoch: s.Membership.Epoch, Holds: s.config.Dirs.Holds, Gate: s.bucket.gate, Reader: s.bucket.reader,
		Partition: func(slot *partition.Slot) shell.Behavior { return partition.New(env, slot) },
		Coordinators: map[string]supervisor.CoordinatorKind{
			metadata.OffsetsTopic:      s.Groups.Kind(),
			metadata.TransactionsTopic: s.Transactions.Kind(),
			metadata.ShareStateTopic:   s.Shares.Kind(),
		},
		ACLPolicy: s.Authorizer.Policy(),
		Preparing: func(old, next *supervisor.View) {
			if next.Settings != old.Settings {
				now := time.Now()
				env.LeaderRate.SetRate(now, settings.LeaderReplicationThrottledRate.Of(next.Settings))
				env.FollowerRate.SetRate(now, settings.FollowerReplicationThrottledRate.Of(next.Settings))
				env.MoveRate.SetRate(now, settings.ReplicaAlterLogDirsIOMaxBytesPerSecond.Of(next.Settings))
			}
			s.Governor.Update(next.Image, next.Settings, s.Membership.Epoch(next.Image))
		},
		Published: func() {
			s.Controller.Send(controller.MetadataChanged{})
			s.hurryModeChanges()
		},
		Fail: s.fail,
	}
}

func (s *System) partitionEnv() *partition.Env {
	metrics := s.config.Metrics
	s.fetchers.stage, s.fetchers.configFor = s.stage, s.fetcherConfig
	env := &partition.Env{
		Node: s.ID, State: s.State, Controller: &s.Controller, Log: s.Log,
		Dirs: s.config.Dirs, Fetcher: s.fetchers.from, Leased: s.Membership.Leased, Barrier: s.Barrier,
		DiskWork: semaphore.NewWeighted(concurrentDiskWork), Files: partition.NewFiles(metrics),
		SyncSeconds: promauto.With(metrics).NewHistogram(prometheus.HistogramOpts{
			Name: "tarn_log_sync_seconds", Help: "Time taken to fsync a classic log and write its checkpoint.",
		}),
		ISRShrinks: promauto.With(metrics).NewCounter(prometheus.CounterOpts{
			Name: "tarn_isr_shrinks_total", Help: "Times that a replica has left the in-sync set of a partition led here.",
		}),
		Salvage: func(ctx context.Context, broker metadata.NodeID, id metadata.PartitionID, from batch.Offset) ([]byte, error) {
			return fetcher.Salvage(ctx, s.fetcherConfig(broker), id, from)
		},
		Findings: s.config.Findings, Cleaners: partition.NewCleaners(metrics),
		LeaderRate: quota.NewBucket(), FollowerRate: quota.NewBucket(), MoveRate: quota.NewBucket(),
	}
	if s.bucket.flusher != nil {
		env.Flusher, env.Reader, env.CutOff = s.bucket.flusher, s.bucket.reader, s.cutOff
	}
	return env
}

func (s *System) fetcherConfig(broker metadata.NodeID) fetcher.Config {
	return fetcher.Config{
		Node: s.ID, Settings: s.config.Settings, Dial: s.Authorizer.InterBroker.DialBroker,
		Address: func() (string, error) { return s.AddressOf(broker) },
	}
}

func (s *System) lagSource(outliner outline.Outliner) tracker.Source {
	outliner.Node, outliner.Reader = s.Node, s.bucket.reader
	topic := func(id metadata.TopicID) (lag.Topic, bool) {
		if topic := s.View().TopicByID(id); topic != nil {
			return lag.Topic{Name: topic.Name, Settings: topic.Settings}, true
		}
		return lag.Topic{}, false
	}
	return tracker.Source{Topic: topic, Outlines: outliner.Outline}
}

func (s *System) spawnTracker() {
	// The tracker runs all the time, so it reads little from the object store. The console has someone waiting.
	s.Lag = s.lagSource(outline.Outliner{Lanes: 16, ReadsPerLane: 256})
	config := tracker.Config{
		Source: s.lagSource(outline.Outliner{Lanes: 1, ReadsPerLane: 16}), Settings: s.Settings, Standings: s.Groups.Standings,
		Log: s.Log, Metrics: tracker.NewMetrics(s.config.Metrics),
	}
	s.chores = append(s.chores, s.stage.Spawn("tracker", tracker.ErrStopped, func() shell.Behavior { return tracker.New(config) }))
}

func (s *System) spawnMirrors() {
	s.Mirrors = &mirror.Mirrors{
		Node: s.Node, Stage: s.stage, Groups: s.Groups, Governor: s.Governor, Outlines: s.Lag.Outlines,
		HasACLs: s.Authorizer.Enabled(), Dial: s.config.Dial, Metrics: mirror.NewMetrics(s.config.Metrics, s.State.Image),
	}
	s.run("mirror", s.Mirrors.Run)
}

// fetchers has one actor for each broker that this one has followed.
type fetchers struct {
	stage     *shell.Stage
	configFor func(leader metadata.NodeID) fetcher.Config

	mu       sync.Mutex
	byLeader map[metadata.NodeID]*shell.Ref
}

func (f *fetchers) from(leader metadata.NodeID) msg.Receiver {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byLeader == nil {
		f.byLeader = map[metadata.NodeID]*shell.Ref{}
	}
	if f.byLeader[leader] == nil {
		config := f.configFor(leader)
		f.byLeader[leader] = f.stage.Spawn("fetcher", fetcher.ErrStopped, func() shell.Behavior { return fetcher.New(config) })
	}
	return f.byLeader[leader]
}

func (f *fetchers) stop() {
	f.mu.Lock()
	defer f.mu.Unlock()
	stopAll(slices.Collect(maps.Values(f.byLeader)))
}
