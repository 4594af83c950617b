package partition

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/replica"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/locallog"
	"github.com/tarnlog/tarn/storage/refusal"
)

// openingPatience is how long clients' requests wait for a log to open. They hold up all that follows
// them on their connections, so after it they are refused, and the clients retry.
const openingPatience = 2 * time.Second

// opening is the state of a replica whose log a goroutine is opening. That can take long: the log may
// need recovery, or wait for that of a deleted topic with the same name to be closed and removed.
type opening struct {
	// overdue says that it has taken more than openingPatience.
	overdue bool
	timer   *time.Timer
}

// open opens the log, and calls then once the replica has it, or is offline or suspended.
func (a *classic) open(then func()) {
	a.disk.ceiling = replica.NoCeiling
	p := a.assigned.Partition
	offline := a.assigned.NodeEpoch != 0 && p.Failed.Has(a.env.Node) && !p.Damaged.Has(a.env.Node) && !a.damage.unsound
	state := &opening{}
	state.timer = time.AfterFunc(openingPatience, func() { a.self.Later(func() { a.losePatience(state) }) })
	a.opening = state
	a.lend(func() error {
		if a.slot.Vacated != nil {
			<-a.slot.Vacated
		}
		if offline {
			return nil
		}
		return a.withDisk(a.openLog)
	}, func(err error) {
		state.timer.Stop()
		a.opening = nil
		damage, damaged := errors.AsType[*locallog.DamageError](err)
		switch {
		case offline:
			a.failure = refusal.New(kerr.KafkaStorageError, "the replica is offline until the broker restarts")
		case damaged:
			a.cannotOpen(damage)
		case err != nil:
			a.suspend(err)
		default:
			a.opened()
		}
		then()
		a.signal() // Fetches have left the partition out, and wait to hear of it.
	})
}

// openLog waits on the disk.
func (a *classic) openLog() (err error) {
	a.dir, err = a.env.Dirs.Place(a.name())
	if err != nil {
		return err
	}
	a.log, err = locallog.Open(a.dir, a.name(), a.logConfig(), a.logger)
	return err
}

func (a *classic) opened() {
	a.disk.seenEnd, a.disk.syncedStart = a.log.End(), a.log.Start()
	a.disk.retainAlarm.RingIn(settings.FirstCheck(settings.LogRetentionCheckInterval.Of(a.assigned.Broker)))
	a.disk.expireAlarm.RingIn(settings.FirstCheck(settings.ProducerIDExpirationCheckInterval.Of(a.assigned.Broker)))
	a.recallDamage()
}

func (a *classic) losePatience(state *opening) {
	if a.opening == state {
		state.overdue = true
		a.backlog = slices.DeleteFunc(a.backlog, state.turnsAway)
	}
}

// turnsAway answers a message that should not wait for the log, and reports whether it did.
func (o *opening) turnsAway(message any) bool {
	var refuse bool
	switch m := message.(type) {
	case *msg.Read:
		refuse = m.Reader.SkipsOpening
	case *msg.Append:
		refuse = o.overdue && m.Stream.Origin != nil
	case *msg.Locate, *msg.EndOfEpoch, *msg.Guard, *msg.Producers:
		refuse = o.overdue
	}
	if refuse {
		message.(shell.Request).Fail(msg.ErrOpening)
	}
	return refuse
}
