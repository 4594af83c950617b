// Package governor has the actor that enforces a broker's quotas.
//
// It owns the budgets, the clients' debts and what is known of the cluster's volumes. Connections
// spend credit that it has paid them in advance and read the outlook that it publishes, so they
// send it a message only when they may have to wait. Without quotas they do neither.
package governor

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/quota"
	"github.com/tarnlog/tarn/storage/logdirs"
)

const payoutInterval = 20 * time.Millisecond

var errStopped = errors.New("the quota governor has stopped")

// Config is what a governor works with.
type Config struct {
	Node metadata.NodeID
	Dirs *logdirs.Set // Nil unless the node is a broker.
	// Propose passes a record to the controller.
	Propose func(*msg.Propose)
	// InTouch reports whether the node is hearing from the quorum.
	InTouch func() bool

	Log     zerolog.Logger
	Metrics prometheus.Registerer
}

// Governor is the way to the actor. Its methods are safe for concurrent use, but for Update.
type Governor struct {
	config    Config
	ref       *shell.Ref
	metrics   metrics
	counts    counts
	situation atomic.Pointer[situation]
	outlook   atomic.Pointer[outlook] // Nil while no broker has a storage limit.
}

// situation is what the governor is told. It never changes.
type situation struct {
	image   *metadata.Image
	values  *settings.Values
	epoch   metadata.NodeEpoch // 0 until this run has registered.
	quotas  settings.Quotas
	rules   *quota.Rules // Nil if there are none.
	counted quota.CountRules
}

// The actor's messages.
type (
	situationChanged struct{}
	claim            struct {
		msg.Reply[quota.Grant]
		quota.Claim
	}
)

// Spawn starts a governor with a node's static settings.
func Spawn(stage *shell.Stage, config Config, values *settings.Values) *Governor {
	g := &Governor{config: config, metrics: newMetrics(config.Metrics)}
	g.situation.Store(g.assess(&situation{image: &metadata.Image{}}, &metadata.Image{}, values, 0))
	g.ref = stage.Spawn("governor", errStopped, func() shell.Behavior { return &actor{Governor: g} })
	return g
}

// Stop ends the actor. The channel closes when it has stopped.
func (g *Governor) Stop() <-chan struct{} { return g.ref.Stop() }

// Update follows every change of the metadata. New settings hold once it returns. It does not block.
func (g *Governor) Update(image *metadata.Image, values *settings.Values, epoch metadata.NodeEpoch) {
	g.situation.Store(g.assess(g.situation.Load(), image, values, epoch))
	g.ref.Send(situationChanged{})
}

func (g *Governor) assess(old *situation, image *metadata.Image, values *settings.Values, epoch metadata.NodeEpoch) *situation {
	s := &situation{image: image, values: values, epoch: epoch, quotas: old.quotas, rules: old.rules, counted: old.counted}
	if values != old.values {
		if s.quotas = values.Quotas(); g.config.Dirs != nil {
			g.config.Dirs.SetLimit(localLimit(g.config.Node, s.quotas.Storage))
		}
	} else if sameSlice(image.ClientQuotas, old.image.ClientQuotas) {
		return s
	}
	s.counted = countRulesOf(image.ClientQuotas)
	rules := s.quotas.Rules
	rules.Entities = map[quota.Entity]quota.Rates{}
	for _, q := range image.ClientQuotas {
		if rates := q.Rates(); rates != (quota.Rates{}) {
			rules.Entities[q.Entity()] = rates
		}
	}
	if s.rules = &rules; rules.Broker == (quota.Rates{}) && len(rules.Listeners)+len(rules.Excluded)+len(rules.Entities) == 0 {
		s.rules = nil
	}
	return s
}

// sameSlice tells whether two images share a list.
func sameSlice[T any](a, b []T) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }

type actor struct {
	*Governor
	self *shell.Self
	now  *situation

	sharer *quota.Sharer
	payout *shell.Alarm

	own     ownVolumes
	watched map[string]*watchedVolume // By the name that flows have for them.
	watch   *shell.Alarm
}

func (a *actor) Start(self *shell.Self) {
	a.self, a.now = self, a.situation.Load()
	a.sharer, a.watched = quota.NewSharer(a.limits), map[string]*watchedVolume{}
	a.own.matched = map[string][2][]metadata.PartitionID{}
	a.payout, a.watch = self.NewAlarm(a.payOut), self.NewAlarm(a.look)
	a.look()
}

func (a *actor) Stop() {
	a.payout.Clear()
	a.watch.Clear()
	a.sharer.Close()
}

func (a *actor) Receive(message any) {
	a.catchUp()
	if m, ok := message.(*claim); ok {
		m.Claim.Answer = func(grant quota.Grant) { m.Reply.Answer(grant, nil) }
		a.sharer.Ask(time.Now(), m.Claim)
		a.payout.RingIn(payoutInterval)
	}
}

func (a *actor) catchUp() {
	before := a.now
	if a.now = a.situation.Load(); a.now == before {
		return
	}
	if a.now.rules != before.rules {
		a.sharer.Reload(quota.Produce, quota.Fetch, quota.RequestTime)
	}
	a.own.stale = a.own.stale || a.now.values != before.values
	a.look()
}

func (a *actor) payOut() {
	a.sharer.Advance(time.Now())
	if a.metrics.flows.Set(float64(a.sharer.Accounts())); a.sharer.Accounts() > 0 {
		a.payout.RingIn(payoutInterval)
	}
}

func (a *actor) limits(flow quota.Flow) []quota.Limit {
	if flow.Resource != quota.Storage {
		return a.now.rules.Limits(flow)
	}
	if v := a.watched[flow.Via]; v != nil && v.level.Factor < 1 {
		rate := v.level.Rate(a.now.quotas.Rules.Broker[quota.Produce], v.trend.PerSecond)
		return []quota.Limit{{Budget: quota.Budget{Resource: quota.Storage, Via: flow.Via}, Rate: rate}}
	}
	return nil
}
