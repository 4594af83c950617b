// Package quorum replicates a state machine with raft. It is the sole user of hashicorp/raft, and
// knows nothing of what the records mean. docs/how-it-works/quorum.md explains the design.
//
// Invariants:
//   - A node's proposals apply in the order they were made, each at most once, on every node.
//   - A cluster forms only when every voter is empty, or by Refound. Any other empty node neither
//     votes nor leads until it has caught up.
//   - A node never exchanges raft messages with another cluster.
//   - An idle cluster writes nothing.
package quorum

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tarnlog/tarn/cluster/quorum/peer"
)

const (
	// never stands in for raft's timeouts on a node that must not start an election.
	never            = 10 * 365 * 24 * time.Hour
	maxAppendEntries = 256

	firstWaitNotice = 2 * time.Second
	nextWaitNotice  = 10 * time.Second
)

var (
	// ErrNotStored means that a proposal has not been applied, and never will be.
	ErrNotStored = errors.New("the metadata record was not stored")
	// ErrUnknown means that a proposal may have been applied, or may still be.
	ErrUnknown = errors.New("the metadata record may or may not have been stored")

	errClosed = errors.New("the quorum is closed")
)

// Quorum is one node's part in the raft group. Its methods are safe for concurrent use.
type Quorum struct {
	config     Config
	store      *store
	mesh       *peer.Mesh
	raft       *raft.Raft
	transport  *transport
	fsm        *fsm
	membership *membership
	leadership leadership
	followers  followers
	proposals  proposals
	metrics    *metrics

	changed     signal        // links, raft's state or the known leader have changed
	reconfigure chan struct{} // held during a change to raft's configuration
	waitingFor  atomic.Pointer[string]
	ready       chan struct{}
	failed      chan error
	broken      context.Context // ends with the first fatal cause
	setBroken   context.CancelCauseFunc
	failOnce    sync.Once

	closing atomic.Bool
	ctx     context.Context // ends when Close has handed over
	stop    context.CancelFunc
	running sync.WaitGroup
	close   func() error
}

// Open restores the latest snapshot into machine and starts the node. It waits for no other node.
func Open(config Config, machine StateMachine) (*Quorum, error) {
	q := &Quorum{reconfigure: make(chan struct{}, 1), ready: make(chan struct{}), failed: make(chan error, 1)}
	q.ctx, q.stop = context.WithCancel(context.Background())
	q.broken, q.setBroken = context.WithCancelCause(context.Background())
	q.close = sync.OnceValue(q.shutDown)
	if err := q.open(config, machine); err != nil {
		q.stop()
		if q.store != nil {
			q.store.close()
		}
		if config.Listener != nil {
			config.Listener.Close()
		}
		return nil, err
	}
	q.metrics = newMetrics(q)
	q.startElectionTimers()
	q.mesh.Start()
	for _, loop := range []func(){
		q.watchLeader, newKeeper(q).run, q.sendProposals, q.takeSnapshots,
		q.becomeReady, q.restoreVoters, q.scrubOnDemand,
	} {
		q.running.Go(loop)
	}
	return q, nil
}

func (q *Quorum) open(config Config, machine StateMachine) (err error) {
	if q.config, err = config.complete(); err != nil {
		return err
	}
	logger := newRaftLogger(q.config.Log)
	if q.store, err = openStore(q.config.Dir, q.config.SnapshotBytes/2, logger, q.fail); err != nil {
		return err
	}
	q.store.space.closing = q.ctx.Done()
	if q.membership, err = loadMembership(q.config, q.store); err != nil {
		return err
	}
	q.proposals.init(q.config.Node)
	q.fsm = newFSM(q, machine)
	q.store.applied, q.store.replaceable = &q.fsm.appliedIndex, make(chan struct{}, 1)
	q.transport = &transport{q: q, incoming: make(chan raft.RPC)}
	q.mesh = peer.New(peer.Config{
		Node: q.config.Node, Cluster: q.ClusterID(), Listener: q.config.Listener, Door: q.config.Door, Dial: q.config.Dial,
		Handle: q.handle, Changed: q.changed.fire, Gone: q.linkClosed, Log: q.config.Log,
	})
	q.raft, err = raft.NewRaft(&raft.Config{
		ProtocolVersion:    raft.ProtocolVersionMax,
		LocalID:            serverID(q.config.Node),
		HeartbeatTimeout:   never, // See startElectionTimers.
		ElectionTimeout:    never,
		LeaderLeaseTimeout: q.config.ElectionTimeout,
		CommitTimeout:      q.config.ElectionTimeout / 2, // Only a backstop: see announceCommit.
		MaxAppendEntries:   maxAppendEntries,
		BatchApplyCh:       true,
		SnapshotInterval:   never,   // Snapshots go by bytes,
		TrailingLogs:       1 << 62, // and the store trims the log itself.
		NoLegacyTelemetry:  true,
		Logger:             logger,
	}, q.fsm, q.store, q.store, q.store, q.transport)
	if cause := context.Cause(q.broken); err != nil && cause != nil {
		return cause
	} else if err != nil {
		return fmt.Errorf("starting raft in %s: %w", q.config.Dir, err)
	}
	q.raft.RegisterObserver(raft.NewObserver(nil, false, func(*raft.Observation) bool {
		q.changed.fire()
		return false
	}))
	return nil
}

// becomeReady waits for the first session, whose record is a read barrier.
func (q *Quorum) becomeReady() {
	select {
	case <-q.ctx.Done():
		return
	case <-q.proposals.firstSession:
	}
	if err := q.membership.markComplete(); err != nil {
		q.fail(err)
		return
	}
	q.config.Findings.Repaired(q.config.Dir, "copied afresh from the quorum's leader")
	q.startElectionTimers()
	close(q.ready)
}

func (q *Quorum) isReady() bool {
	select {
	case <-q.ready:
		return true
	default:
		return false
	}
}

// WaitReady returns once the node has passed its first read barrier, or with a fatal cause. While
// it waits it logs what for.
func (q *Quorum) WaitReady(ctx context.Context) error {
	for notice := firstWaitNotice; ; notice = nextWaitNotice {
		select {
		case <-q.ready:
			return context.Cause(q.broken)
		case <-q.broken.Done():
			return context.Cause(q.broken)
		case <-q.ctx.Done():
			return errClosed
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", q.awaited(), ctx.Err())
		case <-time.After(notice):
			q.config.Log.Warn().Msg("Waiting for " + q.awaited())
		}
	}
}

func (q *Quorum) awaited() string {
	if leader, known := q.Leader(); known {
		return fmt.Sprintf("the metadata log from node %d (applied up to index %d)", leader, q.Applied())
	}
	if cause := q.waitingFor.Load(); cause != nil {
		return *cause
	}
	return "the controllers to elect a leader"
}

// Failed delivers the first cause that the node cannot go on after. The caller should then Close.
func (q *Quorum) Failed() <-chan error { return q.failed }

func (q *Quorum) fail(cause error) {
	q.failOnce.Do(func() {
		q.setBroken(cause)
		q.failed <- cause
	})
}

// ClusterID returns the cluster's id, in Kafka's form. It may be "" before WaitReady has returned.
func (q *Quorum) ClusterID() string { return q.membership.identity().Cluster }

// Applied returns the index of the last log entry that this node has applied.
func (q *Quorum) Applied() uint64 { return q.fsm.appliedIndex.Load() }

// Close stops the node. A leader hands over first. Pending proposals fail, and the state machine is
// not called after Close returns.
func (q *Quorum) Close() error { return q.close() }

func (q *Quorum) shutDown() error {
	q.closing.Store(true)
	if err := q.handOver(); err != nil {
		q.config.Log.Info().Err(err).Msg("Stopping without handing over the quorum's leadership")
	}
	q.stop()
	stopped := q.raft.Shutdown()
	q.mesh.Close()
	err := stopped.Error()
	q.running.Wait()
	q.followers.announcing.Wait()
	q.proposals.close()
	return errors.Join(err, q.store.close())
}

// pause waits for wake or for the delay. It reports false if the quorum has closed.
func (q *Quorum) pause(wake <-chan struct{}, delay time.Duration) bool {
	select {
	case <-q.ctx.Done():
		return false
	case <-wake:
	case <-time.After(delay):
	}
	return true
}
