package group_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

// simMember behaves as a Kafka consumer does, with one request outstanding at a time.
type simMember struct {
	*simulation
	partition int32

	who         group.Identity
	generation  int32
	revision    byte // Changes its metadata, as giving partitions up does in a cooperative rebalance.
	working     bool
	committedAt time.Time
}

// call sends a request and passes on the first answer, or a timeout.
func (m *simMember) call(timeout time.Duration, serve func(answer func(any, error)), then func(any, error)) {
	answered := false
	finish := func(result any, err error) {
		if !answered && slices.Contains(m.members, m) {
			answered = true
			then(result, err)
		}
	}
	m.transmit(func() {
		serve(func(result any, err error) { m.transmit(func() { finish(result, err) }) })
	})
	if m.stormy || timeout > simRebalance {
		m.after(timeout, func() { finish(nil, kerr.RequestTimedOut) })
	}
}

func (m *simMember) join() {
	m.working = false
	request := group.JoinRequest{
		Group: "g", Identity: m.who, SessionTimeout: simSession, RebalanceTimeout: simRebalance, ProtocolType: "consumer",
		Protocols:       []group.Protocol{{Name: "range", Metadata: []byte{m.revision}}},
		RequireMemberID: m.partition%2 == 0, CanSkipAssignment: m.partition < 2,
	}
	m.call(simRebalance+time.Second, func(answer func(any, error)) {
		m.perform(m.machine.Join(m.now, m.ticket(answer), request))
	}, func(result any, err error) {
		joined, _ := result.(group.JoinResult)
		switch {
		case err == nil:
			m.who.MemberID, m.generation = joined.MemberID, joined.Generation
			m.sync(joined)
		case errors.Is(err, kerr.MemberIDRequired):
			m.who.MemberID = joined.MemberID
			m.join()
		default:
			m.recover(err)
		}
	})
}

func (m *simMember) sync(joined group.JoinResult) {
	request := group.SyncRequest{Group: "g", Identity: m.who, Generation: m.generation}
	m.call(simRebalance+time.Second, func(answer func(any, error)) {
		// Each copy of a leader's request assigns differently, as its retry might.
		request.Assignments = map[string][]byte{}
		label := fmt.Appendf(nil, "<%d>", m.unique())
		for _, member := range joined.Members {
			request.Assignments[member.MemberID] = label
		}
		m.perform(m.machine.Sync(m.now, m.ticket(func(result any, err error) {
			if synced, _ := result.(group.SyncResult); err == nil && len(synced.Assignment) > 0 {
				earlier, seen := m.assignments[request.Generation]
				m.check(!seen || earlier == string(synced.Assignment), "generation %d has two assignments", request.Generation)
				m.check(slices.ContainsFunc(m.log, func(r journal.Record) bool { return bytes.Contains(r.Value, synced.Assignment) }),
					"generation %d's assignment is not in the log", request.Generation)
				m.assignments[request.Generation] = string(synced.Assignment)
			}
			answer(result, err)
		}), request))
	}, func(_ any, err error) {
		if m.working = err == nil; m.working {
			m.work()
		} else {
			m.recover(err)
		}
	})
}

func (m *simMember) work() {
	who, generation := m.who, m.generation
	next := func(_ any, err error) {
		if err == nil || errors.Is(err, kerr.NotCoordinator) || errors.Is(err, kerr.CoordinatorNotAvailable) || errors.Is(err, kerr.RequestTimedOut) {
			m.after(simSession/4, m.work)
		} else {
			m.recover(err)
		}
	}
	switch {
	case m.mishap(2): // A crash.
		m.who.MemberID, m.working = "", false
		m.after(m.upTo(2*simSession), m.join)
	case m.mishap(2):
		m.call(time.Second, func(answer func(any, error)) {
			m.perform(m.machine.Leave(m.now, m.ticket(answer), group.LeaveRequest{Group: "g", Members: []group.Identity{who}}))
		}, func(any, error) { m.recover(kerr.UnknownMemberID) })
	case m.mishap(2):
		m.revision++
		m.join()
	case m.now.Sub(m.committedAt) > simSession/2 && m.random.IntN(2) == 0 || m.now.Sub(m.committedAt) > simSession:
		m.call(time.Second, func(answer func(any, error)) {
			m.commit(group.CommitRequest{Group: "g", Identity: who, Generation: generation}, m.partition%2, answer)
		}, func(_ any, err error) {
			if err == nil {
				m.committedAt = m.now
			}
			next(nil, err)
		})
	default:
		m.call(time.Second, func(answer func(any, error)) {
			answer(nil, m.machine.Heartbeat(m.now, group.HeartbeatRequest{Group: "g", Identity: who, Generation: generation}))
		}, next)
	}
}

// recover rejoins. A fenced member does so as its supervisor would have it: by starting afresh.
func (m *simMember) recover(err error) {
	if errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.FencedInstanceID) {
		m.who.MemberID = ""
	}
	m.working = false
	m.after(100*time.Millisecond, m.join)
}
