package txn

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/refusal"
)

// InitRequest starts a producer's session.
type InitRequest struct {
	ID      string
	Timeout time.Duration
	// Producer is what the client has been so far, or NoProducer if it is new.
	Producer Producer
	// SpareID is a producer id that was never issued, in case one is needed.
	SpareID int64
}

// Init fences every earlier producer of the id and aborts its open transaction. It replies with the
// Producer that the client is from now on.
func (m *Machine) Init(now time.Time, ticket journal.Ticket, r InitRequest) journal.Effects {
	var serve func(*entry)
	serve = func(e *entry) {
		s := e.stored
		switch {
		case r.Timeout <= 0 || r.Timeout > m.config.MaxTimeout:
			m.reply(ticket, nil, refusal.New(kerr.InvalidTransactionTimeout, "the timeout must be positive, and within transaction.max.timeout.ms, which is %d", m.config.MaxTimeout.Milliseconds()))
		case s == nil && m.config.MaxIDs > 0 && len(m.entries) > m.config.MaxIDs: // They include this one.
			m.reply(ticket, nil, refusal.New(kerr.PolicyViolation, "the coordinator has %d transactional ids, which is tarn.coordinator.max.transactional.ids", m.config.MaxIDs))
		case s != nil && r.Producer != NoProducer && r.Producer != s.Producer && r.Producer != s.Previous:
			m.confirm(e, ticket, nil, fenced(e, r.Producer))
		case s != nil && s.State == Ongoing:
			m.write(e, s.fence(r.Producer), func(err error) {
				if err != nil {
					m.reply(ticket, nil, err)
				} else {
					e.waiting = slices.Insert(e.waiting, 0, waiter{ticket, m.now.Add(maxWait), serve})
				}
			})
		default:
			next := &Status{Producer: s.successor(r.Producer, r.SpareID), Previous: r.Producer, NextID: -1, State: Empty, Timeout: r.Timeout, StartMs: -1}
			if s != nil && s.Producer.ID == next.Producer.ID {
				next.Serial = s.Serial
			}
			m.write(e, next, m.replyWith(ticket, next.Producer))
		}
	}
	return m.request(now, ticket, r.ID, serve)
}

// successor is what a client becomes that starts afresh. One that repeats itself gets the same
// answer again. s may be nil.
func (s *Status) successor(client Producer, spareID int64) Producer {
	switch {
	case s == nil:
	case client != NoProducer && client == s.Previous && s.Producer.Epoch < lastEpoch:
		return s.Producer
	case !s.Producer.Exhausted():
		return Producer{s.Producer.ID, s.Producer.Epoch + 1}
	}
	return Producer{ID: spareID}
}

// AddRequest names partitions that a transaction writes to.
type AddRequest struct {
	ID         string
	Producer   Producer
	Partitions []Partition
	// VerifyOnly adds nothing, and asks whether they have been added.
	VerifyOnly bool
	// Bumps says that a broker adds them for a producer that follows KIP-890's flow.
	Bumps bool
}

// Add begins a transaction, unless one is open, and makes partitions part of it. It replies with an
// []error, one for each partition.
func (m *Machine) Add(now time.Time, ticket journal.Ticket, r AddRequest) journal.Effects {
	return m.request(now, ticket, r.ID, func(e *entry) {
		if err := identify(e, r.Producer); err != nil {
			m.confirm(e, ticket, nil, err)
			return
		}
		results, next := make([]error, len(r.Partitions)), *e.stored
		for i, p := range r.Partitions {
			if _, added := slices.BinarySearchFunc(next.Partitions, p, Partition.compare); !added && r.VerifyOnly {
				results[i] = refusal.New(kerr.TransactionAbortable, "%s-%d is not part of an open transaction of %.300q", p.Topic, p.Index, e.id)
			}
		}
		next.Partitions = union(next.Partitions, r.Partitions)
		if r.VerifyOnly || len(next.Partitions) == len(e.stored.Partitions) {
			m.reply(ticket, results, nil)
			return
		}
		if next.State != Ongoing {
			next.State, next.StartMs, next.Previous = Ongoing, m.now.UnixMilli(), NoProducer
		}
		next.Bumps = r.Bumps
		m.write(e, &next, m.replyWith(ticket, results))
	})
}

// EndRequest commits or aborts a transaction.
type EndRequest struct {
	ID       string
	Producer Producer
	Commit   bool
	// Bumps says that the producer follows KIP-890's flow, and takes a new epoch from the reply.
	Bumps bool
	// SpareID is a producer id that was never issued. It is needed if Bumps and Producer is Exhausted.
	SpareID int64
}

// End decides a transaction. Once that is durable, and before the markers have arrived, it replies
// with the Producer that the client is from now on. The reply to a commit whose markers go to the bucket
// waits for them.
func (m *Machine) End(now time.Time, ticket journal.Ticket, r EndRequest) journal.Effects {
	return m.request(now, ticket, r.ID, func(e *entry) {
		s := e.stored
		repeated := s != nil && (r.Commit && s.State == CompleteCommit || !r.Commit && s.State == CompleteAbort)
		switch err := identify(e, r.Producer); {
		case r.Bumps && repeated && r.Producer == s.Previous && r.Producer != NoProducer:
			m.endAgain(e, ticket, r)
		case r.Bumps && s != nil && s.State == CompleteCommit && r.Producer == s.Previous:
			m.confirm(e, ticket, nil, refusal.New(kerr.InvalidTxnState, "the transaction of %.300q has been committed", e.id))
		case err != nil:
			m.confirm(e, ticket, nil, err)
		case s.State == Ongoing, r.Bumps && !r.Commit: // Such a producer cannot know whether its transaction has begun.
			m.decide(e, ticket, r)
		case repeated && !r.Bumps:
			m.confirm(e, ticket, s.Producer, nil)
		default:
			m.confirm(e, ticket, nil, refusal.New(kerr.InvalidTxnState, "%.300q has no open transaction: its state is %v", e.id, s.State))
		}
	})
}

func (m *Machine) decide(e *entry, ticket journal.Ticket, r EndRequest) {
	next, client := *e.stored, r.Producer
	if next.State != Ongoing {
		next.StartMs = m.now.UnixMilli()
	}
	if next.State, next.Bumps = PrepareAbort, r.Bumps; r.Commit {
		next.State = PrepareCommit
	}
	if r.Bumps {
		client = e.stored.successor(NoProducer, r.SpareID)
		next.Previous, next.Producer.Epoch = r.Producer, r.Producer.Epoch+1
		if client.ID != r.Producer.ID {
			next.NextID = client.ID
		}
	}
	m.track(&next)
	awaitsMarkers := r.Commit && m.config.InBucket != nil && m.config.InBucket(next.Partitions)
	m.write(e, &next, func(err error) {
		if err != nil || !awaitsMarkers {
			m.reply(ticket, client, err)
			return
		}
		acknowledge := func(*entry) { m.reply(ticket, client, nil) }
		e.waiting = slices.Insert(e.waiting, 0, waiter{ticket, m.now.Add(maxWait), acknowledge})
	})
}

// endAgain answers a producer that missed its new epoch. If a timeout took it to the last, it now
// gets a new id.
func (m *Machine) endAgain(e *entry, ticket journal.Ticket, r EndRequest) {
	next := *e.stored
	if next.Producer = e.stored.successor(r.Producer, r.SpareID); next.Producer == e.stored.Producer {
		m.reply(ticket, next.Producer, nil)
	} else {
		m.write(e, &next, m.replyWith(ticket, next.Producer))
	}
}

// identify checks that a request comes from an id's current producer.
func identify(e *entry, p Producer) error {
	switch s := e.stored; {
	case s == nil || p.ID != s.Producer.ID && (p.ID != s.Previous.ID || p.ID < 0):
		return refusal.New(kerr.InvalidProducerIDMapping, "producer %d does not have the transactional id %.300q, which may have expired", p.ID, e.id)
	case p != s.Producer || p.Epoch == lastEpoch:
		return fenced(e, p)
	}
	return nil
}

func fenced(e *entry, p Producer) error {
	return refusal.New(kerr.ProducerFenced, "producer %d at epoch %d has been replaced or has timed out: %.300q is now producer %d at epoch %d",
		p.ID, p.Epoch, e.id, e.stored.Producer.ID, e.stored.Producer.Epoch)
}

func (m *Machine) replyWith(ticket journal.Ticket, result any) func(error) {
	return func(err error) { m.reply(ticket, result, err) }
}

// union returns a new, sorted set.
func union(a, b []Partition) []Partition {
	all := slices.Concat(a, b)
	slices.SortFunc(all, Partition.compare)
	return slices.Compact(all)
}
