package supervisor

import (
	"iter"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/partition"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/plan"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/locallog"
	"github.com/tarnlog/tarn/storage/refusal"
)

var errNoSuchPartition = refusal.New(kerr.UnknownTopicOrPartition, "no such topic or partition")

// View is the metadata and the settings at one moment, with the actors that serve them on this
// node. It never changes.
type View struct {
	*metadata.Image
	Settings *settings.Values
	Catalog  *group.Catalog // The topics, as groups need them.

	sources      *settingsSources // What Settings were made from.
	topics       metadata.ByTopic[*Topic]
	coordinators map[coordinatorKey]runningCoordinator
	outdated     chan struct{}
}

// Topic is a topic in a View.
type Topic struct {
	*metadata.Topic
	Settings *settings.Topic
	Rules    batch.Rules

	partitions []*Partition // Nil where this broker has no actor.
	leaders    disklessLeaders
}

// Cluster returns the view's metadata and settings.
func (v *View) Cluster() plan.Cluster { return plan.Cluster{Image: v.Image, Settings: v.Settings} }

// Outdated is closed when a newer view is published.
func (v *View) Outdated() <-chan struct{} { return v.outdated }

// TopicByID returns a topic, or nil.
func (v *View) TopicByID(id metadata.TopicID) *Topic { return v.topics.Get(id) }

// TopicByName returns a topic, or nil.
func (v *View) TopicByName(name string) *Topic {
	if topic := v.Topic(name); topic != nil {
		return v.topics.Get(topic.ID)
	}
	return nil
}

// Partition returns the way to a partition's actor on this broker. The topic may be nil.
func (t *Topic) Partition(index int32) (*Partition, error) {
	switch {
	case t == nil || !t.Has(index):
		return nil, errNoSuchPartition
	case t.partitions[index] == nil:
		return nil, partition.ErrNotLeader
	}
	return t.partitions[index], nil
}

// UploadsPaused reports whether the topic is tiered, and has stopped uploading. The topic may be nil.
func (t *Topic) UploadsPaused() bool {
	return t != nil && t.Tiered && !t.Diskless && t.Settings.Tier.CopyDisabled
}

// Leadership returns a partition's leader and replicas as a client should see them. A diskless
// partition shows its owner as leader and sole replica.
func (t *Topic) Leadership(index int32, owners metadata.Owners) *metadata.Partition {
	if t.Partitions[index].Mode() == metadata.Classic {
		return t.Partitions[index]
	}
	p := &metadata.Partition{Leader: t.leaders.among(owners, t.Topic)[index], LeaderEpoch: t.Partitions[index].LeaderEpoch}
	if p.Leader != metadata.NoNode {
		p.Replicas = metadata.NodeSet{p.Leader}
		p.ISR = p.Replicas
	}
	return p
}

// Mode says where the partition takes its writes.
func (p *Partition) Mode() metadata.Mode { return p.Slot.Assignment.Load().Partition.Mode() }

// Local yields every partition that has an actor on this broker.
func (v *View) Local() iter.Seq[*Partition] {
	return func(yield func(*Partition) bool) {
		for topic := range v.topics.Values() {
			for _, p := range topic.partitions {
				if p != nil && !yield(p) {
					return
				}
			}
		}
	}
}

// Replicas lists the classic partitions that have an actor on this broker.
func (v *View) Replicas() (replicas []*Partition) {
	for topic := range v.topics.Values() {
		for id := range topic.Classic() {
			if p := topic.partitions[id.Index]; p != nil {
				replicas = append(replicas, p)
			}
		}
	}
	return replicas
}

// LogName returns the name of a classic replica's files.
func LogName(topic *metadata.Topic, index int32) locallog.Name {
	return locallog.Name{Topic: topic.Name, TopicID: topic.ID, Partition: index}
}

func rulesOf(topic *settings.Topic) batch.Rules {
	codec, named := map[string]batch.Codec{
		"uncompressed": batch.None, "gzip": batch.Gzip, "snappy": batch.Snappy, "lz4": batch.LZ4, "zstd": batch.Zstd,
	}[topic.Compression]
	if !named {
		codec = batch.KeepCodec
	}
	return batch.Rules{
		MaxBytes: topic.MaxMessageBytes, RequireKeys: topic.Compact, LogAppendTime: topic.LogAppendTime,
		MaxBeforeMs: topic.TimestampBeforeMaxMs, MaxAfterMs: topic.TimestampAfterMaxMs,
		Codec: codec, GzipLevel: topic.GzipLevel, LZ4Level: topic.LZ4Level, ZstdLevel: topic.ZstdLevel,
	}
}
