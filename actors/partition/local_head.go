package partition

import (
	"context"
	"slices"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/replica"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/locallog"
	"github.com/tarnlog/tarn/storage/refusal"
)

// classic serves one replica of a classic partition. This file has its life cycle and roles; the
// others have what it does as leader, as follower, and on disk.
type classic struct {
	env    *Env
	slot   *Slot
	self   *shell.Self
	logger zerolog.Logger

	assigned *Assignment
	dir      string
	log      *locallog.Log // Nil if it could not be opened, or has failed.
	failure  error         // Why log is nil.

	leading   *leadership // At most one of these two is set.
	following *followership
	disk      diskState
	move      *move
	cleaning  cleaningState
	damage    damageState
	reporting bool // An update other than an ISR change is with the controller.

	// While the log is lent to a goroutine, lent is open and messages wait in backlog.
	lent    chan struct{}
	backlog []any
	// resuming is the part of the backlog that has yet to be received, once the log is back. It is kept
	// here so that a panic on the way leaves no request unanswered.
	resuming []any
	opening  *opening // Set while that goroutine opens the log.

	alarms []*shell.Alarm
	// leaderAlarm and followerAlarm belong to the roles, and outlive them only to be reused.
	leaderAlarm, followerAlarm *shell.Alarm
}

// chore is a completion or an alarm, on its way through the same gate as messages.
type chore func()

func (a *classic) Start(self *shell.Self) {
	a.self, a.assigned = self, a.slot.Assignment.Load()
	a.logger = a.env.Log.With().Stringer("partition", a.name()).Logger()
	a.leaderAlarm, a.followerAlarm = a.newAlarm(a.checkLeadership), a.newAlarm(a.follow)
	a.cleaning.alarm = a.newAlarm(a.considerCleaning)
	a.damage.alarm = a.newAlarm(a.retryRepair)
	a.disk.syncAlarm, a.disk.retainAlarm = a.newAlarm(a.sync), a.newAlarm(a.retain)
	a.disk.expireAlarm, a.disk.reopenAlarm = a.newAlarm(a.expireProducers), a.newAlarm(a.reopen)
	a.open(a.assign)
}

func (a *classic) Stop() {
	a.cleaning.abandon()
	a.cleaning.running.Wait()
	if a.lent != nil {
		<-a.lent
	}
	for _, message := range slices.Concat(a.resuming, a.backlog) {
		if request, ok := message.(shell.Request); ok {
			request.Fail(ErrNotLeader)
		}
	}
	for _, alarm := range a.alarms {
		alarm.Clear()
	}
	a.resign(ErrNotLeader)
	a.close()
}

func (a *classic) Receive(message any) {
	if a.lent != nil {
		a.putOff(message)
		return
	}
	switch m := message.(type) {
	case *msg.Append:
		a.append(m)
	case *msg.Read:
		m.Answer(a.read(m))
	case *msg.Deliver:
		m.Answer(a.take(m), nil)
	case chore:
		m()
	case msg.Assign:
		a.assign()
		a.hastenRepair()
	case *msg.Locate:
		m.Answer(a.locate(m))
	case *msg.EndOfEpoch:
		m.Answer(a.endOfEpoch(m))
	case *msg.Guard:
		m.Answer(a.guard(m))
	case *msg.Producers:
		m.Answer(a.producers())
	case *msg.Trim:
		a.trim(m)
	case *msg.AwaitCommit:
		a.awaitCommit(m)
	case *msg.Inspect:
		m.Answer(a.inspect())
	case *msg.MoveReplica:
		m.Answer(struct{}{}, a.startMove(m.Dir))
	case msg.DirFailed:
		a.dirFailed(m)
	case msg.DirsShort:
		a.dirsShort(m)
	case *msg.Outline:
		m.Answer(a.outline(m))
	case msg.YieldHold:
		a.retain()
	case *msg.Examine:
		m.Answer(a.lendToScrub(m))
	case msg.Suspect:
		a.suspect(m.Examination)
	}
}

// assign takes the role that the metadata gives this replica.
func (a *classic) assign() {
	before := a.assigned
	a.assigned = a.slot.Assignment.Load()
	p := a.assigned.Partition
	if p.LeaderEpoch != before.Partition.LeaderEpoch || a.assigned.NodeEpoch != before.NodeEpoch {
		a.resign(ErrNotLeader)
	}
	if p.Leader == a.env.Node {
		a.env.ISRShrinks.Add(float64(len(before.Partition.ISR.Without(p.ISR...))))
	}
	if a.log != nil {
		a.log.Configure(a.logConfig())
		a.considerSync(time.Now())
	}
	a.scheduleCleaning()
	switch {
	case a.assigned.NodeEpoch == 0:
	case a.log == nil || p.Leader == metadata.NoNode:
		a.report()
	case p.Failed.Has(a.env.Node) && !a.damage.copying:
	case p.Leader == a.env.Node:
		a.noteCopied(0) // After an unclean election, there is nobody to copy from.
		a.lead()
	case a.damage.unsound && !p.ISR.Has(a.env.Node): // Following would get it back into the ISR.
		a.resign(ErrNotLeader)
	case a.following == nil:
		a.following = &followership{fetcher: a.env.Fetcher(p.Leader), copiedTo: p.CopiedTo}
		a.follow()
	}
	a.reportDamage()
	a.releaseAside()
	a.signal()
}

// resign ends whichever role the replica has, and fails what waited on it.
func (a *classic) resign(cause error) {
	if a.leading != nil {
		a.leading.failAll(cause)
	}
	if a.following != nil {
		a.following.pause()
	}
	a.leading, a.following = nil, nil
	a.signal()
}

func (a *classic) signal() {
	a.slot.Committed.Signal()
	a.slot.Appended.Signal()
}

// report tells the controller that the replica has failed, or what an election is waiting to hear.
func (a *classic) report() {
	p, update := a.assigned.Partition, metadata.ReplicaUpdate{}
	switch {
	case a.reporting || a.disk.suspended || a.assigned.NodeEpoch == 0 || p.Failed.Has(a.env.Node):
		return
	case a.log == nil:
		update.Failed = true
	case p.AwaitsReport(a.env.Node) && a.env.State.Image().IsLive(a.env.Node):
		update.Report = &metadata.ReportLog{LeaderEpoch: p.LeaderEpoch, LastEpoch: a.log.LastEpoch(), End: a.log.End()}
	default:
		return
	}
	a.reporting = true
	a.update(update, func() {
		a.reporting = false
		a.report()
	})
}

// rejectionPause keeps a replica whose updates are rejected from repeating them in a tight loop.
const rejectionPause = 50 * time.Millisecond

// update sends the controller an update. By the time answered runs, its result has been assigned.
func (a *classic) update(update metadata.ReplicaUpdate, answered func()) {
	update.Partition = a.slot.ID
	request := &msg.UpdateReplica{Update: update}
	request.To = func(_ struct{}, err error) {
		if err == nil {
			a.later(answered)
		} else {
			time.AfterFunc(rejectionPause, func() { a.later(answered) })
		}
	}
	a.env.Controller.Send(request)
}

// leader returns the leadership, if this replica has it at the epoch that the sender knows.
func (a *classic) leader(epoch batch.LeaderEpoch) (*leadership, error) {
	if a.log == nil {
		return nil, a.failure
	}
	if err := checkEpoch(epoch, a.assigned.Partition.LeaderEpoch); err != nil {
		return nil, err
	}
	if a.leading == nil {
		return nil, ErrNotLeader
	}
	return a.leading, nil
}

func (a *classic) endOfEpoch(m *msg.EndOfEpoch) (replica.EpochEnd, error) {
	if _, err := a.leader(m.LeaderEpoch); err != nil {
		return replica.EpochEnd{Epoch: -1, End: -1}, err
	}
	epoch, end := a.log.EndOfEpoch(m.Epoch)
	return replica.EpochEnd{Epoch: epoch, End: end}, nil
}

// lend gives the log to a goroutine for work that must fsync, and calls then with the outcome.
func (a *classic) lend(work func() error, then func(error)) {
	lent := make(chan struct{})
	a.lent = lent
	a.self.Go(func(context.Context) func() {
		defer close(lent)
		err := work()
		return func() {
			a.resuming = a.backlog
			a.lent, a.backlog = nil, nil
			then(err)
			for len(a.resuming) > 0 {
				a.Receive(a.resuming[0])
				a.resuming = a.resuming[1:]
			}
			a.resuming = nil
		}
	})
}

// putOff keeps a message until the log is back. What belongs to a fetch is turned away instead, because
// the fetch has other partitions to get on with.
func (a *classic) putOff(message any) {
	if a.opening != nil && a.opening.turnsAway(message) {
		return
	}
	switch m := message.(type) {
	case *msg.Deliver:
		m.Answer(nil, nil)
		a.backlog = append(a.backlog, chore(func() { a.followAgain(m.For) }))
		return
	case *msg.Read:
		if a.opening == nil {
			m.Fail(refusal.New(kerr.NotLeaderForPartition, "the replica is rearranging its files"))
			return
		}
	}
	a.backlog = append(a.backlog, message)
}

func (a *classic) later(run func()) { a.self.Later(func() { a.Receive(chore(run)) }) }

func (a *classic) newAlarm(ring func()) *shell.Alarm {
	alarm := a.self.NewAlarm(func() { a.Receive(chore(ring)) })
	a.alarms = append(a.alarms, alarm)
	return alarm
}

func (a *classic) name() locallog.Name {
	return locallog.Name{Topic: a.slot.Topic, TopicID: a.slot.ID.Topic, Partition: a.slot.ID.Index}
}
