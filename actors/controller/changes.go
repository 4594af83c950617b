package controller

import (
	"errors"
	"time"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/plan"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// Change asks the controller to plan a record against the metadata as it is, and to commit it. If another
// edit of the same configs gets in first, the controller plans again from that one's result.
type Change struct {
	msg.Reply[any] // As for msg.Propose.
	// Plan runs inside the controller, so it must not wait for anything.
	Plan func(plan.Cluster) (state.Record, error)
	// ValidateOnly has the record checked and not committed.
	ValidateOnly bool
	Deadline     time.Time

	fixed bool // Plan always gives the same record, so a conflict is the sender's to settle.
}

// changeState is for the changes that the controller has taken and not yet answered.
type changeState struct {
	held map[*Change]bool

	// In format 1 raft does not refuse a record that passes a limit, so the controller does. It has one such
	// record out at a time, so that each is checked against those before it.
	limitedOut bool
	waiting    []*Change // For that record's outcome.
}

func (c *controller) cluster() plan.Cluster {
	return plan.Cluster{Image: c.State.Image(), Settings: c.settings()}
}

// proposeAsked commits a record that its sender has planned.
func (c *controller) proposeAsked(m *msg.Propose) {
	if !c.cluster().IsUnguarded(m.Record) {
		c.propose(m.Record, max(m.Timeout, minTimeout), m.Answer)
		return
	}
	change := &Change{
		Plan:     func(plan.Cluster) (state.Record, error) { return m.Record, nil },
		Deadline: time.Now().Add(m.Timeout),
		fixed:    true,
	}
	change.To = m.Answer
	c.begin(change)
}

func (c *controller) begin(m *Change) {
	c.changes.held[m] = true // Also so that it is answered if its plan panics.
	cluster := c.cluster()
	record, err := m.Plan(cluster)
	if err != nil {
		c.finish(m, nil, err)
		return
	}
	limited := cluster.IsUnguarded(record)
	if limited && c.changes.limitedOut && !m.ValidateOnly {
		c.changes.waiting = append(c.changes.waiting, m)
		return
	}
	if limited || m.ValidateOnly {
		err = cluster.CheckRoom(record)
	}
	if err != nil || m.ValidateOnly {
		c.finish(m, nil, err)
		return
	}
	c.changes.limitedOut = c.changes.limitedOut || limited
	c.propose(record, max(time.Until(m.Deadline), minTimeout), func(result any, err error) {
		c.self.Later(func() { c.concluded(m, limited, result, err) })
	})
}

// concluded takes the outcome of a change's record.
func (c *controller) concluded(m *Change, limited bool, result any, err error) {
	if limited {
		c.changes.limitedOut = false
	}
	if errors.Is(err, metadata.ErrConflict) && !m.fixed {
		c.resume(m)
	} else {
		c.finish(m, result, err)
	}
	for !c.changes.limitedOut && len(c.changes.waiting) > 0 {
		next := c.changes.waiting[0]
		c.changes.waiting = c.changes.waiting[1:]
		c.resume(next)
	}
}

// resume plans a change again, unless its sender has given up on it.
func (c *controller) resume(m *Change) {
	if time.Now().Before(m.Deadline) {
		c.begin(m)
	} else {
		c.finish(m, nil, ErrNoQuorum)
	}
}

func (c *controller) finish(m *Change, result any, err error) {
	delete(c.changes.held, m)
	// A refusal may rest on what the view still lacks, such as a topic that another client has just created.
	c.Views.AfterApplied(func() { m.Answer(result, err) })
}
