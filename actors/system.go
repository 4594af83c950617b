// Package actors runs a node's actors and offers typed calls to them.
//
// The System supervises: it starts and stops partition actors, fetchers and coordinators as the
// metadata changes, and publishes a View in which requests find them. Nothing outside this tree
// sees an actor's address.
package actors

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/rs/zerolog"
	"golang.org/x/sync/semaphore"

	"github.com/tarnlog/tarn/actors/controller"
	"github.com/tarnlog/tarn/actors/flusher"
	"github.com/tarnlog/tarn/actors/governor"
	"github.com/tarnlog/tarn/actors/partition"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/group"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/quorum"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/compaction/backup"
	"github.com/tarnlog/tarn/compaction/table"
	"github.com/tarnlog/tarn/quota"
	"github.com/tarnlog/tarn/storage/datadir"
	"github.com/tarnlog/tarn/storage/findings"
	"github.com/tarnlog/tarn/storage/logdirs"
	"github.com/tarnlog/tarn/storage/object"
)

// concurrentDiskWork bounds the logs that are recovered, synced or closed at once.
const concurrentDiskWork = 16

// Config is what a node's actors work with.
type Config struct {
	Settings *settings.Values
	// Endpoints are the advertised listeners, the one for other brokers first.
	Endpoints []metadata.Endpoint
	// Quorum gives the node's own id, the voters and so on; the System adds its callbacks.
	Quorum quorum.Config
	Dirs   *logdirs.Set // Nil unless the node is a broker.
	// MetadataDir holds the raft log. It may be one of Dirs, or nil.
	MetadataDir *datadir.Dir
	Store       object.Store // Nil if diskless storage is off.
	Tables      TablesConfig
	// Findings is told of the damage that the node finds and repairs. It may be nil.
	Findings *findings.Book
	// Dial opens the connections to other nodes. Nil means TCP.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Dev says that the node belongs to `tarn dev`, whose internal topics fit any number of brokers.
	Dev bool

	Log     zerolog.Logger
	Metrics prometheus.Registerer
}

// System is one node's actors. Its methods are safe for concurrent use.
type System struct {
	config     Config
	node       settings.Node
	id         metadata.NodeID
	stage      *shell.Stage
	state      *state.State
	quorum     *quorum.Quorum
	membership *controller.Membership
	controller *shell.Ref
	governor   *governor.Governor
	tracker    *shell.Ref    // Nil unless the node is a broker.
	opened     chan struct{} // Closed once controller is set.
	failed     chan error

	flusher, compactor *shell.Ref      // Nil if diskless storage is off.
	offsetCopies       *backup.Offsets // Nil without a store.
	lake               *table.Lake     // Nil if it is off, or tables are forbidden.
	gate               *flusher.Gate
	env                partition.Env

	view       atomic.Pointer[View]
	supervisor supervisor
	fetchers   fetchers

	// limitedTurn is full while a record is out whose limits this node checked in raft's place.
	limitedTurn chan struct{}

	transactions transactions
	authorizer   authorizer
	guard        *auth.Guard
	interBroker  *auth.Listener

	ctx        context.Context // Ends when the system closes.
	cancel     context.CancelFunc
	background sync.WaitGroup

	barrierBegan atomic.Pointer[time.Time] // Of the last barrier that caughtUpSince passed.
}

// Open starts the node's part in the quorum. It serves nothing until Join has returned. If the node's
// raft log is damaged, it waits for the other voters' quorum for as long as ctx lasts.
func Open(ctx context.Context, config Config) (*System, error) {
	if config.Findings == nil {
		config.Findings = findings.NewBook(nil)
	}
	node := config.Settings.Node()
	s := &System{
		config: config, node: node, id: metadata.NodeID(node.ID),
		stage: shell.NewStage(config.Log, config.Metrics), state: state.New(),
		opened: make(chan struct{}), failed: make(chan error, 1), limitedTurn: make(chan struct{}, 1),
	}
	s.authorizer = newAuthorizer(config)
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.view.Store(&View{Image: s.state.Image(), Settings: config.Settings, catalog: new(group.Catalog)})
	s.membership = controller.NewMembership(metadata.Node{
		ID: s.id, Broker: node.Broker, Controller: node.Controller, Compactor: node.Compactor,
		Rack: node.Rack, Endpoints: config.Endpoints, HasStore: config.Store != nil,
		Format: acceptedFormat(config.Settings),
	})

	config.Quorum.Process = s.membership.Process()
	config.Quorum.Answer = func(from quorum.NodeID, question []byte, reply func([]byte)) {
		s.tellController(controller.Heartbeat{From: metadata.NodeID(from), Payload: question, Reply: reply})
	}
	config.Quorum.Gone = func(id quorum.NodeID) { s.tellController(controller.Disconnected{Node: metadata.NodeID(id)}) }
	config.Quorum.LeaderChanged = func() { s.tellController(controller.LeaderChanged{}) }
	err := s.secure(&config.Quorum)
	if err == nil {
		err = quorum.SetAsideIfDamaged(ctx, config.Quorum)
	}
	if err == nil {
		s.quorum, err = quorum.Open(config.Quorum, s.state)
	}
	if err != nil {
		s.stage.Close()
		return nil, err
	}
	s.registerMetrics()
	s.registerTransactionMetrics()
	s.spawnGovernor()
	s.background.Go(s.watchForFailure)
	return s, nil
}

// tellController drops what comes before the controller exists. It looks for itself when it starts.
func (s *System) tellController(message any) {
	select {
	case <-s.opened:
		s.controller.Send(message)
	default:
	}
}

// spawnResidents starts the actors that live as long as the node.
func (s *System) spawnResidents() {
	s.controller = s.stage.Spawn("controller", controller.ErrStopped, func() shell.Behavior {
		<-s.opened
		return controller.New(controller.Config{
			Quorum: s.quorum, State: s.state, Membership: s.membership, Dial: s.guard.Dial, Log: s.config.Log,
			Settings: func() *settings.Values { return s.View().Settings },
		})
	})
	close(s.opened)

	s.env = partition.Env{
		Node: s.id, State: s.state, Controller: s.controller, Log: s.config.Log,
		Dirs: s.config.Dirs, Fetcher: s.fetcherFrom, Leased: s.membership.Leased, Barrier: s.quorum.Barrier,
		DiskWork: semaphore.NewWeighted(concurrentDiskWork), Files: partition.NewFiles(s.config.Metrics),
		SyncSeconds: promauto.With(s.config.Metrics).NewHistogram(prometheus.HistogramOpts{
			Name: "tarn_log_sync_seconds", Help: "Time taken to fsync a classic log and write its checkpoint.",
		}),
		ISRShrinks: promauto.With(s.config.Metrics).NewCounter(prometheus.CounterOpts{
			Name: "tarn_isr_shrinks_total", Help: "Times that a replica has left the in-sync set of a partition led here.",
		}),
		Salvage: s.salvageFrom, Findings: s.config.Findings,
		Cleaners:   partition.NewCleaners(s.config.Metrics),
		LeaderRate: quota.NewBucket(), FollowerRate: quota.NewBucket(), MoveRate: quota.NewBucket(),
	}
	if s.config.Store != nil {
		s.spawnBucketActors()
	}
	if s.node.Broker {
		s.spawnTracker()
	}
}

// NodeID returns this node's id.
func (s *System) NodeID() metadata.NodeID { return s.id }

// ClusterID returns the cluster's id, once CatchUp has returned.
func (s *System) ClusterID() string { return s.quorum.ClusterID() }

// View returns the cluster as this node sees it now.
func (s *System) View() *View { return s.view.Load() }

// Quorum returns the node's part in raft, for describing it and changing its voters.
func (s *System) Quorum() *quorum.Quorum { return s.quorum }

// State returns the node's copy of the replicated state.
func (s *System) State() *state.State { return s.state }

// Ready reports whether the node is registered, not fenced, and in touch with the quorum's leader.
func (s *System) Ready() bool {
	_, inTouch := s.quorum.Leader()
	return inTouch && s.membership.Active(s.View().Image)
}

// Failed delivers a cause that the node cannot go on after.
func (s *System) Failed() <-chan error { return s.failed }

func (s *System) fail(cause error) {
	select {
	case s.failed <- cause:
	default:
	}
}

func (s *System) watchForFailure() {
	select {
	case err := <-s.quorum.Failed():
		s.fail(err)
	case err := <-s.state.Halted():
		s.fail(err)
	case <-s.ctx.Done():
	}
}
