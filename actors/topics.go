package actors

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/refusal"
)

const (
	// Default stands for the broker's default number of partitions or replicas.
	Default = -1
	// MaxNewPartitions bounds the partitions that one request may create.
	MaxNewPartitions = 10_000
	// smallClusterReplicas is what internal topics grow to where their replication is not set.
	smallClusterReplicas = 3
)

// TopicSpec is a topic as a client asks for it.
type TopicSpec struct {
	Name       string
	Partitions int32
	Factor     int16
	// Replicas, if given, has an entry for each partition. Partitions and Factor are then Default.
	Replicas []metadata.NodeSet
	Configs  map[string]string
}

// PlanTopic checks a spec, fills in the defaults and places the replicas. Propose the result.
func (s *System) PlanTopic(view *View, spec TopicSpec) (*metadata.CreateTopic, error) {
	if err := view.CheckNewTopicName(spec.Name); err != nil {
		return nil, err
	}
	if spec.Name == metadata.QuorumTopic {
		return nil, refusal.New(kerr.InvalidRequest, "%s is the name of the metadata quorum's log", spec.Name)
	}
	spec.Configs = settings.WithoutReports(spec.Configs)
	if err := settings.CheckTopic(spec.Configs); err != nil {
		return nil, err
	}
	record := &metadata.CreateTopic{ID: metadata.NewTopicID(), Name: spec.Name, Configs: spec.Configs}
	if err := chooseMode(view.Settings, spec, record); err != nil {
		return nil, err
	}

	count, factor := int(spec.Partitions), int(spec.Factor)
	if len(spec.Replicas) > 0 {
		count = len(spec.Replicas)
	} else if count == Default {
		count = int(settings.NumPartitions.Of(view.Settings))
	}
	if factor == Default {
		factor = int(settings.DefaultReplicationFactor.Of(view.Settings))
	}
	if factor < 1 {
		return nil, refusal.New(kerr.InvalidReplicationFactor, "the replication factor must be at least 1, or -1 for the default")
	}
	if count < 1 {
		return nil, refusal.New(kerr.InvalidPartitions, "the number of partitions must be at least 1, or -1 for the default")
	}
	var err error
	if record.Table, err = view.planTable(spec.Name, spec.Configs); err != nil {
		return nil, err
	}
	if record.Replicas, err = view.PlacePartitions(record.Diskless, count, factor, spec.Replicas); err != nil {
		return nil, err
	}
	record.MaxPartitions = view.recordedPartitionLimit(spec.Name)
	return record, view.tryOut(record)
}

// chooseMode decides whether a topic is diskless, and writes that into its configs for good.
func chooseMode(values *settings.Values, spec TopicSpec, record *metadata.CreateTopic) error {
	enabled, internal := settings.UrsaStorageEnable.Of(values), metadata.IsInternal(spec.Name)
	_, explicit := spec.Configs[settings.DisklessKey]
	factor := int(spec.Factor)
	if len(spec.Replicas) > 0 {
		factor = len(spec.Replicas[0])
	}
	switch {
	case !explicit:
		record.Diskless = enabled && !internal && settings.UrsaStorageTopicDefaultEnable.Of(values)
	case !values.Topic(spec.Configs).Diskless:
	case internal:
		return refusal.New(kerr.InvalidConfig, "the internal topic %s cannot be diskless", spec.Name)
	case !enabled:
		return refusal.New(kerr.InvalidRequest, "diskless topics are off: set %s=true on the brokers", settings.DisklessKey)
	case factor != 1 && factor != Default:
		return refusal.New(kerr.InvalidReplicationFactor, "a diskless topic takes replication factor 1 or -1, not %d: the object store keeps its copies", factor)
	default:
		record.Diskless = true
	}
	if record.Diskless {
		record.Configs = map[string]string{}
		maps.Copy(record.Configs, spec.Configs)
		record.Configs[settings.DisklessKey] = "true"
	}
	return nil
}

// PlacePartitions returns the replicas of count new partitions: none if they are diskless, else
// the given ones, else factor of them spread over the brokers.
func (v *View) PlacePartitions(diskless bool, count, factor int, given []metadata.NodeSet) ([]metadata.NodeSet, error) {
	for _, replicas := range given {
		if len(replicas) != len(given[0]) {
			return nil, refusal.New(kerr.InvalidReplicaAssignment, "every partition needs the same number of replicas")
		}
	}
	switch {
	case count > MaxNewPartitions:
		return nil, refusal.New(kerr.PolicyViolation, "one request may create at most %d partitions, not %d", MaxNewPartitions, count)
	case diskless: // An assignment has no effect, but a wrong one is still a mistake.
		for _, replicas := range given {
			if err := v.CheckReplicas(replicas); err != nil {
				return nil, err
			}
		}
		return make([]metadata.NodeSet, count), nil
	case len(given) > 0:
		return given, nil
	}
	return v.Place(count, factor, rand.Uint32())
}

// AutoCreateTopic creates a topic with the broker's defaults, unless it exists by then.
func (s *System) AutoCreateTopic(ctx context.Context, name string) error {
	view := s.View()
	spec, growTo := TopicSpec{Name: name, Partitions: Default, Factor: Default}, 0
	if metadata.IsInternal(name) {
		partitions, factor, segmentBytes := settings.OffsetsTopicNumPartitions, settings.OffsetsTopicReplicationFactor, settings.OffsetsTopicSegmentBytes
		spec.Configs = map[string]string{"cleanup.policy": "compact", "compression.type": "producer"}
		if name == metadata.TransactionsTopic {
			partitions, factor, segmentBytes = settings.TransactionStateLogNumPartitions, settings.TransactionStateLogReplicationFactor, settings.TransactionStateLogSegmentBytes
			spec.Configs["compression.type"], spec.Configs["unclean.leader.election.enable"] = "uncompressed", "false"
			spec.Configs["min.insync.replicas"] = strconv.Itoa(int(settings.TransactionStateLogMinISR.Of(view.Settings)))
		}
		spec.Partitions, spec.Factor = partitions.Of(view.Settings), int16(factor.Of(view.Settings))
		spec.Configs["segment.bytes"] = strconv.Itoa(int(segmentBytes.Of(view.Settings)))
		if !factor.IsSet(view.Settings) && s.isSmallCluster(view) {
			spec.Factor, growTo = int16(min(len(view.LiveBrokers()), smallClusterReplicas)), smallClusterReplicas
		}
	}
	record, err := s.PlanTopic(view, spec)
	if err == nil {
		record.GrowTo = growTo
		_, err = s.Propose(ctx, record)
	}
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	return err
}

// isSmallCluster reports whether the cluster's one controller is also a broker, as when it has
// grown from a single node, or it is that of `tarn dev`.
func (s *System) isSmallCluster(view *View) bool {
	var controllers, combined int
	for _, node := range view.Nodes {
		if node.Controller {
			controllers++
		}
		if node.Controller && node.Broker {
			combined++
		}
	}
	return s.config.Dev || (len(s.node.Voters) <= 1 && len(s.node.Bootstrap) <= 1 && controllers == 1 && combined == 1)
}
