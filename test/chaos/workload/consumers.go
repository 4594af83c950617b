package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

const (
	pollInterval     = 100 * time.Millisecond
	sessionTimeout   = 4 * time.Second
	minStay, maxStay = 4 * time.Second, 20 * time.Second

	fromLeaders, fromOwnZone = false, true
)

// startTailer starts a consumer without a group that reads from the start, and is never restarted.
func (e *Env) startTailer(name string, zone int, ownZone bool, partitions []history.Partition) {
	e.expect(history.Read, name, "", partitions)
	options := append(e.consumerOptions(), fromStart(partitions))
	if ownZone {
		options = append(options, kgo.Rack(lab.ZoneName(zone)))
	}
	e.Read(func(ctx context.Context, _ *rand.Rand) {
		client := e.newClient(name, zone, options...)
		defer client.Close()
		for lab.Sleep(ctx, e.Scaled(pollInterval)) {
			e.recordFetches(name, "", client.PollFetches(ctx))
		}
	})
}

func fromStart(partitions []history.Partition) kgo.Opt {
	starts := map[string]map[int32]kgo.Offset{}
	for _, p := range partitions {
		if starts[p.Topic] == nil {
			starts[p.Topic] = map[int32]kgo.Offset{}
		}
		starts[p.Topic][p.Index] = kgo.NewOffset().At(0)
	}
	return kgo.ConsumePartitions(starts)
}

// consumerOptions make an offset that is out of range an error, which a reset would hide.
func (e *Env) consumerOptions() []kgo.Opt {
	return []kgo.Opt{kgo.ConsumeResetOffset(kgo.NoResetOffset().AtStart()), kgo.FetchMaxWait(e.Scaled(time.Second))}
}

// recordFetches records what a poll gave, and returns the last record of each partition.
func (e *Env) recordFetches(client, group string, fetches kgo.Fetches) (lasts []*kgo.Record) {
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		op := history.Op{Kind: history.Read, Client: client, Group: group, Outcome: history.OK, Partition: history.Partition{Topic: p.Topic, Index: p.Partition}}
		if cut, truncated := errors.AsType[*kgo.ErrDataLoss](p.Err); truncated { // The checks know what a recovery may take.
			e.History.Add(history.Op{
				Kind: history.Trouble, Client: client, Value: "read-error", Note: p.Err.Error(),
				Partition: op.Partition, From: cut.ResetTo, Offset: cut.ConsumedTo,
			})
		} else if isFatalToConsumers(p.Err) {
			e.History.Trouble(client, "read-error", "%s: %v", op.Partition, p.Err)
		}
		for _, r := range p.Records {
			op.Records = append(op.Records, history.Record{Offset: r.Offset, Value: nameOf(r.Value)})
		}
		if len(p.Records) > 0 {
			e.History.Add(op)
			lasts = append(lasts, p.Records[len(p.Records)-1])
		}
	})
	return lasts
}

// isFatalToConsumers picks the errors that no fault excuses: a log that was truncated under the
// consumer, damaged bytes, and codes that must not be retried. Dropping out of a group is not one.
func isFatalToConsumers(err error) bool {
	_, truncated := errors.AsType[*kgo.ErrDataLoss](err)
	_, droppedOut := errors.AsType[*kgo.ErrGroupSession](err)
	code, coded := errors.AsType[*kerr.Error](err)
	return truncated || isDamage(err) || coded && !code.Retriable && !droppedOut
}

// isDamage reports whether a broker served a batch that fails its checksum, or said that it has one.
// A retry would hide that. franz-go has no type for the first.
func isDamage(err error) bool {
	return err != nil && (errors.Is(err, kerr.CorruptMessage) || strings.Contains(err.Error(), "does not match calculated crc"))
}

// startGroupSeat starts a succession of members of a group. Each stays a while, and then either
// leaves or vanishes without a word. The one that sees the writers stop stays to the end. Half of
// them use the consumer protocol (KIP-848), so the group keeps changing between that and the classic one.
func (e *Env) startGroupSeat(seat, group string, partitions []history.Partition) {
	var topics []string
	for _, p := range partitions {
		if p.Index == 0 {
			topics = append(topics, p.Topic)
		}
	}
	e.Read(func(ctx context.Context, random *rand.Rand) {
		for count := 1; ctx.Err() == nil; count++ {
			m := &member{env: e, name: fmt.Sprintf("%s.%d", seat, count), group: group, modern: random.IntN(2) == 0}
			m.run(ctx, random, topics)
			lab.Sleep(e.writing, time.Duration(random.Int64N(int64(time.Second))))
		}
	})
}

// member is a consumer in a group. It commits what it has read before it polls again.
type member struct {
	env         *Env
	name, group string
	modern      bool // It uses the consumer protocol.

	syncedAt    atomic.Int64 // A time before it last asked for offsets.
	commitsSent atomic.Int64
}

// OnBrokerWrite is franz-go's hook. It shows the retries that the client hides.
func (m *member) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, waited, took time.Duration, _ error) {
	switch kmsg.Key(key) {
	case kmsg.SyncGroup:
		m.syncedAt.Store(int64(m.env.History.Now()))
	case kmsg.OffsetFetch:
		if m.modern { // It has no SyncGroup. The hook runs after the write, so allow for that.
			m.syncedAt.Store(int64(m.env.History.Now() - waited - took - pollInterval))
		}
	case kmsg.OffsetCommit:
		m.commitsSent.Add(1)
	}
}

func (m *member) run(ctx context.Context, random *rand.Rand, topics []string) {
	alive, vanish := context.WithCancel(ctx)
	defer vanish()
	e, session := m.env, m.env.Scaled(sessionTimeout)
	options := append(e.consumerOptions(), kgo.Balancers(kgo.RoundRobinBalancer()))
	if m.modern {
		options = append(e.consumerOptions(), kgo.ServerSideBalancer())
	}
	client := m.env.newClient(m.name, 1+random.IntN(lab.Zones), append(options,
		kgo.WithContext(alive), kgo.WithHooks(m), kgo.ConsumerGroup(m.group), kgo.ConsumeTopics(topics...),
		kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(), kgo.AdjustFetchOffsetsFn(m.resume),
		kgo.SessionTimeout(session), kgo.RebalanceTimeout(session), kgo.HeartbeatInterval(session/8))...)
	defer client.CloseAllowingRebalance()

	stay := e.Scaled(minStay + time.Duration(random.Int64N(int64(maxStay-minStay))))
	leaveAt, silently := time.Now().Add(stay), random.IntN(3) == 0
	for lab.Sleep(ctx, e.Scaled(2*pollInterval)) && (time.Now().Before(leaveAt) || e.writing.Err() != nil) {
		polling, cancel := context.WithTimeout(ctx, time.Second)
		lasts := m.env.recordFetches(m.name, m.group, client.PollFetches(polling))
		if cancel(); len(lasts) > 0 {
			m.commit(ctx, client, lasts)
		}
		client.AllowRebalance()
	}
	if silently {
		vanish()
	}
}

func (m *member) resume(_ context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	for topic, partitions := range offsets {
		for index, offset := range partitions {
			m.env.History.Add(history.Op{
				Kind: history.Resume, Client: m.name, Group: m.group, Outcome: history.OK, Start: time.Duration(m.syncedAt.Load()),
				Partition: history.Partition{Topic: topic, Index: index}, Offset: max(offset.EpochOffset().Offset, -1),
			})
		}
	}
	return offsets, nil
}

func (m *member) commit(ctx context.Context, client *kgo.Client, lasts []*kgo.Record) {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	op, sentBefore := history.Op{Kind: history.Commit, Client: m.name, Group: m.group, Outcome: history.OK, Start: m.env.History.Now()}, m.commitsSent.Load()
	err := client.CommitRecords(ctx, lasts...)
	_, answered := errors.AsType[*kerr.Error](err)
	if op.Stray = m.commitsSent.Load() > sentBefore+1 || err != nil && !answered; err != nil {
		op.Outcome, op.Note = history.Unknown, brief(err)
	}
	for _, r := range lasts {
		op.Partition, op.Offset = history.Partition{Topic: r.Topic, Index: r.Partition}, r.Offset+1
		m.env.History.Add(op)
	}
}
