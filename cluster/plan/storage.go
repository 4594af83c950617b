package plan

import (
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/refusal"
)

// chooseStorage decides whether a new topic is diskless or tiered, and writes that into its configs, so that it does
// not change with the brokers' defaults.
func (c Cluster) chooseStorage(spec TopicSpec, record *metadata.CreateTopic) error {
	if err := chooseMode(c.Settings, spec, record); err != nil {
		return err
	}
	internal := metadata.IsInternal(spec.Name)
	record.Backup = internal && c.WantsBackups()
	_, explicit := spec.Configs[settings.TieredKey]
	if !explicit && !internal && !record.Diskless && settings.TarnTieredTopicDefaultEnable.Of(c.Settings) {
		record.Configs = withTrue(record.Configs, settings.TieredKey)
	}
	wanted := c.Settings.Topic(record.Configs)
	record.Tiered = wanted.Tier.Enable
	if err := c.checkCopying(spec.Name, record.Tiered, wanted.Table.Enable && !record.Diskless); err != nil {
		return err
	}
	return c.Settings.CheckTier(record.Configs)
}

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
		return errInternal(spec.Name, "be diskless")
	case !enabled:
		return refusal.New(kerr.InvalidRequest, "diskless topics are off: set %s=true on the brokers", settings.DisklessKey)
	case factor != 1 && factor != Default:
		return refusal.New(kerr.InvalidReplicationFactor, "a diskless topic takes replication factor 1 or -1, not %d: the object store keeps its copies", factor)
	default:
		record.Diskless = true
	}
	if record.Diskless {
		record.Configs = withTrue(spec.Configs, settings.DisklessKey)
	}
	return nil
}

// checkCopying refuses to begin tiering a topic, or copying a classic one for a table, where that cannot be done.
func (c Cluster) checkCopying(topic string, tiered, forTable bool) error {
	switch {
	case tiered && metadata.IsInternal(topic):
		return errInternal(topic, "be tiered")
	case forTable && metadata.IsInternal(topic):
		return errInternal(topic, "have a table")
	case tiered:
		return c.RequireStores("tiered storage")
	case forTable:
		return c.RequireStores("a table on a classic topic")
	}
	return nil
}

// editStorage completes a record that changes a topic's configs with what they mean for where its records lie.
func (c Cluster) editStorage(topic *metadata.Topic, changes []settings.Change, record *metadata.SetTopicConfigs) error {
	storage := topic.Storage()
	_, stated := record.To[settings.DisklessKey]
	_, wasStated := topic.Configs[settings.DisklessKey]
	switch {
	case stated:
		storage.Diskless = c.Settings.Topic(record.To).Diskless
	case wasStated && topic.Diskless: // Tools delete the configs that they do not know of.
		return refusal.New(kerr.InvalidConfig, "%s cannot be deleted from a diskless topic: set it to false to make the topic classic", settings.DisklessKey)
	}
	var err error
	if storage.Diskless && !topic.Diskless {
		err = c.checkToDiskless(topic)
	} else if !storage.Diskless && topic.Diskless {
		storage.Factor = c.factorForClassic(topic)
		err = c.editToClassic(topic, storage.Factor, changes, record)
	}
	if err != nil {
		return err
	}

	// Deleting a config brings back its default. MirrorMaker does so for every config that its source has not set.
	_, tieringStated := record.To[settings.TieredKey]
	if topic.Tiered && !tieringStated && settings.TarnTieredTopicDefaultEnable.Of(c.Settings) {
		record.To = withTrue(record.To, settings.TieredKey)
	}
	wanted := c.Settings.Topic(record.To)
	storage.Tiered = wanted.Tier.Enable
	beginsTable := wanted.Table.Enable && topic.Table == "" && !storage.Diskless
	if err := c.checkCopying(topic.Name, storage.Tiered && !topic.Tiered, beginsTable); err != nil {
		return err
	}
	if topic.Tiered && !storage.Tiered && !storage.Diskless {
		if err := checkUntiering(wanted); err != nil {
			return err
		}
		record.DropBodies = true
	}
	if storage != topic.Storage() {
		record.Storage = &storage
	}
	return c.Settings.CheckTier(record.To)
}

// factorForClassic gives a topic whose change is taken back midway the replication that it had.
func (c Cluster) factorForClassic(topic *metadata.Topic) int {
	for _, p := range topic.Classic() {
		return p.ReplicationFactor()
	}
	return int(settings.DefaultReplicationFactor.Of(c.Settings))
}

func (c Cluster) checkToDiskless(topic *metadata.Topic) error {
	if metadata.IsInternal(topic.Name) {
		return errInternal(topic.Name, "be diskless")
	}
	return c.RequireStores("a change of mode")
}

// editToClassic makes the topic tiered if it has a diskless partition, whose records stay in the bucket.
func (c Cluster) editToClassic(topic *metadata.Topic, factor int, changes []settings.Change, record *metadata.SetTopicConfigs) error {
	if topic.Changing() == len(topic.Partitions) { // The change to diskless is called off before it has come to any.
		return nil
	}
	if err := c.RequireStores("a change of mode"); err != nil {
		return err
	}
	if live := len(c.LiveBrokers()); live < factor { // Replicas that are not there could keep it from taking writes.
		return refusal.New(kerr.InvalidReplicationFactor,
			"a topic that becomes classic gets %d replicas, by default.replication.factor or as it had them, but only %d brokers are alive", factor, live)
	}
	namesTiering := func(change settings.Change) bool { return change.Key == settings.TieredKey }
	if slices.ContainsFunc(changes, namesTiering) && !c.Settings.Topic(record.To).Tier.Enable {
		return refusal.New(kerr.InvalidConfig, "%s must be true for a topic that becomes classic, since its records so far stay in the bucket", settings.TieredKey)
	}
	record.To = withTrue(record.To, settings.TieredKey)
	return nil
}

// checkUntiering refuses to turn tiering off where that would delete records which the user has not given up.
func checkUntiering(wanted *settings.Topic) error {
	switch {
	case wanted.Compact:
		return refusal.New(kerr.InvalidConfig,
			"%s cannot be turned off for a compacted topic, since the bucket alone has the latest value of some keys", settings.TieredKey)
	case wanted.Table.Enable:
		return refusal.New(kerr.InvalidConfig,
			"%s cannot be turned off while %s is true, since the table reads the bucket's records", settings.TieredKey, settings.TableKey)
	case !wanted.Tier.DeleteOnDisable:
		return refusal.New(kerr.InvalidConfig,
			"turning %s off deletes the records that only the bucket has: set %s=true with it, or keep them and stop uploading with %s=true",
			settings.TieredKey, settings.DeleteOnDisableKey, settings.CopyDisabledKey)
	}
	return nil
}

// DuePlacements returns the records that give replicas to the diskless partitions of topics that have become classic.
// A topic for which there are too few live brokers waits, and goes on working as a diskless one.
func (c Cluster) DuePlacements() (due []*sequencer.PlaceReplicas) {
	for topic := range c.ChangingTopics() {
		if topic.Diskless || len(c.LiveBrokers()) < topic.Factor {
			continue
		}
		if replicas, err := c.Place(len(topic.Partitions), max(topic.Factor, 1), rand.Uint32()); err == nil {
			due = append(due, &sequencer.PlaceReplicas{Topic: topic.ID, Replicas: replicas})
		}
	}
	return due
}

func errInternal(topic, what string) error {
	return refusal.New(kerr.InvalidConfig, "the internal topic %s cannot %s", topic, what)
}

// withTrue returns a copy of configs in which a key is true.
func withTrue(configs map[string]string, key string) map[string]string {
	edited := map[string]string{}
	maps.Copy(edited, configs)
	edited[key] = "true"
	return edited
}
