package actors

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tarnlog/tarn/actors/compactor"
	"github.com/tarnlog/tarn/actors/flusher"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/diskless"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/compaction/backup"
	"github.com/tarnlog/tarn/storage/object"
)

// spawnBucketActors starts the actors of a node that has an object store.
func (s *System) spawnBucketActors() {
	values, store := s.config.Settings, s.checkedStore()
	reader := &diskless.Reader{
		Store: store, ClusterID: s.ClusterID(), Timeout: settings.TarnObjectTimeout.Of(values),
		Damage: &diskless.Damage{ClusterID: s.ClusterID(), Log: s.config.Log, Indexed: s.state.Indexed},
	}
	reader.Cache = object.NewCache(store, settings.TarnCacheBytes.Of(values), reader.Timeout, s.config.Metrics)
	s.config.Metrics.MustRegister(reader.Damage)
	copier := &backup.Copier{State: s.state, Reader: reader}
	s.transactions.scribe = backup.NewScribe(backup.ScribeConfig{
		Node: int32(s.id), State: s.state, Reader: reader, Copier: copier,
		Generation: s.generation, Propose: s.Propose,
		Interval: settings.UrsaStorageWriteBufferFlushInterval.Of(values),
	})
	s.offsetCopies = backup.NewOffsets(reader)
	s.openLake(store, copier)
	s.spawnCompactor(reader, copier)
	if s.node.Broker {
		s.env.CutOff = func() bool { return s.membership.CutOff(settings.BrokerSessionTimeout.Of(values)) }
		s.spawnFlusher(reader, copier)
		s.env.Flusher, s.env.Reader = s.flusher, reader
		s.background.Go(s.wakeReadersWhileCutOff)
	}
}

// generation returns the raft-issued generation for a new WAL object.
func (s *System) generation() uint64 {
	return max(uint64(s.membership.Epoch(s.state.Image())), s.state.Summary().Generation)
}

// wakeReadersWhileCutOff makes parked diskless fetches ask again, and so hear that they should move.
func (s *System) wakeReadersWhileCutOff() {
	for ticks := time.Tick(time.Second); ; {
		select {
		case <-s.ctx.Done():
			return
		case <-ticks:
		}
		if s.env.CutOff() {
			for p := range s.View().local() {
				if p.gate != nil {
					p.slot.Committed.Signal()
				}
			}
		}
	}
}

func (s *System) spawnFlusher(reader *diskless.Reader, copier *backup.Copier) {
	values := s.config.Settings
	config := flusher.Config{
		Node: s.id, ClusterID: reader.ClusterID, Store: reader.Store, Cache: reader.Cache, Controller: s.controller,
		Generation: s.generation, Notes: s.state.Notes, Prepare: copier.PrepareUpload,
		Backlog: func() float64 {
			return float64(s.state.Summary().WALExtents) / float64(settings.TarnCompactionMaxBacklogBatches.Of(values))
		},
		CutOff:     func() bool { return s.env.CutOff() && !s.Ready() }, // A commit does not wait for the lease.
		FlushBytes: int(settings.UrsaStorageWriteBufferFlushSize.Of(values)),
		Interval:   settings.UrsaStorageWriteBufferFlushInterval.Of(values), PutTimeout: reader.Timeout,
		Log: s.config.Log, Metrics: flusher.NewMetrics(s.config.Metrics),
	}
	s.gate = flusher.NewGate(config.FlushBytes)
	config.Gate = s.gate
	s.flusher = s.stage.Spawn("flusher", flusher.ErrStopped, func() shell.Behavior { return flusher.New(config) })
}

func (s *System) spawnCompactor(reader *diskless.Reader, copier *backup.Copier) {
	s.config.Metrics.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tarn_state_copy_age_seconds", Help: "Time since the bucket's copy of the metadata was last up to date; 0 unless this node writes it.",
	}, func() float64 { return copier.Age().Seconds() }))
	config := compactor.Config{
		Node: s.id, State: s.state, Reader: reader, Copier: copier, Scribe: s.transactions.scribe, Lake: s.lake, Propose: s.Propose,
		Epoch: func(image *metadata.Image) metadata.NodeEpoch {
			if !s.membership.Active(image) {
				return 0
			}
			return s.membership.Epoch(image)
		},
		AgreedTime:  func(ctx context.Context) (time.Time, bool) { return s.Quorum().AgreedTime(ctx) },
		Settings:    func() *settings.Values { return s.View().Settings },
		CopyOffsets: func(ctx context.Context) error { return s.View().copyOffsets(ctx, s.offsetCopies) },
		Log:         s.config.Log, Metrics: compactor.NewMetrics(s.config.Metrics, s.state),
	}
	s.compactor = s.stage.Spawn("compactor", compactor.ErrStopped, func() shell.Behavior { return compactor.New(config) })
}
