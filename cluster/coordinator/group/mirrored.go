package group

import (
	"slices"
	"time"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

// mirroredEpoch is stored as the leader epoch of an offset that a mirror has copied. The source's own epoch would
// mean nothing here, so clients are given none.
const mirroredEpoch = -2

// FollowRequest has a group's offsets at a mirror's source.
type FollowRequest struct {
	Group   string
	Offsets []Offset
}

// Follow commits a group's offsets from a mirror's source, and replies as Commit does. It leaves alone a group that
// has members here, and an offset that the group has committed here and that is ahead of the source's.
func (m *Machine) Follow(now time.Time, ticket journal.Ticket, r FollowRequest) journal.Effects {
	return m.Ask(now, ticket, r.Group, func(g *Group) error {
		commit := CommitRequest{Group: r.Group, Generation: -1}
		commit.Offsets = slices.DeleteFunc(slices.Clone(r.Offsets), func(offset Offset) bool { return !g.follows(offset) })
		if len(commit.Offsets) == 0 || !g.membership.Status().Empty {
			g.Reply(ticket, []error(nil), nil)
			return nil
		}
		for i := range commit.Offsets {
			commit.Offsets[i].LeaderEpoch = mirroredEpoch
		}
		return g.commit(ticket, commit)
	})
}

// follows reports whether an offset from the source should be committed.
func (g *Group) follows(offset Offset) bool {
	if mirrored, _ := g.Config().Mirrored(offset.TopicPartition); !mirrored {
		return false
	}
	stored, found := g.offsets[offset.TopicPartition]
	switch {
	case !found || !stored.belongsTo(offset.TopicID):
		return true
	case stored.LeaderEpoch != mirroredEpoch:
		return offset.Offset > stored.Offset
	}
	// An offset that stands still is committed again now and then, so that it expires no sooner than at the source.
	aging := g.Now().Sub(time.UnixMilli(stored.committedAtMs)) > min(g.Config().OffsetRetention()/2, time.Hour)
	return aging || offset.Offset != stored.Offset || offset.Metadata != stored.Metadata
}

// asCopied returns a position as clients see it. One from a mirror's source goes back to where the copy ended, if
// the promotion was forced before that had caught up, or the group would skip the records that were written since.
func (m *Machine) asCopied(partition TopicPartition, position Position) Position {
	if position.LeaderEpoch != mirroredEpoch || m.config.Mirrored == nil {
		return position
	}
	position.LeaderEpoch = -1
	if _, end := m.config.Mirrored(partition); end >= 0 {
		position.Offset = min(position.Offset, end)
	}
	return position
}
