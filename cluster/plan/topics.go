package plan

import (
	"math/rand/v2"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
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

// NewTopic checks a spec, fills in the defaults and places the replicas.
func (c Cluster) NewTopic(spec TopicSpec) (*metadata.CreateTopic, error) {
	if err := c.CheckNewTopicName(spec.Name); err != nil {
		return nil, err
	}
	if spec.Name == metadata.QuorumTopic {
		return nil, refusal.New(kerr.InvalidRequest, "%s is the name of the metadata quorum's log", spec.Name)
	}
	spec.Configs = settings.WithoutReports(spec.Configs)
	if err := settings.CheckTopic(spec.Configs); err != nil {
		return nil, err
	}
	if err := c.checkFlushInterval(spec.Configs); err != nil {
		return nil, err
	}
	if err := c.checkValidation(nil, spec.Configs); err != nil {
		return nil, err
	}
	record := &metadata.CreateTopic{ID: metadata.NewTopicID(), Name: spec.Name, Configs: spec.Configs}
	if err := c.chooseStorage(spec, record); err != nil {
		return nil, err
	}

	count, factor := int(spec.Partitions), int(spec.Factor)
	if len(spec.Replicas) > 0 {
		count = len(spec.Replicas)
	} else if count == Default {
		count = int(settings.NumPartitions.Of(c.Settings))
	}
	if factor == Default {
		factor = int(settings.DefaultReplicationFactor.Of(c.Settings))
	}
	if factor < 1 {
		return nil, refusal.New(kerr.InvalidReplicationFactor, "the replication factor must be at least 1, or -1 for the default")
	}
	if count < 1 {
		return nil, refusal.New(kerr.InvalidPartitions, "the number of partitions must be at least 1, or -1 for the default")
	}
	var err error
	if record.Table, err = c.table(spec.Name, spec.Configs); err != nil {
		return nil, err
	}
	if record.Replicas, err = c.place(record.Diskless, count, factor, spec.Replicas); err != nil {
		return nil, err
	}
	record.MaxPartitions = c.recordedPartitionLimit(spec.Name)
	return record, c.tryOut(record)
}

// MorePartitions checks that a topic can grow to total partitions, and places the new ones unless
// their replicas are given.
func (c Cluster) MorePartitions(name string, total int, given []metadata.NodeSet) (*metadata.AddPartitions, error) {
	return c.morePartitions("", name, total, given)
}

// MoreMirroredPartitions is MorePartitions for the mirror that keeps a topic, which nobody else may grow.
func (c Cluster) MoreMirroredPartitions(mirror, name string, total int) (*metadata.AddPartitions, error) {
	return c.morePartitions(mirror, name, total, nil)
}

func (c Cluster) morePartitions(mirror, name string, total int, given []metadata.NodeSet) (*metadata.AddPartitions, error) {
	topic, err := c.FindTopic(name)
	if err != nil {
		return nil, err
	}
	current, factor := len(topic.Partitions), max(topic.Partitions[0].ReplicationFactor(), 1)
	if !topic.Diskless && topic.Partitions[0].Mode() == metadata.Diskless { // It is about to get its replicas.
		factor = topic.Factor
	}
	switch {
	case total <= current:
		return nil, refusal.New(kerr.InvalidPartitions, "topic %q already has %d partitions, and can only gain more", name, current)
	case metadata.IsInternal(name):
		return nil, refusal.New(kerr.InvalidRequest, "the internal topic %s cannot grow: its keys would be looked for in other partitions", name)
	case given != nil && len(given) != total-current:
		return nil, refusal.New(kerr.InvalidReplicaAssignment, "the topic gains %d partitions, but replicas are given for %d", total-current, len(given))
	case given != nil && !topic.Diskless && len(given[0]) != factor: // A diskless topic keeps no count of replicas to match.
		return nil, refusal.New(kerr.InvalidReplicaAssignment, "a new partition needs %d replicas like the others, not %d", factor, len(given[0]))
	}
	record := &metadata.AddPartitions{Topic: topic.ID, From: current, Mirror: mirror}
	if record.Replicas, err = c.place(topic.Diskless, total-current, factor, given); err != nil {
		return nil, err
	}
	record.MaxPartitions = c.recordedPartitionLimit(name)
	return record, c.tryOut(record)
}

// place returns the replicas of count new partitions: none if they are diskless, else
// the given ones, else factor of them spread over the brokers.
func (c Cluster) place(diskless bool, count, factor int, given []metadata.NodeSet) ([]metadata.NodeSet, error) {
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
			if err := c.CheckReplicas(replicas); err != nil {
				return nil, err
			}
		}
		return make([]metadata.NodeSet, count), nil
	case len(given) > 0:
		return given, nil
	}
	return c.Place(count, factor, rand.Uint32())
}

// AutoTopic plans a topic with the brokers' defaults. dev says that the cluster is that of `tarn dev`.
func (c Cluster) AutoTopic(name string, dev bool) (*metadata.CreateTopic, error) {
	internal := metadata.Internal(name)
	if internal == nil {
		return c.NewTopic(TopicSpec{Name: name, Partitions: Default, Factor: Default})
	}
	spec := TopicSpec{
		Name: name, Configs: internal.Configs(c.Settings),
		Partitions: internal.Partitions.Of(c.Settings), Factor: int16(internal.Factor.Of(c.Settings)),
	}
	spec.Configs["cleanup.policy"] = "compact"
	spec.Configs["segment.bytes"] = strconv.Itoa(int(internal.SegmentBytes.Of(c.Settings)))
	grows := !internal.Factor.IsSet(c.Settings) && (dev || c.isSmall())
	if grows {
		spec.Factor = int16(min(len(c.LiveBrokers()), smallClusterReplicas))
	}
	record, err := c.NewTopic(spec)
	if err == nil && grows {
		record.GrowTo = smallClusterReplicas
	}
	return record, err
}

// isSmall reports whether the cluster's one controller is also a broker, as when it has grown from a
// single node.
func (c Cluster) isSmall() bool {
	var controllers, combined int
	for _, node := range c.Nodes {
		if node.Controller {
			controllers++
		}
		if node.Controller && node.Broker {
			combined++
		}
	}
	self := c.Settings.Node()
	return len(self.Voters) <= 1 && len(self.Bootstrap) <= 1 && controllers == 1 && combined == 1
}

// CheckDeletionEnabled refuses when delete.topic.enable is off.
func (c Cluster) CheckDeletionEnabled() error {
	if settings.DeleteTopicEnable.Of(c.Settings) {
		return nil
	}
	return refusal.New(kerr.TopicDeletionDisabled, "topics cannot be deleted: %s is false", settings.DeleteTopicEnable.Name())
}
