package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/tierstate"
	"github.com/tarnlog/tarn/storage/batch"
)

// ListOffsets takes these for times.
const latest, earliest = -1, -2

var errNoAnswer = errors.New("the broker left it out of its answer")

// topic is a topic in which some group has an offset.
type topic struct {
	name       string
	id         [16]byte
	settings   *settings.Topic
	partitions map[int32]*partition
}

type partition struct {
	topic         *topic
	index, leader int32
	commits       []commit
	dropped       bool

	start, end batch.Offset
	storage    tierstate.Partition     // Only the mode is known unless the broker is Tarn.
	notes      lag.Notes               // Empty unless the broker is Tarn.
	found      map[batch.Offset]record // The first record from each offset on, if there is one.
	weight
}

type commit struct {
	group  string
	offset batch.Offset
}

func (p *partition) String() string { return fmt.Sprintf("%s-%d", p.topic.name, p.index) }

func (p *partition) position(c commit) lag.Position {
	return p.notes.Position(c.offset, p.start, p.end)
}

// offsetsIn counts the offsets in [from, to), without those that a recovery passed over.
func (p *partition) offsetsIn(from, to batch.Offset) int64 {
	return int64(max(to-from, 0)) - p.notes.Retention.GapOffsets(from, to)
}

func (m *measurement) partition(name string, index int32) *partition {
	t := m.topics[name]
	if t == nil {
		t = &topic{name: name, partitions: map[int32]*partition{}}
		m.topics[name] = t
	}
	if t.partitions[index] == nil {
		t.partitions[index] = &partition{topic: t, index: index, leader: -1, found: map[batch.Offset]record{}}
	}
	return t.partitions[index]
}

// partitions lists those that are still being measured and pass a test, which may be nil. A topic's
// partitions come together.
func (m *measurement) partitions(wanted func(*partition) bool) (list []*partition) {
	for _, t := range m.topics {
		for _, p := range t.partitions {
			if !p.dropped && (wanted == nil || wanted(p)) {
				list = append(list, p)
			}
		}
	}
	return list
}

// known returns a partition that a broker has named, or nil.
func (m *measurement) known(name string, index int32) *partition {
	if t := m.topics[name]; t != nil {
		return t.partitions[index]
	}
	return nil
}

// describeTopics finds the leaders and the settings, and forgets topics that have been deleted.
func (m *measurement) describeTopics(ctx context.Context) {
	if len(m.topics) == 0 {
		return
	}
	lookup, configs := kmsg.NewPtrMetadataRequest(), kmsg.NewPtrDescribeConfigsRequest()
	keys := []string{
		"cleanup.policy", "retention.ms", "retention.bytes", "segment.bytes", "segment.ms", "segment.jitter.ms",
		settings.HoldGroupsKey, settings.HoldMaxMsKey, settings.HoldMaxBytesKey, tableHoldKey,
		settings.DisklessKey, settings.TieredKey, settings.PartitionBytesKey, settings.PartitionStorageKey,
	}
	for name := range m.topics {
		lookup.Topics = append(lookup.Topics, kmsg.MetadataRequestTopic{Topic: &name})
		configs.Resources = append(configs.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name, ConfigNames: keys})
	}
	mapped, err := lookup.RequestWith(ctx, m.client)
	var described *kmsg.DescribeConfigsResponse
	if err == nil {
		described, err = configs.RequestWith(ctx, m.client)
	}
	if err != nil {
		m.fail(fmt.Errorf("describe topics: %w", err))
		clear(m.topics)
		return
	}
	for _, answer := range mapped.Topics {
		if t := m.answered(*cmp.Or(answer.Topic, new("")), "look up", answer.ErrorCode); t != nil {
			t.id = answer.TopicID
			for _, where := range answer.Partitions {
				if p := t.partitions[where.Partition]; p != nil {
					p.leader = where.Leader
				}
			}
		}
	}
	for _, answer := range described.Resources {
		if t := m.answered(answer.ResourceName, "describe the configs of", answer.ErrorCode); t != nil {
			if err := t.configure(answer.Configs); err != nil {
				m.fail(fmt.Errorf("describe the configs of topic %q: %w", t.name, err))
			}
		}
	}
	for _, p := range m.partitions(nil) {
		if p.topic.settings == nil {
			m.drop(p, "describe the configs of", errNoAnswer)
		} else if p.leader < 0 {
			m.drop(p, "look up", kerr.LeaderNotAvailable)
		}
	}
}

// answered returns the topic that an answer is for, unless it is an error.
func (m *measurement) answered(name, doing string, code int16) *topic {
	if err := kerr.ErrorForCode(code); err != nil {
		if m.topics[name] != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
			m.fail(fmt.Errorf("%s topic %q: %w", doing, name, err))
		}
		delete(m.topics, name)
	}
	return m.topics[name]
}

const tableHoldKey = "iceberg.max.hold.ms"

func (t *topic) configure(configs []kmsg.DescribeConfigsResponseResourceConfig) error {
	values := map[string]string{}
	for _, config := range configs {
		values[config.Name] = *cmp.Or(config.Value, new(""))
	}
	number := func(text string) int64 {
		if n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64); err == nil {
			return n
		}
		return -1
	}
	millis := func(key string) time.Duration {
		const century = 100 * 365 * 24 * time.Hour
		return time.Duration(min(max(number(values[key]), 0), century.Milliseconds())) * time.Millisecond
	}
	list := func(key string) []string {
		items := strings.Split(values[key], ",")
		for i, item := range items {
			items[i] = strings.TrimSpace(item)
		}
		return slices.DeleteFunc(items, func(item string) bool { return item == "" })
	}
	t.settings = &settings.Topic{
		Diskless: values[settings.DisklessKey] == "true", Delete: slices.Contains(list("cleanup.policy"), "delete"),
		RetentionMs: number(values["retention.ms"]), RetentionBytes: number(values["retention.bytes"]),
		SegmentBytes: number(values["segment.bytes"]), SegmentMs: number(values["segment.ms"]), SegmentJitterMs: number(values["segment.jitter.ms"]),
		Hold:  settings.Hold{Groups: list(settings.HoldGroupsKey), Max: millis(settings.HoldMaxMsKey), MaxBytes: number(values[settings.HoldMaxBytesKey])},
		Table: settings.Table{MaxHold: millis(tableHoldKey)},
	}
	for index, size := range list(settings.PartitionBytesKey) {
		if p := t.partitions[int32(index)]; p != nil {
			p.sizeBytes = number(size)
		}
	}
	report, err := tierstate.Parse(values[settings.PartitionStorageKey])
	for index, p := range t.partitions {
		p.storage.Mode = tierstate.ModeOf(t.settings.Diskless, values[settings.TieredKey] == "true")
		if 0 <= index && int(index) < len(report) {
			p.storage = report[index]
		}
	}
	return err
}

func (m *measurement) listBounds(ctx context.Context) {
	m.listOffsets(ctx, m.partitions(nil), earliest, func(p *partition, offset batch.Offset, _ int64) { p.start = offset })
	m.listOffsets(ctx, m.partitions(nil), latest, func(p *partition, offset batch.Offset, _ int64) { p.end = offset })
}

// listOffsets shows take each partition's first record at or after a time, or the offset -1.
func (m *measurement) listOffsets(ctx context.Context, partitions []*partition, timeMs int64, take func(p *partition, offset batch.Offset, timestampMs int64)) {
	if len(partitions) == 0 {
		return
	}
	request, unanswered := kmsg.NewPtrListOffsetsRequest(), map[*partition]error{}
	for i, p := range partitions {
		if i == 0 || p.topic != partitions[i-1].topic {
			request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: p.topic.name})
		}
		asked, last := kmsg.NewListOffsetsRequestTopicPartition(), &request.Topics[len(request.Topics)-1]
		asked.Partition, asked.Timestamp = p.index, timeMs
		if timeMs == earliest {
			asked.UnknownTags.Set(lag.NotesTag, nil)
		}
		last.Partitions, unanswered[p] = append(last.Partitions, asked), nil
	}
	var cause error
	for _, shard := range m.client.RequestSharded(ctx, request) {
		if shard.Err != nil {
			cause = shard.Err
			continue
		}
		for _, t := range shard.Resp.(*kmsg.ListOffsetsResponse).Topics {
			for _, answer := range t.Partitions {
				if p := m.known(t.Topic, answer.Partition); p != nil && answer.ErrorCode != 0 {
					unanswered[p] = kerr.ErrorForCode(answer.ErrorCode)
				} else if p != nil {
					delete(unanswered, p)
					take(p, batch.Offset(answer.Offset), answer.Timestamp)
					m.takeNotes(p, answer.UnknownTags)
				}
			}
		}
	}
	for p, err := range unanswered {
		m.drop(p, "list the offsets of", cmp.Or(err, cause, errNoAnswer))
	}
}

func (m *measurement) takeNotes(p *partition, tags kmsg.Tags) {
	tags.Each(func(key uint32, field []byte) {
		if key != lag.NotesTag {
			return
		}
		if err := cbor.Unmarshal(field, &p.notes); err != nil {
			m.drop(p, "read the retention notes of", err)
		}
	})
}
