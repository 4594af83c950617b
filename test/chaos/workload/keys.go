package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/chaos/fault"
	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

const (
	tombstoneRetention = 3 * time.Second
	// Writers pick among a few keys, of which the oldest retires every keyTurnover. So what a key ends
	// up with has been through many runs of the cleaner, and no late write hides an early loss.
	liveKeys, keyTurnover = 4, 500 * time.Millisecond
	scanInterval          = 250 * time.Millisecond
	// patientTimeout outlasts a pause, so that a broker still tries to commit an upload that was swept.
	patientTimeout = 15 * time.Second
	trimInterval   = 2 * time.Second
)

func keysWorkload() Workload {
	return Workload{
		Name: "keys", Summary: "classic, diskless, tiered and changing topics that are compacted by key, with tombstones and DeleteRecords", Start: startKeys,
		Timers: map[string]string{"log.cleaner.backoff.ms": "500"},
	}
}

func cleanedBriskly(policy string) map[string]string {
	return map[string]string{
		"cleanup.policy": policy, "delete.retention.ms": fmt.Sprint(tombstoneRetention.Milliseconds()),
		"min.cleanable.dirty.ratio": "0.1", "max.compaction.lag.ms": "1500",
	}
}

func (e *Env) liveKey(now time.Duration, random *rand.Rand) string {
	return fmt.Sprint("k", int(now/e.Rested(keyTurnover))+random.IntN(liveKeys))
}

func startKeys(e *Env) error {
	classic := Topic{Name: fault.SyncedPrefix + ".keys", Partitions: 1, Configs: cleanedBriskly("compact")}
	classic.Configs["flush.messages"] = "1" // As its name promises to the faults that cut the power.
	diskless := Topic{Name: "diskless.keys", Partitions: 1, Diskless: true, Configs: cleanedBriskly("compact")}
	trimmed := Topic{Name: "trimmed.keys", Partitions: 1, Changing: true, Configs: cleanedBriskly("compact,delete")}
	tiered := Topic{Name: "tiered.keys", Partitions: 1, Tiered: true, Configs: cleanedBriskly("compact")}

	if err := e.createTopics(&classic, &diskless, &trimmed, &tiered); err != nil {
		return err
	}
	for i, topic := range []Topic{classic, diskless, trimmed, tiered} {
		e.startKeyWriter(topic, 1+i%lab.Zones)
		if !topic.Tiered {
			e.startKeyWriter(topic, 1+(i+1)%lab.Zones)
		}
		e.startScanner(topic)
		e.AtEnd(func(ctx context.Context) { e.auditKeys(ctx, topic) })
	}
	e.startTrimmer(trimmed)
	return nil
}

// startKeyWriter sends each record once. A tombstone carries its name in a header.
func (e *Env) startKeyWriter(topic Topic, zone int) {
	name := fmt.Sprintf("%s.writer%d", topic.Name, zone)
	e.expect(history.Put, name, "", topic.all())
	e.Write(func(ctx context.Context, random *rand.Rand) {
		p := e.newPlainProducer(name, zone, allReplicas)
		defer p.close()
		p.timeout = patientTimeout
		p.shape = func(op *history.Op, record *batch.Record) {
			op.Kind, op.Key = history.Put, e.liveKey(op.Start, random)
			if record.Key, op.Tombstone = []byte(op.Key), random.IntN(4) == 0; op.Tombstone {
				record.Value, record.Headers = nil, []batch.Header{{Key: []byte("name"), Value: record.Value}}
			}
		}
		for e.Pace(ctx, 2*plainInterval) {
			_ = p.send(topic, 0) // It has been recorded.
		}
	})
}

// startScanner reads a topic whole, again and again, from each broker in turn.
func (e *Env) startScanner(topic Topic) {
	e.Write(func(ctx context.Context, _ *rand.Rand) {
		c := e.newCaller(topic.Name+".scanner", 0)
		defer c.close()
		for turn := int32(0); e.Rest(ctx, scanInterval); turn++ {
			if op, err := e.scanKeys(c, topic, 1+turn%lab.Brokers); err == nil {
				e.History.Add(op)
			}
		}
	})
}

func (e *Env) scanKeys(c *caller, topic Topic, broker int32) (op history.Op, err error) {
	op = history.Op{Kind: history.Scan, Client: fmt.Sprint("node-", broker), Partition: topic.partition(0), Start: e.History.Now(), Outcome: history.OK}
	s := &scan{topic: topic, take: func(r *kgo.Record) {
		entry := history.Entry{Record: history.Record{Offset: r.Offset, Value: nameOf(r.Value)}, Key: string(r.Key), Tombstone: r.Value == nil}
		if entry.Tombstone && len(r.Headers) == 1 {
			entry.Value = nameOf(r.Headers[0].Value)
		}
		op.Entries = append(op.Entries, entry)
	}}
	if topic.Diskless || topic.Changing {
		s.next, err = c.startOffset(broker, topic)
	}
	if err == nil {
		err = s.advance(e, c, broker)
	}
	op.Offset, op.End = s.end, e.History.Now()
	return op, err
}

// startOffset asks a broker where a partition starts, or its leader if that broker is a follower.
func (c *caller) startOffset(broker int32, topic Topic) (int64, error) {
	start, err := c.listOffset(broker, topic, 0, earliest)
	if !errors.Is(err, kerr.NotLeaderForPartition) {
		return start, err
	}
	located, err := c.locate(topic, 0)
	if err != nil {
		return 0, err
	}
	return c.listOffset(located.Leader, topic, 0, earliest)
}

// startTrimmer keeps deleting the first half of a partition's offsets.
func (e *Env) startTrimmer(topic Topic) {
	e.Write(func(ctx context.Context, _ *rand.Rand) {
		c := e.newCaller("trimmer", 1)
		defer c.close()
		for lab.Sleep(ctx, e.Scaled(trimInterval)) {
			located, err := c.locate(topic, 0)
			if err != nil {
				continue
			}
			broker := located.Leader
			end, err := c.listOffset(broker, topic, 0, latest)
			if err != nil {
				continue
			}
			_ = e.trim(c, broker, topic, end/2) // It has been recorded.
		}
	})
}

// trim asks a broker once to delete the records of a topic's first partition below an offset.
func (e *Env) trim(c *caller, broker int32, topic Topic, offset int64) error {
	op := history.Op{Kind: history.Trim, Client: "trimmer", Partition: topic.partition(0), Offset: offset, Start: e.History.Now(), Outcome: history.OK}
	response, err := call[*kmsg.DeleteRecordsResponse](c, broker, &kmsg.DeleteRecordsRequest{Version: 2, TimeoutMillis: millis(requestTimeout),
		Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: topic.Name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: op.Offset}}}}})
	if err == nil {
		err = kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
	}
	if err != nil {
		op.Outcome, op.Note = history.Unknown, brief(err)
	}
	e.History.Add(op)
	return err
}

// auditKeys scans every copy once the cleaner has finished with it, since a deleted key can come
// back only when its tombstone has gone.
func (e *Env) auditKeys(ctx context.Context, topic Topic) {
	c := e.newCaller("audit", 0)
	defer c.close()
	var scans []history.Op
	err := e.AwaitUpkeep(ctx, func() error {
		brokers, err := c.holders(topic, 0)
		scans = nil
		for _, broker := range brokers {
			op, failure := e.scanKeys(c, topic, broker)
			if failure != nil {
				return failure
			}
			scans, err = append(scans, op), errors.Join(err, cleaned(op))
		}
		if slices.ContainsFunc(scans, func(op history.Op) bool { return op.Offset != scans[0].Offset }) {
			return fmt.Errorf("brokers %v end it at different offsets", brokers)
		}
		return err
	})
	if err != nil {
		e.History.Trouble("audit", "unsettled", "%s: %v", topic.partition(0), err)
	}
	for _, op := range scans {
		op.Final = true
		e.History.Add(op)
	}
}

// cleaned requires one record for each key, and no tombstone but as the last record, which always stays.
func cleaned(scan history.Op) error {
	if scan.End-scan.Start >= tombstoneRetention {
		return fmt.Errorf("%s is so slow that a reader may miss a tombstone", scan.Client)
	}
	seen := map[string]bool{}
	for _, entry := range scan.Entries {
		if seen[entry.Key] || entry.Tombstone && entry.Offset < scan.Offset-1 {
			return fmt.Errorf("%s has not cleaned %s, which it has at offset %d", scan.Client, entry.Key, entry.Offset)
		}
		seen[entry.Key] = true
	}
	return nil
}
