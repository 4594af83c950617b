package group

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/refusal"
)

const (
	// maxCommitBytes bounds the records of one commit. Each repeats the group's name, so they can be
	// far larger than the request.
	maxCommitBytes = 32 << 20

	noExpiry = -1
)

// ErrOffsetless refuses to change the offsets of a group whose Status is Offsetless.
var ErrOffsetless = refusal.New(kerr.GroupIDNotFound, "the group is a share group, which has no committed offsets")

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

func (p TopicPartition) compare(other TopicPartition) int {
	return cmp.Or(cmp.Compare(p.Topic, other.Topic), cmp.Compare(p.Partition, other.Partition))
}

// Position is how far a group has read in a partition.
type Position struct {
	Offset      int64
	LeaderEpoch int32
	Metadata    string
}

// Offset is a group's position in one partition of one incarnation of a topic.
type Offset struct {
	TopicPartition
	TopicID [16]byte
	Position
	// Unstable is set by Fetch, in place of the position, while a transaction may change it.
	Unstable bool
}

type storedOffset struct {
	Position
	topicID       [16]byte
	committedAtMs int64
	expiresAtMs   int64 // noExpiry unless the client chose a retention.
}

// CommitRequest stores offsets. A client that is not a member sends a negative generation, and may
// commit only while the group has no members.
type CommitRequest struct {
	Group string
	Identity
	Generation int32
	// RetentionMs, if present, replaces the broker's retention for these offsets.
	RetentionMs *int64
	Offsets     []Offset
	// Transaction, if present, leaves the offsets pending until its marker.
	Transaction *Transaction
	// PredatesEpochs says that the request's version is older than the consumer protocol.
	PredatesEpochs bool
}

// Commit replies, once the offsets are durable, with a []error: one for each offset. A member of a
// group that does not exist gets GROUP_ID_NOT_FOUND.
func (m *Machine) Commit(now time.Time, ticket journal.Ticket, r CommitRequest) journal.Effects {
	return m.Ask(now, ticket, r.Group, func(g *Group) error { return g.commit(ticket, r) })
}

func (g *Group) commit(ticket journal.Ticket, r CommitRequest) error {
	admit := g.admitCommit
	if r.Transaction != nil {
		admit = g.admitInTransaction
	}
	if err := admit(r); err != nil {
		return err
	}
	nowMs, expiresAtMs := g.Now().UnixMilli(), int64(noExpiry)
	if r.RetentionMs != nil {
		expiresAtMs = nowMs + min(max(*r.RetentionMs, 0), math.MaxInt64-nowMs)
	}
	results := make([]error, len(r.Offsets))
	partitions := make([]TopicPartition, 0, len(r.Offsets))
	records := make([]journal.Record, 0, len(r.Offsets))
	totalBytes := 0
	for i, offset := range r.Offsets {
		if len(offset.Metadata) > min(g.Config().MaxMetadataBytes, MaxStringBytes) {
			results[i] = kerr.OffsetMetadataTooLarge
			continue
		}
		stored := storedOffset{offset.Position, offset.TopicID, nowMs, expiresAtMs}
		record := offsetRecord(r.Group, offset.TopicPartition, stored)
		totalBytes += record.SizeBytes()
		if totalBytes > maxCommitBytes {
			return kerr.InvalidCommitOffsetSize
		}
		partitions, records = append(partitions, offset.TopicPartition), append(records, record)
	}

	if len(records) == 0 {
		g.Reply(ticket, results, nil)
		return nil
	}
	if err := g.Create(); err != nil {
		return err
	}
	g.writeOffsets(r.Transaction, partitions, records, func(err error) {
		if err != nil && g.onlyStoresOffsets() {
			g.forgetIfUnused()
		}
		g.Reply(ticket, results, err)
	})
	return nil
}

// admitCommit checks that the sender may commit.
func (g *Group) admitCommit(r CommitRequest) error {
	switch {
	case len(r.Group) > MaxStringBytes:
		return kerr.InvalidGroupID
	case g.dead:
		return kerr.CoordinatorNotAvailable
	case g.membership.Status().Offsetless:
		return ErrOffsetless
	case r.Generation < 0 && g.membership.Status().Empty:
		return nil
	case !g.exists():
		return kerr.GroupIDNotFound
	}
	return g.membership.AdmitCommit(r)
}

// writeOffsets is Write for records that change the given offsets, which count as unsettled meanwhile.
// The transaction may be nil.
func (g *Group) writeOffsets(in *Transaction, partitions []TopicPartition, records []journal.Record, done func(error)) {
	count := func(delta int) {
		for _, partition := range partitions {
			g.unsettled.Add(partition, delta)
			if in != nil {
				g.machine.transactions.inFlight.Add(offsetKey{g.ID, partition}, delta)
			}
		}
	}
	count(+1)
	g.machine.writeLike(in.write(), records, func(err error) {
		count(-1)
		done(err)
	})
}

// FetchRequest asks for a group's offsets: in the partitions named, or in all.
type FetchRequest struct {
	Group         string
	All           bool
	RequireStable bool
	Partitions    []TopicPartition
	Reader        *Reader // For AdmitFetch. Nil unless a member asks.
}

// Reader is the member that asks for a group's offsets.
type Reader struct {
	MemberID string
	Epoch    int32
}

// AdmitFetch checks the reader of a group's offsets, if the request names one, and that the offsets can be given yet.
func (m *Machine) AdmitFetch(r FetchRequest) error {
	if err := m.checkResumable(r); err != nil {
		return err
	}
	if r.Reader == nil {
		return nil
	}
	return m.group(r.Group).membership.AdmitReader(*r.Reader)
}

// Fetch returns durable offsets, in the order asked for or else sorted. A partition that was asked
// for and has none is at offset -1. The offsets of a deleted topic are never shown, even while their
// removal is pending.
func (m *Machine) Fetch(r FetchRequest) []Offset {
	var stored map[TopicPartition]storedOffset
	if g := m.groups[r.Group]; g != nil {
		stored = g.offsets
	}
	if r.All {
		r.Partitions = slices.SortedFunc(maps.Keys(stored), TopicPartition.compare)
	}
	offsets := make([]Offset, 0, len(r.Partitions))
	for _, partition := range r.Partitions {
		id, exists := m.config.TopicID(partition.Topic)
		if exists && r.RequireStable && m.transactions.unstable(offsetKey{r.Group, partition}) {
			offsets = append(offsets, Offset{TopicPartition: partition, TopicID: id, Position: Position{Offset: -1, LeaderEpoch: -1}, Unstable: true})
		} else if offset, found := stored[partition]; found && exists && offset.belongsTo(id) {
			position, _ := m.resumed(partition, offset)
			offsets = append(offsets, Offset{TopicPartition: partition, TopicID: id, Position: position})
		} else if !r.All {
			offsets = append(offsets, Offset{TopicPartition: partition, Position: Position{Offset: -1, LeaderEpoch: -1}})
		}
	}
	return offsets
}

// topicGone reports whether the topic that an offset was committed for has been deleted, whether or
// not another has taken its name.
func (m *Machine) topicGone(topic string, offset storedOffset) bool {
	id, exists := m.config.TopicID(topic)
	return !exists || !offset.belongsTo(id)
}

// belongsTo gives the benefit of the doubt to an offset from a record without a topic id.
func (o storedOffset) belongsTo(topicID [16]byte) bool {
	return o.topicID == topicID || o.topicID == [16]byte{}
}
