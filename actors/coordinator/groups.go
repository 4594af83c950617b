package coordinator

import (
	"time"

	"github.com/google/uuid"
	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/kinds"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/batch"
)

// Config is what a coordinator of groups needs from its broker.
type Config struct {
	Partition int32
	Log       Log
	Settings  func() *settings.Values // Those in force now.
	// TopicID looks a topic up in the current metadata. It must be safe to call from any goroutine.
	TopicID func(name string) (id [16]byte, exists bool)
	// Holds, Catalog and Consumers are group.Config's.
	Holds     func(group, topic string) bool
	Catalog   func() *group.Catalog
	Consumers func(group string) group.ConsumerSettings
	Logger    zerolog.Logger
}

// New returns one incarnation of a coordinator of groups.
func New(config Config) shell.Behavior {
	return &host[*group.Machine]{
		journal: config.Log, settings: config.Settings(), log: config.Logger.With().Int32("offsets_partition", config.Partition).Logger(),
		newMachine: config.newMachine, replay: replayGroups,
	}
}

func (config Config) newMachine() *group.Machine {
	values := config.Settings()
	return group.New(group.Config{
		MinSessionTimeout:      settings.GroupMinSessionTimeout.Of(values),
		MaxSessionTimeout:      settings.GroupMaxSessionTimeout.Of(values),
		InitialRebalanceDelay:  settings.GroupInitialRebalanceDelay.Of(values),
		MaxGroupSize:           values.MostMembers(settings.GroupMaxSize),
		MaxGroups:              int(settings.TarnCoordinatorMaxGroups.Of(values)),
		MaxMetadataBytes:       int(settings.OffsetMetadataMaxBytes.Of(values)),
		OffsetRetention:        func() time.Duration { return settings.OffsetsRetention.Of(config.Settings()) },
		RetentionCheckInterval: settings.OffsetsRetentionCheckInterval.Of(values),
		TopicID:                config.TopicID,
		Holds:                  config.Holds,
		UniqueID:               uuid.NewString,
		Catalog:                config.Catalog,
		Consumers:              config.Consumers,
	}, kinds.All)
}

func replayGroups(machine *group.Machine, b batch.Batch) error {
	if marker, ok := b.Marker(); ok {
		machine.ApplyMarker(marker)
	}
	if b.Transactional() {
		return eachRecord(b, func(r journal.Record) error { return machine.ApplyPending(b.ProducerID(), r) })
	}
	return eachRecord(b, machine.Apply)
}
