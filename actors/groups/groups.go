// Package groups is a broker's side of its groups' coordinators. It finds them for requests, gives them what they
// need to know of the cluster, and carries their offsets to the topics that they hold back.
package groups

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/actors/local"
	"github.com/tarnlog/tarn/actors/shares"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/classic"
	"github.com/tarnlog/tarn/cluster/coordinator/group/consumer"
	"github.com/tarnlog/tarn/cluster/coordinator/group/share"
	"github.com/tarnlog/tarn/cluster/coordinator/group/streams"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Handle is the way to a group's coordinator. Calls fail with NOT_COORDINATOR if that is on another broker.
type Handle = coordinator.Handle[*group.Machine]

// Groups is safe for concurrent use.
type Groups struct {
	node       *local.Node
	shares     *shares.Shares
	complaints zerolog.Logger // For what can go wrong at every heartbeat.
}

// New returns the groups of a node.
func New(node *local.Node, shares *shares.Shares) *Groups {
	return &Groups{node: node, shares: shares, complaints: node.Log.Sample(&zerolog.BurstSampler{Burst: 1, Period: 10 * time.Second})}
}

// Kind tells the supervisor how to start the coordinators.
func (g *Groups) Kind() supervisor.CoordinatorKind {
	return supervisor.CoordinatorKind{
		Name: "coordinator", New: g.newCoordinator,
		// A machine that is still loading hides these offsets anyway, and removes them later.
		TopicsDeleted: coordinator.Notice[*group.Machine]((*group.Machine).TopicsDeleted),
	}
}

func (g *Groups) newCoordinator(log coordinator.PartitionLog) shell.Behavior {
	return coordinator.New(coordinator.Config[*group.Machine]{
		Log: coordinator.RestoringLog[*group.Machine]{
			PartitionLog: log, GapEnd: g.node.GapEndOf(log.ID), NewMachine: g.newMachine,
			Renew: func(_ context.Context, restored *group.Machine) []journal.Record {
				return restored.RenewOffsets(time.Now())
			},
		},
		Settings: g.node.Settings(), NewMachine: g.newMachine,
		Logger: g.node.Log.With().Int32("offsets_partition", log.ID.Index).Logger(),
	})
}

// kinds is in order of precedence: a change of kind that was cut short leaves a group with the records of
// two, and the earlier kind takes it. Classic is last, as it takes any group, even one with no records.
var kinds = []group.Kind{share.Kind, consumer.Kind, streams.Kind, classic.Kind}

func (g *Groups) newMachine() *group.Machine {
	values := g.node.Settings()
	return group.New(group.Config{
		MinSessionTimeout:      settings.GroupMinSessionTimeout.Of(values),
		MaxSessionTimeout:      settings.GroupMaxSessionTimeout.Of(values),
		InitialRebalanceDelay:  settings.GroupInitialRebalanceDelay.Of(values),
		MaxGroupSize:           values.MostMembers(settings.GroupMaxSize),
		MaxGroups:              int(settings.TarnCoordinatorMaxGroups.Of(values)),
		MaxMetadataBytes:       int(settings.OffsetMetadataMaxBytes.Of(values)),
		OffsetRetention:        func() time.Duration { return settings.OffsetsRetention.Of(g.node.Settings()) },
		RetentionCheckInterval: settings.OffsetsRetentionCheckInterval.Of(values),
		TopicID:                g.node.TopicID,
		ResumeAt:               g.resumeAt,
		Mirrored:               g.mirrored,
		Holds:                  g.holds,
		UniqueID:               uuid.NewString,
		Catalog:                func() *group.Catalog { return g.node.View().Catalog },
		Consumers:              g.consumerSettings,
		Shares:                 g.shareSettings,
		Streams:                g.streamsSettings,
	}, kinds)
}

func (g *Groups) resumeAt(partition group.TopicPartition, offset, committedMs int64) (resumed, awaitedMs int64) {
	image := g.node.State.Image()
	topic := image.Topic(partition.Topic)
	if topic == nil || partition.Partition < 0 || int(partition.Partition) >= len(topic.Partitions) {
		return offset, 0
	}
	at, awaitedMs := topic.Partitions[partition.Partition].ResumeAt(batch.Offset(offset), committedMs)
	return int64(at), awaitedMs
}

func (g *Groups) mirrored(partition group.TopicPartition) (mirrored bool, end int64) {
	topic := g.node.State.Image().Topic(partition.Topic)
	if topic == nil || !topic.Has(partition.Partition) {
		return false, -1
	}
	if origin := topic.Origin.Of(partition.Partition); origin.OwnEpoch != 0 {
		return false, int64(origin.OwnFrom)
	}
	return topic.Origin.IsMirrored(), -1
}

// In returns the groups' coordinators in a view.
func In(view *supervisor.View) supervisor.Coordinators[*group.Machine] {
	return supervisor.Coordinators[*group.Machine]{View: view, Topic: metadata.OffsetsTopic}
}

// ToChange returns a group's coordinator, for a request that may change the group.
func (g *Groups) ToChange(id string) Handle {
	if lag.IsTableGroup(id) {
		return Handle{Err: refusal.New(kerr.InvalidGroupID,
			"groups whose names begin with %q stand for Iceberg tables, and are read-only", lag.TableGroupPrefix)}
	}
	return g.ToRead(id)
}

// ToRead returns a group's coordinator, for a request that changes nothing.
func (g *Groups) ToRead(id string) Handle { return In(g.node.View()).Of(id) }

// FetchOffsets returns a group's committed offsets, with every commit that was acknowledged before
// the request was received. A coordinator that has been replaced without knowing it has older ones,
// so the broker first makes sure that it is not such.
func (g *Groups) FetchOffsets(ctx context.Context, received time.Time, request group.FetchRequest) ([]group.Offset, error) {
	c := g.ToRead(request.Group)
	if c.Err != nil {
		return nil, c.Err
	}
	if err := g.node.ConfirmCoordinator(ctx, received, metadata.OffsetsTopic, request.Group, c.Log); err != nil {
		return nil, err
	}
	if topic := g.tableOf(request.Group); topic != nil {
		return g.tableOffsets(topic, request), nil
	}
	return coordinator.Look(ctx, c, func(m *group.Machine) ([]group.Offset, error) {
		if err := m.AdmitFetch(request); err != nil {
			return nil, err
		}
		return m.Fetch(request), nil
	})
}

// Describe returns a group's state and members.
func (g *Groups) Describe(ctx context.Context, id string) (group.Description, error) {
	if g.tableOf(id) != nil {
		return group.Description{State: group.Empty}, nil
	}
	return coordinator.Look(ctx, g.ToRead(id), func(m *group.Machine) (group.Description, error) { return m.Describe(id) })
}

// List returns the groups that this broker coordinates, or an error if some are still loading.
func (g *Groups) List(ctx context.Context, filter group.Filter) ([]group.Listing, error) {
	listings, err := coordinator.List(ctx, In(g.node.View()).All(), func(m *group.Machine) []group.Listing { return m.List(filter) })
	if err != nil {
		return nil, err
	}
	return append(listings, g.listTables(filter)...), nil
}
