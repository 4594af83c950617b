package api

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

type topicsAnswer struct {
	Time   time.Time  `json:"time"`
	Topics []topicRow `json:"topics"`
}

type topicRow struct {
	Name       string `json:"name"`
	ID         string `json:"id"`
	Mode       string `json:"mode"`
	Internal   bool   `json:"internal"`
	Partitions health `json:"partitions"`
	// Bytes, Records and Written are nil unless every partition was measured. Written only grows, so
	// that two answers give a rate.
	Bytes   *int64 `json:"bytes"`
	Records *int64 `json:"records"`
	Written *int64 `json:"written"`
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
	row := topicRow{Name: topic.Name, ID: topic.ID.String(), Mode: "classic", Internal: metadata.IsInternal(topic.Name)}
	if row.Partitions.add(topic.Topic); topic.Diskless {
		row.Mode = "diskless"
	}
	var bytes, records, written int64
	for i := range topic.Partitions {
		p, known := stock.of(topic, int32(i))
		if !known {
			return row
		}
		notes, end := topic.Partitions[i].Notes, batch.Offset(p.end)
		bytes += p.bytes
		records += p.end - p.start - notes.GapOffsets(batch.Offset(p.start), end)
		written += p.end - notes.GapOffsets(0, end)
	}
	row.Bytes, row.Records, row.Written = &bytes, &records, &written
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
	for i, p := range topic.Partitions {
		row := partitionRow{Partition: int32(i), Replicas: ids(nil), ISR: ids(nil)}
		if p.Mode() == metadata.Classic {
			if row.Replicas, row.ISR = ids(p.Replicas), ids(p.ISR); p.Leader != metadata.NoNode {
				row.Leader = &p.Leader
			}
		}
		if held, known := stock.of(topic, int32(i)); known {
			row.StartOffset, row.EndOffset, row.Bytes = &held.start, &held.end, &held.bytes
		}
		answer.Partitions = append(answer.Partitions, row)
	}
	return answer, nil
}
