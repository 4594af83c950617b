// Package shell runs behaviours as supervised protoactor actors.
//
// It adds what the library leaves out: a request is always answered, whether its actor panics,
// stops or is already gone; a panic is logged with its stack and the actor restarted, however
// often; and completions meant for an earlier incarnation are dropped.
package shell

import (
	"log/slog"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/rs/zerolog"
)

// restartPause keeps an actor that panics on every start from spinning.
const restartPause = 100 * time.Millisecond

// Behavior is one incarnation of an actor. Its methods never run concurrently.
type Behavior interface {
	// Start rebuilds the actor's state. It may wait on a local disk; messages queue meanwhile.
	Start(self *Self)
	// Receive handles one message. It never waits on the network or on fsync.
	Receive(message any)
	// Stop ends the incarnation, also after a panic, and must answer every request still held.
	// It may wait on a local disk.
	Stop()
}

// Request is a message whose sender waits for an answer.
type Request interface {
	// Fail answers with err, unless the request has been answered already.
	Fail(err error)
}

// Stage is one node's actor system.
type Stage struct {
	system   *actor.ActorSystem
	log      zerolog.Logger
	restarts *prometheus.CounterVec
	queued   *prometheus.GaugeVec
	kinds    sync.Map // Of *reports, by kind.
}

// reports is where the actors of one kind say how they are. They share it, as there may be 100,000.
type reports struct {
	queued   prometheus.Gauge
	restarts prometheus.Counter
	log      zerolog.Logger
}

// spareSystems holds the library's systems that closed stages have left empty. Making one takes 33,000 maps,
// which is a third of the cost of starting a node in a process that starts many.
var spareSystems = sync.Pool{New: func() any {
	// The library reports panics and dead letters with their payloads. We report our own.
	quiet := func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }
	return actor.NewActorSystem(actor.WithLoggerFactory(quiet))
}}

// NewStage returns an empty actor system.
func NewStage(log zerolog.Logger, metrics prometheus.Registerer) *Stage {
	factory := promauto.With(metrics)
	return &Stage{
		system: spareSystems.Get().(*actor.ActorSystem),
		log:    log,
		restarts: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "tarn_actor_restarts_total", Help: "Actors restarted after a panic.",
		}, []string{"actor"}),
		queued: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "tarn_actor_queued_messages", Help: "Messages waiting in mailboxes.",
		}, []string{"actor"}),
	}
}

// Spawn starts an actor. kind labels its metrics; incarnate is called again after each panic.
// A request that the actor cannot answer, because it stopped or panicked, fails with lost.
func (s *Stage) Spawn(kind string, lost error, incarnate func() Behavior) *Ref {
	ref := &Ref{
		root:    s.system.Root,
		lost:    lost,
		reports: s.reportsOf(kind),
		spawned: make(chan struct{}),
		done:    make(chan struct{}),
	}
	ref.pid = s.system.Root.Spawn(actor.PropsFromProducer(
		func() actor.Actor { return &incarnation{ref: ref, incarnate: incarnate} },
		actor.WithGuardian(alwaysRestart{}),
		actor.WithMailbox(func() actor.Mailbox { return &mailbox{} }),
	))
	close(ref.spawned)
	return ref
}

func (s *Stage) reportsOf(kind string) *reports {
	known, found := s.kinds.Load(kind)
	if !found {
		known, _ = s.kinds.LoadOrStore(kind, &reports{
			queued: s.queued.WithLabelValues(kind), restarts: s.restarts.WithLabelValues(kind),
			log: s.log.With().Str("actor", kind).Logger(),
		})
	}
	return known.(*reports)
}

// Close releases the actor system. Its actors must have been stopped.
func (s *Stage) Close() { spareSystems.Put(s.system) }

type alwaysRestart struct{}

func (alwaysRestart) HandleFailure(_ *actor.ActorSystem, supervisor actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, _, _ any) {
	time.AfterFunc(restartPause, func() { supervisor.RestartChildren(child) })
}
