// Package txn coordinates the transactions of one __transaction_state partition.
//
// A Machine is run as package journal describes. Its errands are Delivery and TimedOut.
//
// Invariants:
//   - A transactional id changes only by a record that the log holds, and has at most one write in
//     flight. Requests that come meanwhile, or while its markers are on their way, wait their turn.
//   - Markers go out only once their decision is durable, and the next transaction begins only once
//     every partition has its marker.
//   - A commit is acknowledged, and a producer is turned away, only on the strength of a write.
//   - No producer is ever given the last epoch, which is kept for fencing it.
package txn

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/refusal"
)

const (
	// maxWait is how long a request waits for its turn. Most get it in milliseconds, which is less
	// than any client backs off.
	maxWait    = time.Second
	maxWaiting = 256
	// retryPause follows a write that the machine makes unasked, if the log refuses it.
	retryPause = 100 * time.Millisecond
)

var (
	errBusy      = refusal.New(kerr.ConcurrentTransactions, "the producer's last request or transaction has not finished")
	errNotStored = refusal.New(kerr.CoordinatorNotAvailable, "the transaction's partition of __transaction_state refused the write")
)

// Config holds the broker's transaction settings.
type Config struct {
	// Epoch is the leader epoch of the log. Markers carry it.
	Epoch               int32
	MaxTimeout          time.Duration
	MaxIDs              int                  // Zero is no limit.
	IDExpiration        func() time.Duration // The cluster may agree on another at any time.
	ExpiryCheckInterval time.Duration
	FirstExpiryCheck    time.Duration // How soon the first check comes. Zero is after a whole interval.
	// AbortedMs is when a recovery aborted every open transaction in the diskless partitions, or 0. One
	// that began before then must not commit the rest of itself.
	AbortedMs int64
	// InBucket, unless nil, reports whether the markers of some partitions go to the bucket. Those partitions
	// can outlive the machine's log, and with it the decision.
	InBucket func([]Partition) bool
	// Tracks, unless nil, reports whether a commit needs a serial. It is shown that of the id's last tracked commit.
	Tracks func(Commit) bool
	// Partition is the log's index in its topic.
	Partition int32
}

// Machine holds the transactional ids of one partition. Fill a new one with Apply, then call Start.
type Machine struct {
	config  Config
	entries map[string]*entry
	active  map[string]*entry // Those that have a transaction open, or a request waiting.

	writes      map[journal.WriteID]pendingWrite
	lastWriteID journal.WriteID
	wakeAt      time.Time // No later than anything in active falls due.
	expireAt    time.Time
	expiryPause time.Duration // Before the next check. Zero is the usual interval.

	now     time.Time       // Of the call in progress.
	effects journal.Effects // Of the call in progress.
}

// entry is one transactional id.
type entry struct {
	id     string
	stored *Status // What the log holds, or nil. Only Apply changes it, by replacing it.

	writing    bool
	delivering bool // Its markers have been handed over,
	delivered  bool // and have arrived.
	notBefore  time.Time
	waiting    []waiter
	// timeoutAt is when its open transaction times out, or zero. It is worked out once, so that it follows
	// the monotonic clock, and is never more than a timeout away, however wrong the clock that began it was.
	timeoutAt time.Time
}

type waiter struct {
	ticket   journal.Ticket
	deadline time.Time
	serve    func(*entry)
}

type pendingWrite struct {
	entry  *entry
	record journal.Record
	done   func(error)
}

// New returns a machine that knows no id.
func New(config Config) *Machine {
	return &Machine{
		config: config, expiryPause: config.FirstExpiryCheck,
		entries: map[string]*entry{}, active: map[string]*entry{}, writes: map[journal.WriteID]pendingWrite{},
	}
}

// Start ends recovery, and sends again the markers of transactions that were decided.
func (m *Machine) Start(now time.Time) journal.Effects {
	m.now = now
	for _, id := range slices.Sorted(maps.Keys(m.entries)) {
		m.advance(m.entries[id])
	}
	return m.takeEffects()
}

// Tick aborts the transactions that have timed out, and forgets the ids that have long been idle.
func (m *Machine) Tick(now time.Time) journal.Effects {
	m.now, m.wakeAt = now, time.Time{}
	for _, id := range slices.Sorted(maps.Keys(m.active)) {
		m.advance(m.active[id])
	}
	if !m.expireAt.IsZero() && !now.Before(m.expireAt) {
		m.expireAt = time.Time{}
		m.expire()
	}
	return m.takeEffects()
}

func (m *Machine) expire() {
	var idle []string
	for id, e := range m.entries {
		if m.active[id] == nil && !e.writing && m.now.Sub(time.UnixMilli(e.stored.UpdatedMs)) >= m.config.IDExpiration() {
			idle = append(idle, id)
		}
	}
	slices.Sort(idle)
	for _, id := range idle {
		m.write(m.entries[id], nil, func(error) {})
	}
}

// Written reports the outcome of a write.
func (m *Machine) Written(now time.Time, id journal.WriteID, outcome journal.Outcome) journal.Effects {
	m.now = now
	if outcome == journal.Unknown {
		return journal.Effects{Reload: true}
	}
	w := m.writes[id]
	delete(m.writes, id)
	if outcome != journal.Stored {
		w.entry.writing, w.entry.notBefore = false, now.Add(retryPause)
		w.done(errNotStored)
	} else if err := m.Apply(w.record); err != nil {
		panic(fmt.Sprintf("txn: cannot read a record that this machine wrote: %v", err))
	} else {
		w.entry.writing = false
		w.done(nil)
	}
	m.advance(w.entry)
	return m.takeEffects()
}

// write asks for an id's next status, or with nil its removal, to be stored.
func (m *Machine) write(e *entry, next *Status, done func(error)) {
	if next != nil {
		next.UpdatedMs = m.now.UnixMilli()
	}
	m.store(e, encode(e.id, next), done)
}

// confirm gives a final answer that changes nothing, once the log has taken the id's status again. A
// coordinator that has been replaced without knowing it cannot write, and what it remembers would
// acknowledge a commit that it never made, or fence a producer in good standing.
func (m *Machine) confirm(e *entry, ticket journal.Ticket, result any, verdict error) {
	m.store(e, encode(e.id, e.stored), func(err error) { m.reply(ticket, result, cmp.Or(err, verdict)) })
}

func (m *Machine) store(e *entry, record journal.Record, done func(error)) {
	m.lastWriteID++
	e.writing, m.writes[m.lastWriteID] = true, pendingWrite{e, record, done}
	m.effects.Writes = append(m.effects.Writes, journal.Write{ID: m.lastWriteID, Records: []journal.Record{record}})
}

// request serves a request in its turn: when nothing is being written or delivered for its id.
func (m *Machine) request(now time.Time, ticket journal.Ticket, id string, serve func(*entry)) journal.Effects {
	m.now = now
	if err := CheckID(id); err != nil {
		m.reply(ticket, nil, err)
	} else if e := m.entryOrNew(id); len(e.waiting) >= maxWaiting {
		m.reply(ticket, nil, errBusy)
	} else {
		e.waiting = append(e.waiting, waiter{ticket, now.Add(maxWait), serve})
		m.advance(e)
	}
	return m.takeEffects()
}

func (m *Machine) entryOrNew(id string) *entry {
	if m.entries[id] == nil {
		m.entries[id] = &entry{id: id}
	}
	return m.entries[id]
}

// advance does for an id whatever can be done now, and notes when to look at it again.
func (m *Machine) advance(e *entry) {
	for !e.writing && !m.settle(e) && len(e.waiting) > 0 {
		next := e.waiting[0]
		e.waiting = e.waiting[1:]
		next.serve(e)
	}
	e.waiting = slices.DeleteFunc(e.waiting, func(w waiter) bool {
		if m.now.Before(w.deadline) {
			m.wakeBy(w.deadline)
			return false
		}
		m.reply(w.ticket, nil, errBusy)
		return true
	})
	if len(e.waiting) > 0 || e.stored != nil && e.stored.Open() {
		m.active[e.id] = e
		return
	}
	e.waiting = nil
	if delete(m.active, e.id); e.stored == nil && !e.writing {
		delete(m.entries, e.id)
	}
}

func (m *Machine) wakeBy(at time.Time) {
	if m.wakeAt.IsZero() || at.Before(m.wakeAt) {
		m.wakeAt = at
	}
}

func (m *Machine) reply(ticket journal.Ticket, result any, err error) {
	m.effects.Replies = append(m.effects.Replies, journal.Reply{Ticket: ticket, Result: result, Err: err})
}

func (m *Machine) takeEffects() journal.Effects {
	effects := m.effects
	m.effects = journal.Effects{}
	if m.expireAt.IsZero() && len(m.entries) > 0 {
		m.expireAt, m.expiryPause = m.now.Add(cmp.Or(m.expiryPause, m.config.ExpiryCheckInterval)), 0
	}
	if effects.Deadline = m.expireAt; !m.wakeAt.IsZero() && (m.expireAt.IsZero() || m.wakeAt.Before(m.expireAt)) {
		effects.Deadline = m.wakeAt
	}
	return effects
}
