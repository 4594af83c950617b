package api

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/cluster/tierstate"
	"github.com/tarnlog/tarn/storage/batch"
)

type topicsAnswer struct {
	Time   time.Time  `json:"time"`
	Topics []topicRow `json:"topics"`
}

type topicRow struct {
	Name       string `json:"name"`
	ID         string `json:"id"`
	Internal   bool   `json:"internal"`
	Partitions health `json:"partitions"`
	// Mode is the one that the topic has or is changing to, and Changing counts the partitions that have yet to take it.
	Mode     tierstate.Mode `json:"mode"`
	Changing int            `json:"changing_partitions"`
	// Mirror, unless empty, names the mirror that keeps the topic, which is then read-only.
	Mirror string `json:"mirror,omitempty"`
	// The rest are nil unless every partition was measured. Bytes is the size of one copy of the records. LocalBytes
	// is on the leaders' disks and BucketBytes in the bucket, and a record may be in both. Written only grows, so
	// that two answers give a rate.
	Bytes       *int64 `json:"bytes"`
	LocalBytes  *int64 `json:"local_bytes"`
	BucketBytes *int64 `json:"bucket_bytes"`
	Records     *int64 `json:"records"`
	Written     *int64 `json:"written"`
}

type topicAnswer struct {
	Time       time.Time         `json:"time"`
	Topic      topicRow          `json:"topic"`
	Configs    map[string]string `json:"configs"` // Nil unless the caller may describe them.
	Partitions []partitionRow    `json:"partitions"`
}

type partitionRow struct {
	Partition   int32             `json:"partition"`
	Leader      *metadata.NodeID  `json:"leader"`
	Replicas    []metadata.NodeID `json:"replicas"`
	ISR         []metadata.NodeID `json:"isr"`
	StartOffset *int64            `json:"start_offset"`
	EndOffset   *int64            `json:"end_offset"`
	Bytes       *int64            `json:"bytes"`
	LocalBytes  *int64            `json:"local_bytes"`
	BucketBytes *int64            `json:"bucket_bytes"`

	// Mode is the present one, and ChangingTo the topic's if the partition has yet to take it.
	Mode       tierstate.Mode `json:"mode"`
	ChangingTo tierstate.Mode `json:"changing_to,omitempty"`
	Sealed     bool           `json:"sealed,omitempty"`
	// LocalStartOffset is nil for a diskless partition, and the other two unless it has replicas and is copied.
	LocalStartOffset *int64 `json:"local_start_offset"`
	UploadedTo       *int64 `json:"uploaded_to"`
	OffsetsToUpload  *int64 `json:"offsets_to_upload"`
}

func (c call) topics() (any, error) {
	stock := c.stock()
	answer := topicsAnswer{Time: stock.at.UTC(), Topics: []topicRow{}}
	for _, topic := range c.view.SortedTopics() {
		if c.maySee(topic.Name) {
			answer.Topics = append(answer.Topics, c.topicRow(stock, c.view.TopicByID(topic.ID)))
		}
	}
	return answer, nil
}

func (c call) topicRow(stock *stock, topic *supervisor.Topic) topicRow {
	row := topicRow{
		Name: topic.Name, ID: topic.ID.String(), Internal: metadata.IsInternal(topic.Name),
		Mode: tierstate.ModeOf(topic.Diskless, topic.Tiered), Changing: topic.Changing(),
	}
	row.Partitions.add(topic.Topic)
	if topic.Origin.IsMirrored() {
		row.Mirror = topic.Origin.Mirror
	}
	var bytes, local, bucket, records, written int64
	for i := range topic.Partitions {
		p, known := stock.of(topic, int32(i))
		if !known {
			return row
		}
		notes, end := topic.Partitions[i].Notes, batch.Offset(p.end)
		bytes += p.Bytes(p.log)
		local += p.log.Bytes
		bucket += p.BucketBytes
		records += p.end - p.start - notes.GapOffsets(batch.Offset(p.start), end)
		written += p.end - notes.GapOffsets(0, end)
	}
	row.Bytes, row.LocalBytes, row.BucketBytes = &bytes, &local, &bucket
	row.Records, row.Written = &records, &written
	return row
}

func (c call) topic() (any, error) {
	topic, err := c.namedTopic(acl.Describe)
	if err != nil {
		return nil, err
	}
	stock := c.stock()
	answer := topicAnswer{Time: stock.at.UTC(), Topic: c.topicRow(stock, topic)}
	if c.caller.OnTopic(acl.DescribeConfigs, topic.Name) == nil {
		answer.Configs = map[string]string{}
		for _, config := range c.view.Settings.DescribeTopic(topic.Configs) {
			if config.Source == kmsg.ConfigSourceDynamicTopicConfig && config.Value != nil && !config.Sensitive {
				answer.Configs[config.Name] = *config.Value
			}
		}
	}
	for i := range int32(len(topic.Partitions)) {
		answer.Partitions = append(answer.Partitions, partitionRowOf(stock, topic, i))
	}
	return answer, nil
}

func partitionRowOf(stock *stock, topic *supervisor.Topic, partition int32) partitionRow {
	p, now := topic.Partitions[partition], tierstate.Of(topic.Topic, partition, sequencer.Index{})
	row := partitionRow{Partition: partition, Mode: now.Mode, ChangingTo: now.ChangingTo, Sealed: now.Sealed, Replicas: ids(nil), ISR: ids(nil)}
	if p.Mode() == metadata.Classic {
		row.Replicas, row.ISR = ids(p.Replicas), ids(p.ISR)
		if p.Leader != metadata.NoNode {
			row.Leader = &p.Leader
		}
	}
	held, known := stock.of(topic, partition)
	if !known {
		return row
	}
	row.StartOffset, row.EndOffset = &held.start, &held.end
	row.Bytes, row.LocalBytes, row.BucketBytes = new(held.Bytes(held.log)), &held.log.Bytes, &held.BucketBytes
	if held.Mode != tierstate.Diskless {
		row.LocalStartOffset = &held.log.Start
	}
	if held.Copied {
		row.UploadedTo, row.OffsetsToUpload = &held.UploadedTo, new(held.ToUpload(held.start, held.end))
	}
	return row
}
