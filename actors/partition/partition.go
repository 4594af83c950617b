// Package partition has the actor that serves one partition on one broker.
//
// A partition is a head, which takes the writes, and a body, which is what the bucket holds of it. Its mode
// says which head it has: a classic partition's is a replica's log on disk, and a diskless one's is the WAL.
// A change of mode replaces the actor. It takes the messages of msg/partition.go in either mode, so its senders need not know which.
package partition

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/semaphore"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/quota"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/findings"
	"github.com/tarnlog/tarn/storage/logdirs"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

// unsettledPeriod is how long after a change of leader or owner a new producer's first batch may
// still be on its way from the old one. Meanwhile an unknown producer must start at sequence 0.
const unsettledPeriod = 5 * time.Second

// ErrNotLeader sends a client back to the metadata.
var ErrNotLeader = refusal.New(kerr.NotLeaderForPartition, "this broker does not lead the partition")

// Env is what the partition actors of one broker share.
type Env struct {
	Node       metadata.NodeID
	State      *state.State
	Controller msg.Receiver
	Log        zerolog.Logger

	Dirs    *logdirs.Set
	Fetcher func(leader metadata.NodeID) msg.Receiver
	// Salvage asks another broker for its intact batches of a partition, from an offset on.
	Salvage  func(context.Context, metadata.NodeID, metadata.PartitionID, batch.Offset) ([]byte, error)
	Findings *findings.Book
	// Leased reports whether the controller has lately confirmed that this broker is not fenced.
	Leased func() bool
	Files  Files
	// DiskWork bounds the recoveries and background syncs that run at once.
	DiskWork    *semaphore.Weighted
	SyncSeconds prometheus.Observer
	ISRShrinks  prometheus.Counter
	Cleaners    *Cleaners
	// The throttles of replicas that are catching up, and of moves between log directories.
	LeaderRate, FollowerRate, MoveRate *quota.Bucket

	Flusher msg.Receiver   // Nil if diskless storage is off.
	Reader  *bucket.Reader // Likewise.
	Barrier func(context.Context) error
	// CutOff reports that the broker has long been out of touch, so its index may be far behind.
	CutOff func() bool
}

// Slot is what the supervisor and the readers of a partition share with its actor. It outlives
// the actor's incarnations.
type Slot struct {
	ID    metadata.PartitionID
	Topic string
	// Assignment is replaced before each msg.Assign.
	Assignment atomic.Pointer[Assignment]
	// Committed wakes consumers, and Appended followers.
	Committed, Appended msg.Beacon
	// Vacated, unless nil, closes when an earlier actor has let go of the same files, and all its writes are answered.
	Vacated <-chan struct{}
	// Flushing counts the writes that the flusher has yet to answer. They can outlast the actor.
	Flushing sync.WaitGroup
	// Removed is set before the actor is stopped if its files are to be deleted.
	Removed atomic.Bool

	// tailedMs is when a read of a diskless partition last reached its end.
	tailedMs atomic.Int64
}

// tailMemory is how long a consumer without a fetch session may take to come back for more.
const tailMemory = 2 * time.Second

// IsTailed reports whether a consumer is likely to ask at once for a diskless partition's next records.
func (s *Slot) IsTailed(now time.Time) bool {
	tailedMs := s.tailedMs.Load()
	return tailedMs != 0 && (now.UnixMilli()-tailedMs < tailMemory.Milliseconds() || s.Committed.IsWatched())
}

// Assignment is a partition's part of the metadata and the settings.
type Assignment struct {
	Partition *metadata.Partition
	Topic     *settings.Topic
	Broker    *settings.Values
	// NodeEpoch is 0 until this run of the broker has registered. Until then it takes no role.
	NodeEpoch metadata.NodeEpoch
	// OwnersChanged is the raft index at which a broker last came or went, if since the topic began.
	OwnersChanged uint64
	// Partitions is how many the topic has. When it gains more, they are spread over the owners anew.
	Partitions int
	// Origin is the topic's, and may be nil.
	Origin *metadata.Origin
}

// common is what the parts of an actor all work with.
type common struct {
	env      *Env
	slot     *Slot
	self     *shell.Self
	assigned *Assignment // As of the last msg.Assign that the head has taken.
}

// head is the part of a partition that takes its writes.
type head interface {
	start()
	// receive takes a message, or reports false to leave it to the body.
	receive(message any) (taken bool)
	// stop answers every request that the head still holds.
	stop()
}

type actor struct {
	common
	head head
	body body
}

// New returns an incarnation of a partition's actor.
func New(env *Env, slot *Slot) shell.Behavior { return &actor{common: common{env: env, slot: slot}} }

func (a *actor) Start(self *shell.Self) {
	a.self, a.assigned = self, a.slot.Assignment.Load()
	a.body = body{&a.common}
	switch a.assigned.Partition.Mode() {
	case metadata.Classic:
		a.head = newLocalHead(&a.common, a.Receive)
	case metadata.Diskless:
		a.head = &walHead{common: &a.common, body: a.body}
	}
	a.head.start()
}

func (a *actor) Receive(message any) {
	if !a.head.receive(message) {
		a.body.receive(message)
	}
}

func (a *actor) Stop() { a.head.stop() }

// checkEpoch compares the leader epoch that a sender knows with the current one.
func checkEpoch(sent, current batch.LeaderEpoch) error {
	switch {
	case sent == msg.AnyEpoch || sent == current:
		return nil
	case sent < current:
		return refusal.New(kerr.FencedLeaderEpoch, "leader epoch %d is older than the current %d", sent, current)
	}
	return refusal.New(kerr.UnknownLeaderEpoch, "leader epoch %d is newer than this broker's %d", sent, current)
}

func outOfRange(offset, start, end batch.Offset) error {
	return refusal.New(kerr.OffsetOutOfRange, "offset %d is not between the start, %d, and the end, %d", offset, start, end)
}

func checkTrimmable(m *msg.Trim, topic *settings.Topic) error {
	if topic.Compact && !topic.Delete && !m.Copied {
		return refusal.New(kerr.PolicyViolation, "records cannot be deleted while cleanup.policy is compact alone")
	}
	return nil
}

func guarded(m *msg.Guard, table *producer.Table, highWatermark batch.Offset) msg.Guarded {
	open := table.IsOpen(m.ProducerID, m.ProducerEpoch)
	return msg.Guarded{Guard: highWatermark, MarkedEnd: table.MarkedEnd(m.ProducerID), Open: open}
}
