// Package actors starts and stops a node's actors, and hands out the ways to them.
//
// Each job that is done with them has a package below this one.
package actors

import (
	"context"
	"net"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/actors/admin"
	"github.com/tarnlog/tarn/actors/controller"
	"github.com/tarnlog/tarn/actors/disks"
	"github.com/tarnlog/tarn/actors/governor"
	"github.com/tarnlog/tarn/actors/groups"
	"github.com/tarnlog/tarn/actors/local"
	"github.com/tarnlog/tarn/actors/mirror"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/registrar"
	"github.com/tarnlog/tarn/actors/shares"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/actors/tracker"
	"github.com/tarnlog/tarn/actors/transactions"
	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/auth/authorizer"
	"github.com/tarnlog/tarn/cluster/quorum"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/datadir"
	"github.com/tarnlog/tarn/storage/findings"
	"github.com/tarnlog/tarn/storage/logdirs"
	"github.com/tarnlog/tarn/storage/object"
)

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
	// RegistryURL says where a client that knows the node by a host's name finds its schema registry. It may be nil.
	RegistryURL func(host string) string
	// Findings is told of the damage that the node finds and repairs. It may be nil.
	Findings *findings.Book
	// Dial opens the connections to other nodes, and to mirrors' sources. Nil means TCP.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Dev says that the node belongs to `tarn dev`, whose internal topics fit any number of brokers.
	Dev bool

	Log zerolog.Logger
	// LogLevel is the one that Log follows. If it is nil, Open makes one.
	LogLevel *admin.LogLevel
	Metrics  prometheus.Registerer
}

// System is one node's actors. Its methods, and those of its fields, are safe for concurrent use.
type System struct {
	*local.Node
	Authorizer *authorizer.Authorizer
	Governor   *governor.Governor
	Disks      *disks.Disks

	// These are set by Join.
	Topics       *admin.Topics
	Configs      *admin.Configs
	Tables       *admin.Tables
	Registrar    *registrar.Registrar
	Groups       *groups.Groups
	Shares       *shares.Shares
	Transactions *transactions.Transactions
	Lag          tracker.Source  // On a broker.
	Mirrors      *mirror.Mirrors // Likewise.

	config   Config
	stage    *shell.Stage
	failed   chan error
	bucket   bucketWork
	fetchers fetchers
	// chores stop before the partitions and coordinators, which they call.
	chores []*shell.Ref
	// residents stop after those, which call them, and in the reverse of the order in which they started.
	residents []*shell.Ref
}

// Open starts the node's part in the quorum. It serves nothing until Join has returned. If the node's
// raft log is damaged, it waits for the other voters' quorum for as long as ctx lasts.
func Open(ctx context.Context, config Config) (*System, error) {
	if config.Findings == nil {
		config.Findings = findings.NewBook(nil)
	}
	if config.LogLevel == nil {
		config.LogLevel, config.Log = admin.NewLogLevel(config.Log, config.Log.GetLevel())
	}
	security, err := config.Settings.Security()
	if err != nil {
		return nil, err
	}
	security.Dial = config.Dial
	guard, err := auth.NewGuard(security, config.Log)
	if err != nil {
		return nil, err
	}
	s := &System{Node: newNode(config), config: config, failed: make(chan error, 1)}
	s.Authorizer = authorizer.New(config.Settings, guard, s.State.Image, config.Log, config.Metrics)
	s.Courier.Dial = s.Authorizer.InterBroker.DialBroker
	s.Disks = disks.New(s.Node, config.Dirs, config.Findings, s.fail)
	if err := s.openQuorum(ctx, config.Quorum); err != nil {
		return nil, err
	}

	s.stage = shell.NewStage(config.Log, config.Metrics)
	s.Supervisor.RegisterMetrics(config.Metrics)
	s.Governor = governor.Spawn(s.stage, governor.Config{
		Node: s.ID, Dirs: config.Dirs, Log: config.Log, Metrics: config.Metrics, InTouch: s.InTouch,
		Propose: func(m *msg.Propose) { s.Controller.Send(m) },
	}, config.Settings)
	s.run("watchdog", s.watchForFailure)
	if guard.UsesProviders() {
		s.run("oauth", guard.FollowProviders)
	}
	return s, nil
}

func newNode(config Config) *local.Node {
	self, replicated := config.Settings.Node(), state.New()
	id := metadata.NodeID(self.ID)
	return &local.Node{
		ID: id, Log: config.Log, Dev: config.Dev, InterBrokerListener: self.InterBrokerListener,
		State: replicated, Supervisor: supervisor.New(config.Settings, replicated),
		Membership: controller.NewMembership(metadata.Node{
			ID: id, Broker: self.Broker, Controller: self.Controller, Compactor: self.Compactor,
			Rack: self.Rack, Endpoints: config.Endpoints, HasStore: config.Store != nil,
			Format: admin.AcceptedFormat(config.Settings),
		}),
	}
}

func (s *System) openQuorum(ctx context.Context, config quorum.Config) (err error) {
	config.Process, config.Door = s.Membership.Process(), s.Authorizer.Door()
	if guard := s.Authorizer.Guard; config.Dial == nil {
		config.Dial = guard.Listener(guard.Controller).DialLink
	}
	s.Controller.Listen(&config)
	if err := quorum.SetAsideIfDamaged(ctx, config); err != nil {
		return err
	}
	s.Quorum, err = quorum.Open(config, s.State)
	return err
}

// RegistryURL returns where a client that knows the node by a host's name finds its schema registry, or "".
func (s *System) RegistryURL(host string) string {
	if s.config.RegistryURL == nil {
		return ""
	}
	return s.config.RegistryURL(host)
}

// run starts a chore.
func (s *System) run(kind string, work func(context.Context)) {
	s.chores = append(s.chores, s.stage.Run(kind, work))
}

// Failed delivers a cause that the node cannot go on after.
func (s *System) Failed() <-chan error { return s.failed }

func (s *System) fail(cause error) {
	select {
	case s.failed <- cause:
	default:
	}
}

func (s *System) watchForFailure(ctx context.Context) {
	select {
	case err := <-s.Quorum.Failed():
		s.fail(err)
	case err := <-s.State.Halted():
		s.fail(err)
	case <-ctx.Done():
	}
}
