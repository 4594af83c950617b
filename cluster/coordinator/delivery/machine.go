// Package delivery is the share coordinator (KIP-932) of one __share_group_state partition. For each group and
// partition that falls to it, it decides which member gets which offsets, and remembers what became of them.
//
// It never sees a record. The broker that a member asks reads the partition and makes an Offer, so it does not
// matter how many brokers serve that partition.
//
// A Machine has no I/O, goroutine or clock. A request changes it at once, and is answered when the log has the
// change. That holds for locks too. So a coordinator that has been replaced can hand out nothing, and its
// successor knows who holds what.
package delivery

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

// maxPartitions bounds the share-partitions of one machine, which loads those in the log however many they are.
const maxPartitions = 100_000

// ErrUninitialized answers a request for a share-partition that does not exist.
var ErrUninitialized = refusal.New(kerr.UnknownTopicOrPartition, "the share group has not been assigned the partition")

// Config is the machine's windows on the world.
type Config struct {
	Limits func(group string) Limits
	// Exists looks a partition up in the current metadata.
	Exists func(topic [16]byte, partition int32) bool
	// ForgottenUntil returns a time if the log may have lost groups' progress in a topic. A share-partition that is
	// created before then may be that of a group which had already begun. The function may be nil.
	ForgottenUntil func(topic [16]byte) time.Time
	// Count is told what each request has done. It may be nil.
	Count func(Tally)
}

// Machine holds the share-partitions of one partition of the log. Fill a new one with Replay, then call Start.
type Machine struct {
	config  Config
	entries map[Key]*entry
	writer
	effects journal.Effects // Of the call in progress.
}

// New returns a machine with no share-partitions.
func New(config Config) *Machine { return &Machine{config: config, entries: map[Key]*entry{}} }

// Replay takes in a batch that is durable in the log.
func (m *Machine) Replay(b batch.Batch) error { return journal.EachRecord(b, m.Apply) }

// Apply takes in a record that is durable in the log, keeping none of its bytes.
func (m *Machine) Apply(r journal.Record) error {
	key, known, err := decodeKey(r.Key)
	if err != nil || !known {
		return err
	}
	if r.Value == nil {
		delete(m.entries, key)
		return nil
	}
	q, err := decodeQueue(r.Value)
	if err != nil {
		return fmt.Errorf("decode the state of %.300s: %w", key, err)
	}
	m.entries[key] = &entry{key: key, queue: q, stored: bytes.Clone(r.Value)}
	return nil
}

// Start ends recovery.
func (m *Machine) Start(now time.Time) journal.Effects {
	for _, e := range m.entries {
		// The last coordinator's clock may have been ahead. No lock lasts longer than a new one would.
		latestMs := now.Add(m.config.Limits(e.key.Group).LockDuration).UnixMilli()
		for i := range e.queue.runs {
			e.queue.runs[i].expiresMs = min(e.queue.runs[i].expiresMs, latestMs)
		}
	}
	return m.TopicsDeleted(now)
}

// Tick has nothing to do, as a lock ends when a request finds that it has run out.
func (m *Machine) Tick(time.Time) journal.Effects { return journal.Effects{} }

// TopicsDeleted removes the share-partitions of topics that no longer exist.
func (m *Machine) TopicsDeleted(time.Time) journal.Effects {
	for key, e := range m.entries {
		if e.queue != nil && !m.config.Exists(key.Topic, key.Partition) {
			e.queue = nil
			m.markChanged(e)
		}
	}
	return m.takeEffects()
}

// Records returns the record of every share-partition, for a log that has come back from the bucket.
func (m *Machine) Records() (records []journal.Record) {
	for key, e := range m.entries {
		records = append(records, journal.Record{Key: encodeKey(key), Value: e.stored})
	}
	return records
}

// Do replies with a Result.
func (m *Machine) Do(now time.Time, ticket journal.Ticket, r Request) journal.Effects {
	e := m.entries[r.Key]
	if e == nil {
		e = &entry{key: r.Key}
	}
	var tally Tally
	t := turn{queue: e.queue, Limits: m.config.Limits(r.Key.Group), nowMs: now.UnixMilli(), tally: &tally}
	var version int64
	if t.queue != nil {
		version = t.version
	}

	reply := journal.Reply{Ticket: ticket}
	t.queue, reply.Err = m.queueFor(now, t.queue, r)
	if t.queue != nil && reply.Err == nil {
		result, err := t.serve(r)
		result.Forgotten = m.mayHaveForgotten(r.Key, t.queue)
		reply.Result, reply.Err = result, err
	}
	if t.queue != e.queue || t.queue != nil && t.version != version {
		e.queue = t.queue
		m.entries[r.Key] = e
		m.markChanged(e)
	}
	if m.config.Count != nil {
		m.config.Count(tally)
	}
	m.replyOnceStored(e, reply)
	return m.takeEffects()
}

// mayHaveForgotten reports whether a queue that has no start may have had one before.
func (m *Machine) mayHaveForgotten(key Key, q *queue) bool {
	if q.start != Unset || m.config.ForgottenUntil == nil {
		return false
	}
	created := time.Unix(0, q.version)
	return created.Before(m.config.ForgottenUntil(key.Topic))
}

// queueFor returns the queue that a request is to work on, given the present one. Either may be nil.
func (m *Machine) queueFor(now time.Time, present *queue, r Request) (*queue, error) {
	switch creates := r.Action == Reset || r.Action == Initialize && present == nil; {
	case r.Action == Delete:
		return nil, nil
	case !creates && present == nil:
		return nil, ErrUninitialized
	case !creates:
		return present, nil
	case len(r.Key.Group) > math.MaxInt16: // Its record could not be read again.
		return present, refusal.New(kerr.InvalidGroupID, "a group's id has at most %d bytes", math.MaxInt16)
	case !m.config.Exists(r.Key.Topic, r.Key.Partition):
		return present, refusal.New(kerr.UnknownTopicOrPartition, "no such topic or partition")
	case present == nil && len(m.entries) >= maxPartitions:
		return nil, refusal.New(kerr.PolicyViolation, "the share coordinator has %d partitions, which is its limit", len(m.entries))
	}
	// Versions begin at the time, so that they go on rising after a deletion.
	q := &queue{window: window{start: Unset}, version: now.UnixNano(), leaderEpoch: -1}
	if r.Action == Reset {
		q.start, q.stateEpoch = max(r.Start, Unset), r.StateEpoch
		q.leaderEpoch = *cmp.Or(r.LeaderEpoch, &q.leaderEpoch)
	}
	return q, nil
}

func (t turn) serve(r Request) (_ Result, err error) {
	t.expire()
	var spans []Span
	switch r.Action {
	case Look, Initialize, Reset:
	case Acquire:
		spans, err = t.acquire(r.Holder, r.Offer)
	case Acknowledge:
		err = t.acknowledge(r.Holder, r.Acks)
	case Abandon:
		t.tally.Released += t.unlockWhere(func(s standing) bool { return r.Holder.covers(s.holder) })
	case Arrive:
		t.tally.Released += t.unlockWhere(func(s standing) bool { return s.holder.Member == r.Holder.Member && s.holder.Via != r.Holder.Via })
	case Inspect:
		spans = t.spans()
	case Amend:
		err = t.amend(r.StateEpoch, r.Start, r.Restored)
	default:
		err = refusal.New(kerr.InvalidRequest, "action %d is unknown to this release", r.Action)
	}
	result := t.result(r.Holder.Via)
	result.Spans = spans
	return result, err
}

func (m *Machine) takeEffects() journal.Effects {
	m.flush()
	effects := m.effects
	m.effects = journal.Effects{}
	return effects
}
