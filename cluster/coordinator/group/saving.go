package group

import (
	"slices"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

// Savable is a membership that requests change at once, ahead of the log. Their replies wait until the
// log has the changes; if it refuses them, the membership is rebuilt from the log.
type Savable interface {
	// TakeChanges returns the records that bring the log up to date, in an order that may be cut anywhere.
	TakeChanges() []journal.Record
	// Saved is called whenever the log has caught up.
	Saved()
}

// saving is a Savable's way to the log. It has one write in flight at a time, so the log never holds a
// change without those that it builds on, and the changes made meanwhile share the next.
type saving struct {
	writing bool
	waiting []func(error) // For the next write.

	suspended bool          // The group is about to be replaced by one of another kind.
	postponed []func(error) // The requests that wait for that.
}

// Saving reports whether the log has yet to catch up with the group.
func (g *Group) Saving() bool { return g.writing }

// Save calls done once the group's present state is durable, or has been abandoned. done must not
// change the group.
func (g *Group) Save(s Savable, done func(error)) {
	g.waiting = append(g.waiting, done)
	if !g.writing {
		g.flush(s)
	}
}

func (g *Group) flush(s Savable) {
	covered := g.waiting
	g.waiting = nil
	g.writing = true
	g.writeInOrder(s.TakeChanges(), func(err error) {
		for _, done := range covered {
			done(err)
		}
		g.writing = false
		switch {
		case err != nil:
			g.startOver(err)
		case len(g.waiting) > 0:
			g.flush(s)
		default:
			s.Saved()
		}
	})
}

// writeInOrder is Write, but a batch is sent only once the one before it is stored.
func (g *Group) writeInOrder(records []journal.Record, done func(error)) {
	count := countFitting(records)
	g.Write(records[:count], func(err error) {
		if err != nil || count == len(records) {
			done(err)
		} else {
			g.writeInOrder(records[count:], done)
		}
	})
}

// startOver rebuilds the group from the log, as whatever kind that says. All that waited for it is told err.
func (g *Group) startOver(err error) {
	abandoned := slices.Concat(g.waiting, g.postponed)
	g.saving = saving{}
	g.resume()
	g.forgetIfUnused()
	for _, done := range abandoned {
		done(err)
	}
}

// Suspend makes Serve postpone requests until the group has been replaced, or a save has failed.
func (g *Group) Suspend() { g.suspended = true }

// Suspended reports whether requests are being postponed.
func (g *Group) Suspended() bool { return g.suspended }

// Replace suspends the group, writes records that make it one of another kind, and rebuilds it from
// them. The group must not be saving.
func (g *Group) Replace(records []journal.Record) {
	g.suspended, g.writing = true, true
	g.writeInOrder(records, g.startOver)
}

// Serve runs a request, and answers it if it fails. If the group is suspended, the request runs later,
// on the group that has the name by then.
func (g *Group) Serve(ticket journal.Ticket, request func(*Group) error) {
	if !g.suspended {
		g.machine.refuseIf(ticket, request(g))
		return
	}
	g.postponed = append(g.postponed, func(err error) {
		if err != nil {
			g.Reply(ticket, nil, err)
		} else {
			g.machine.group(g.ID).Serve(ticket, request)
		}
	})
}
