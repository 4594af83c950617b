package actors

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tarnlog/tarn/actors/compactor"
	"github.com/tarnlog/tarn/actors/flusher"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/actors/tables"
	"github.com/tarnlog/tarn/actors/uploader"
	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/compaction/backup"
	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	"github.com/tarnlog/tarn/compaction/lake/table"
	"github.com/tarnlog/tarn/compaction/planner"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/pause"
)

// TablesConfig is what a node with an object store needs for tables.
type TablesConfig struct {
	// Warehouse is given the node's store, in which the warehouse lies by default.
	Warehouse func(clusterID string, store object.Store) *catalog.Warehouse
	// CatalogURL is where clients find this node's built-in catalog, or empty if HTTP is off.
	CatalogURL string
	// TokenURL is where its users get their tokens, or empty if it takes none.
	TokenURL string
	// Registry is the schema registry: the built-in one, or an outside one.
	Registry *schemas.Registry
}

// bucketWork is what a node with an object store has. Without one it is all nil.
type bucketWork struct {
	reader *bucket.Reader
	copier *backup.Copier
	scribe *backup.Scribe
	lake   *table.Lake // Also nil if tables are forbidden.

	flusher  *shell.Ref // Also nil unless the node is a broker.
	gate     *flusher.Gate
	uploader *shell.Ref // Likewise.
}

func (s *System) openBucket(ctx context.Context) {
	values, store, b := s.config.Settings, s.checkedStore(ctx), &s.bucket
	b.reader = &bucket.Reader{
		Store: store, ClusterID: s.ClusterID(), Timeout: settings.TarnObjectTimeout.Of(values),
		Damage: &bucket.Damage{ClusterID: s.ClusterID(), Log: s.Log, Indexed: s.State.Indexed},
	}
	b.reader.Cache = object.NewCache(store, settings.TarnCacheBytes.Of(values), b.reader.Timeout, s.config.Metrics)
	s.config.Metrics.MustRegister(b.reader.Damage)
	b.copier = &backup.Copier{State: s.State, Reader: b.reader}
	b.scribe = backup.NewScribe(backup.ScribeConfig{
		Node: int32(s.ID), State: s.State, Reader: b.reader, Copier: b.copier,
		Generation: s.generation, Propose: s.Propose,
		Interval: func() time.Duration { return settings.UrsaStorageWriteBufferFlushInterval.Of(s.Settings()) },
	})
	if settings.TarnIcebergCatalog.Of(values) != settings.NoCatalog {
		warehouse := s.config.Tables.Warehouse(s.ClusterID(), store)
		raft := catalog.Raft{Image: s.State.Image, Barrier: s.Barrier, Propose: s.Propose, Copy: b.copier.Reach, Held: s.Held}
		b.lake = &table.Lake{Catalog: catalog.Open(values, raft, warehouse), Warehouse: warehouse, Registry: s.config.Tables.Registry}
		b.lake.IndexDir = s.indexDir()
	}
}

// indexDir returns where tables keep their indexes.
func (s *System) indexDir() string {
	if dir := settings.TarnIcebergIndexDir.Of(s.config.Settings); dir != "" {
		return dir
	}
	if s.config.Dirs != nil {
		for _, dir := range s.config.Dirs.Describe() {
			if dir.Failure == nil {
				return dir.Path
			}
		}
	}
	return s.config.Settings.Node().MetadataDir
}

func (b *bucketWork) close() {
	if b.lake == nil {
		return
	}
	if outside, ok := b.lake.Catalog.(*catalog.Outside); ok {
		outside.Close()
	}
}

// Catalog returns the built-in catalog, or nil if the node has none. Call it once Join has returned.
func (s *System) Catalog() *catalog.Builtin {
	if s.bucket.lake == nil {
		return nil
	}
	builtin, _ := s.bucket.lake.Catalog.(*catalog.Builtin)
	return builtin
}

func (s *System) spawnBucketActors() {
	if s.isBroker() {
		s.spawnFlusher(s.bucket.reader, s.bucket.copier)
		s.spawnUploader(s.bucket.reader, s.bucket.copier)
		s.run("hurry_uploads", s.hurryUploads)
		s.run("cut_off", s.wakeReadersWhileCutOff)
	}
	s.spawnCompactor(s.bucket.reader, s.bucket.copier)
}

// generation returns the raft-issued generation for a new WAL object.
func (s *System) generation() uint64 {
	return max(uint64(s.Membership.Epoch(s.State.Image())), s.State.Summary().Generation)
}

// cutOff reports that the node has long been out of touch, so that its index may be far behind.
func (s *System) cutOff() bool {
	return s.Membership.CutOff(settings.BrokerSessionTimeout.Of(s.config.Settings))
}

// wakeReadersWhileCutOff makes parked diskless fetches ask again, and so hear that they should move.
func (s *System) wakeReadersWhileCutOff(ctx context.Context) {
	for pause.For(ctx, time.Second) {
		if !s.cutOff() {
			continue
		}
		for p := range s.View().Local() {
			if p.Mode() == metadata.Diskless {
				p.Slot.Committed.Signal()
			}
		}
	}
}

func (s *System) spawnFlusher(reader *bucket.Reader, copier *backup.Copier) {
	values := s.config.Settings
	config := flusher.Config{
		Node: s.ID, ClusterID: reader.ClusterID, Store: reader.Store, Cache: reader.Cache, Controller: &s.Controller,
		Generation: s.generation, Notes: s.State.Notes, Prepare: copier.PrepareUpload,
		Backlog: func() float64 {
			return float64(s.State.Summary().WALExtents) / float64(settings.TarnCompactionMaxBacklogBatches.Of(values))
		},
		CutOff:     func() bool { return s.cutOff() && !s.Ready() }, // A commit does not wait for the lease.
		FlushBytes: int(settings.UrsaStorageWriteBufferFlushSize.Of(values)),
		PutTimeout: reader.Timeout,
		Log:        s.Log, Metrics: flusher.NewMetrics(s.config.Metrics),
	}
	s.bucket.gate = flusher.NewGate(config.FlushBytes, settings.QueuedMaxRequestBytes.Of(values))
	config.Gate = s.bucket.gate
	s.bucket.flusher = s.stage.Spawn("flusher", flusher.ErrStopped, func() shell.Behavior { return flusher.New(config) })
	s.residents = append(s.residents, s.bucket.flusher)
}

func (s *System) spawnUploader(reader *bucket.Reader, copier *backup.Copier) {
	config := uploader.Config{
		Node: s.ID, State: s.State, Reader: reader, Sources: s.uploadSources, Cover: copier.Cover,
		ObjectBytes: int(s.config.Settings.ObjectMemory(planner.MaxObjectBytes)),
		Interval:    settings.TarnCompactionInterval.Of(s.config.Settings), Generation: s.generation, Propose: s.Propose,
		Paused:             func(id metadata.TopicID) bool { return s.View().TopicByID(id).UploadsPaused() },
		Pace:               func() time.Duration { return settings.UrsaStorageWriteBufferFlushInterval.Of(s.Settings()) },
		SaveJournal:        s.bucket.scribe.Save,
		ProducerExpiration: func() time.Duration { return settings.ProducerIDExpiration.Of(s.Settings()) },
		Log:                s.Log, Metrics: uploader.NewMetrics(s.config.Metrics),
	}
	s.bucket.uploader = s.stage.Spawn("uploader", uploader.ErrStopped, func() shell.Behavior { return uploader.New(config) })
	s.chores = append(s.chores, s.bucket.uploader)
	s.Disks.Crowded = func() { s.bucket.uploader.Send(uploader.Crowded{}) }
}

// uploadSources lists the copied partitions that this broker leads, but for those that have stopped uploading.
func (s *System) uploadSources() (sources []uploader.Source) {
	view := s.View()
	for described := range view.CopiedTopics() {
		topic := view.TopicByID(described.ID)
		if topic == nil || topic.UploadsPaused() {
			continue
		}
		for id, p := range topic.Classic() {
			if actor, err := topic.Partition(id.Index); err == nil && p.Leader == s.ID && p.HasBody() {
				sources = append(sources, uploader.Source{
					ID: id, Topic: topic.Name, Partition: actor, Copy: p.Copy, ToDiskless: topic.Diskless, Sealed: p.Sealed,
				})
			}
		}
	}
	return sources
}

// hurryUploads wakes the uploader whenever a transaction's commit waits for uploads.
func (s *System) hurryUploads(ctx context.Context) {
	for {
		select {
		case <-s.State.Hurried():
			s.bucket.uploader.Send(uploader.CommitWaits{})
		case <-ctx.Done():
			return
		}
	}
}

// hurryModeChanges wakes the uploader while any topic is on its way to being diskless.
func (s *System) hurryModeChanges() {
	if s.bucket.uploader == nil {
		return
	}
	for topic := range s.View().ChangingTopics() {
		if topic.Diskless {
			s.bucket.uploader.Send(uploader.ModesChanged{})
			return
		}
	}
}

func (s *System) spawnCompactor(reader *bucket.Reader, copier *backup.Copier) {
	s.config.Metrics.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tarn_state_copy_age_seconds", Help: "Time since the bucket's copy of the metadata was last up to date; 0 unless this node writes it.",
	}, func() float64 { return copier.Age().Seconds() }))
	config := compactor.Config{
		Node: s.ID, State: s.State, Reader: reader, Copier: copier, Propose: s.Propose,
		Epoch: func(image *metadata.Image) metadata.NodeEpoch {
			if !s.Membership.Active(image) {
				return 0
			}
			return s.Membership.Epoch(image)
		},
		AgreedTime: s.agreedTime, Settings: s.Settings,
		Log: s.Log, Metrics: compactor.NewMetrics(s.config.Metrics, s.State),
	}
	s.residents = append(s.residents, s.stage.Spawn("compactor", compactor.ErrStopped, func() shell.Behavior { return compactor.New(config) }))
	forTables := tables.Config{
		Node: s.ID, State: s.State, Reader: reader, Copier: copier, Scribe: s.bucket.scribe, Lake: s.bucket.lake,
		Epoch: config.Epoch, Settings: s.Settings, Propose: s.Propose, AgreedTime: s.agreedTime,
		Log: s.Log, Metrics: tables.NewMetrics(s.config.Metrics),
	}
	s.residents = append(s.residents, s.stage.Spawn("tables", tables.ErrStopped, func() shell.Behavior { return tables.New(forTables) }))
}

// agreedTime comes before deleting by age, so it also waits for the settings to be as new as the state.
func (s *System) agreedTime(ctx context.Context) (agreed time.Time, known bool) {
	agreed, known = s.Quorum.AgreedTime(ctx)
	return agreed, known && s.Supervisor.CatchUp(ctx) == nil
}
