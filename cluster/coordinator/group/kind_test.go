package group_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

// lease is a kind of group that the product knows nothing of. It has one holder, for one session.
type lease struct {
	group.Membership // Nil: the test calls no method but those below.
	host             *group.Group
	expiresAt        time.Time // Zero once it has no holder.
}

var (
	leaseKey  = group.RecordKey{Type: 1000}
	leaseKind = group.Kind{
		RecordTypes: []int16{leaseKey.Type},
		Check:       func(r journal.Record) (string, group.RecordKey, error) { return string(r.Key[2:]), leaseKey, nil },
		Resume: func(g *group.Group) group.Membership {
			if g.Stored(leaseKey) == nil {
				return nil
			}
			return &lease{host: g, expiresAt: g.After(session)}
		},
		Tombstones: func(g *group.Group) []journal.Record { return []journal.Record{leaseRecord(g, nil)} },
	}
)

func leaseRecord(g *group.Group, value []byte) journal.Record {
	return journal.Record{Key: append([]byte{1000 >> 8, 1000 & 0xff}, g.ID...), Value: value}
}

func (l *lease) TakeChanges() []journal.Record {
	return []journal.Record{leaseRecord(l.host, []byte{1})}
}
func (l *lease) Saved()                 {}
func (l *lease) StopExpecting()         {}
func (l *lease) State() group.State     { return group.Stable }
func (l *lease) Deadlines() []time.Time { return []time.Time{l.expiresAt} }

func (l *lease) Status() group.Status {
	return group.Status{Type: "lease", Empty: l.expiresAt.IsZero()}
}

func (l *lease) Wake() {
	if l.host.Due(l.expiresAt) {
		l.expiresAt = time.Time{}
	}
}

func TestAnotherKindOfGroupNeedsOnlyToBeRegistered(t *testing.T) {
	r := newConsumerRig(t)
	r.kinds = append([]group.Kind{leaseKind}, allKinds...)
	r.restart()
	take := func(now time.Time, ticket journal.Ticket, id string) journal.Effects {
		return r.machine.Ask(now, ticket, id, func(g *group.Group) error {
			if err := g.Create(); err != nil {
				return err
			}
			l := &lease{host: g, expiresAt: g.After(session)}
			g.Become(l)
			g.Save(l, func(err error) { g.Reply(ticket, nil, err) })
			return nil
		})
	}

	r.holdWrites = true
	refused := ask[any](r.rig, take, "g")
	r.finish(journal.NotStored)
	refused.fails(kerr.CoordinatorNotAvailable)
	require.Empty(t, r.machine.List(group.Filter{}), "a group that was never stored is forgotten")

	r.holdWrites = false
	ask[any](r.rig, take, "g").ok()
	r.restart()
	require.Equal(t, []group.Listing{{Group: "g", State: group.Stable, Type: "lease"}}, r.machine.List(group.Filter{}))
	r.modern("a").send().fails(kerr.GroupIDNotFound)
	r.deleteGroup().fails(kerr.NonEmptyGroup)

	r.advance(session)
	r.commitFromOutside(r.at("orders", 5)).ok()
	require.EqualValues(t, 5, r.committed("orders"))
	r.deleteGroup().ok()
	require.Zero(t, r.liveKeys())
}
