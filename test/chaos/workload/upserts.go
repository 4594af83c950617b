package workload

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

const (
	upsertedTopic = "upserted"
	// Most writes go to a few of the keys, so that some rows are replaced at once and others outlive many merges.
	hotKeys, upsertedKeys = 8, 120
	upsertInterval        = 200 * time.Millisecond
	upsertsAtOnce         = 6
	// engineInterval is how often an outside engine compacts the table.
	engineInterval = 12 * time.Second
)

func upsertsWorkload() Workload {
	return Workload{
		Name: "upserts", Summary: "keys are put and deleted in any partition of a changing topic whose table an outside engine compacts",
		Start: startUpserts, Timers: tablesWorkload().Timers,
	}
}

func startUpserts(e *Env) error {
	topic := Topic{Name: upsertedTopic, Partitions: 2, Changing: true, Configs: map[string]string{
		"iceberg.enable": "true", "iceberg.mode": "upsert", "iceberg.value.format": "json",
		"iceberg.commit.interval.ms": fmt.Sprint(e.Scaled(2 * time.Second).Milliseconds()),
	}}
	if err := e.createTopics(&topic); err != nil {
		return err
	}
	e.startUpserter("upserts.writer", topic)
	e.Write(func(ctx context.Context, _ *rand.Rand) {
		for lab.Sleep(ctx, e.Scaled(engineInterval)) && e.Rest(ctx, upsertInterval) {
			if compacted, _ := e.CompactTable(ctx, topic.Name); compacted { // It may well lose to Tarn's commits, or to a fault.
				e.History.Add(history.Op{Kind: history.Hit, Client: "engine", Value: "table-compacted-outside"})
			}
		}
	})
	e.AtEnd(func(ctx context.Context) { e.auditUpserts(ctx, topic) })
	return nil
}

// startUpserter gives each record a later timestamp than the last, so the timestamps alone order the whole topic.
func (e *Env) startUpserter(name string, topic Topic) {
	e.Write(func(ctx context.Context, random *rand.Rand) {
		client := e.newClient(name, 1, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProduceRequestTimeout(requestTimeout),
			kgo.UnknownTopicRetries(-1), kgo.StopProducerOnDataLossDetected())
		defer client.Close()
		for count, lastMs := 0, int64(0); count%upsertsAtOnce > 0 || e.Pace(ctx, upsertInterval); count++ {
			lastMs = max(time.Now().UnixMilli(), lastMs+1)
			r := &kgo.Record{
				Topic: topic.Name, Partition: random.Int32N(topic.Partitions), Timestamp: time.UnixMilli(lastMs),
				Key: fmt.Append(nil, random.IntN(pick(random, []int{hotKeys, upsertedKeys}))),
			}
			if random.IntN(4) > 0 {
				r.Value = fmt.Appendf(nil, `{"name": "%s-%d"}`, name, count)
			}
			client.Produce(e.running, r, func(_ *kgo.Record, err error) {
				if err != nil {
					e.History.Trouble(name, "send-error", "to %s: %v", topic.Name, err)
				}
			})
		}
		patient, cancel := context.WithTimeout(e.running, lab.Patience)
		defer cancel()
		_ = client.Flush(patient) // What is left fails, and is reported.
	})
}

// auditUpserts records a topic's whole log, and its table once that has read all of it or patience has run out.
func (e *Env) auditUpserts(ctx context.Context, topic Topic) {
	c := e.newCaller("audit", 0)
	defer c.close()
	op := history.Op{Kind: history.Upserted, Client: "audit", Partition: topic.partition(0), Outcome: history.OK}
	var ends []int64
	err := e.AwaitUpkeep(ctx, func() (err error) {
		op.Entries, ends, err = e.readUpserts(c, topic)
		return err
	})
	if err == nil {
		err = e.AwaitUpkeep(ctx, func() error { return e.TableHasReached(ctx, topic.Name, ends) })
	}
	if err == nil {
		err = e.AwaitUpkeep(ctx, func() (err error) {
			op.State, err = e.readState(ctx, topic.Name)
			return err
		})
	}
	if err != nil {
		e.History.Trouble("audit", "unsettled", "the table of %s: %v", topic.Name, err)
		return
	}
	e.History.Add(op)
}

// readUpserts also returns the offset after each partition's last record.
func (e *Env) readUpserts(c *caller, topic Topic) (entries []history.Entry, ends []int64, err error) {
	ends = make([]int64, topic.Partitions)
	for index := range topic.Partitions {
		brokers, err := c.holders(topic, index)
		if err != nil {
			return nil, nil, err
		}
		s := &scan{topic: topic, index: index, client: "audit", committed: true, take: func(r *kgo.Record) {
			entry := history.Entry{Record: history.Record{Offset: r.Offset, Value: string(unwrapped(r.Value))}, Key: string(r.Key)}
			entry.Tombstone, entry.TimestampMs = r.Value == nil, r.Timestamp.UnixMilli()
			entries, ends[index] = append(entries, entry), r.Offset+1
		}}
		if err := s.advance(e, c, brokers[0]); err != nil {
			return nil, nil, err
		}
	}
	return entries, ends, nil
}

func (e *Env) readState(ctx context.Context, table string) (state []history.Entry, err error) {
	text, err := e.ReadTable(ctx, table, "_key", "_offset", "name")
	if err != nil {
		return nil, err
	}
	var rows []struct {
		Key    []byte `json:"_key"`
		Offset int64  `json:"_offset"`
		Name   string `json:"name"`
	}
	err = json.Unmarshal(text, &rows)
	for _, row := range rows {
		state = append(state, history.Entry{Record: history.Record{Offset: row.Offset, Value: row.Name}, Key: string(row.Key)})
	}
	return state, err
}
