package partition

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/replica"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/pause"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

// localHead is a classic partition's head: one replica of its log, which leads or follows as the metadata says.
// It opens the log, takes the roles and passes each message to the part whose job it is.
type localHead struct {
	localReplica
	leading   *leadership // At most one of these two is set.
	following *followership
	syncer    syncer
	retainer  retainer
	cleaner   logCleaner
	mover     mover
	repairer  repairer
	gaps      gapChecker
	resumer   resumer
	held      heldAppends

	opening      *opening // Set while a goroutine opens the log.
	suspended    bool     // The log is closed until a shortage has passed.
	reporting    bool     // The controller has yet to answer report.
	lastComplain time.Time

	// leaderAlarm and followerAlarm belong to the roles, and outlive them only to be reused.
	leaderAlarm, followerAlarm, reopenAlarm *shell.Alarm
}

// part is what a role, or a job such as repair, has besides its own state. It reaches the others through head.
type part struct {
	*localReplica
	head *localHead
}

// newLocalHead takes the actor's Receive, to which it returns the messages that it has put off.
func newLocalHead(c *common, receive func(message any)) *localHead {
	h := &localHead{localReplica: localReplica{lender: lender{common: c, deliver: receive}}}
	h.logger = h.env.Log.With().Stringer("partition", h.name()).Logger()
	h.leaderAlarm = h.newAlarm(h.checkLeadership)
	h.followerAlarm = h.newAlarm(h.follow)
	h.reopenAlarm = h.newAlarm(h.reopen)
	p := h.part()
	h.syncer = syncer{part: p, alarm: h.newAlarm(h.syncer.sync)}
	h.retainer = retainer{part: p, alarm: h.newAlarm(h.retainer.check)}
	h.retainer.producersAlarm = h.newAlarm(h.retainer.expireProducers)
	h.cleaner = logCleaner{part: p, alarm: h.newAlarm(h.cleaner.consider)}
	h.mover = mover{part: p}
	h.repairer = repairer{
		part: p, alarm: h.newAlarm(h.repairer.retry),
		backoff: pause.Backoff{Shortest: shortestRepairPause, Longest: longestRepairPause},
	}
	h.gaps = gapChecker{common: c}
	h.resumer = resumer{part: p, backoff: pause.Backoff{Shortest: shortestResumePause, Longest: longestResumePause}}
	h.held = heldAppends{part: p, alarm: h.newAlarm(h.held.refuse)}
	return h
}

func (h *localHead) part() part { return part{&h.localReplica, h} }

func (h *localHead) start() { h.open(h.assign) }

func (h *localHead) stop() {
	h.cleaner.abandon()
	h.cleaner.running.Wait()
	h.reclaim()
	h.gaps.stop()
	h.resign(ErrNotLeader)
	h.close()
}

func (h *localHead) receive(message any) bool {
	if h.lent != nil {
		h.putOff(message)
		return true
	}
	switch m := message.(type) {
	case *msg.Append:
		h.append(m)
	case *msg.Read:
		m.Answer(h.read(m))
	case *msg.Deliver:
		m.Answer(h.following.take(m), nil)
	case chore:
		m()
	case msg.Assign:
		h.assign()
		h.repairer.hasten()
	case *msg.Locate:
		h.locate(m)
	case *msg.EndOfEpoch:
		m.Answer(h.endOfEpoch(m))
	case *msg.Guard:
		m.Answer(h.guard(m))
	case *msg.Producers:
		m.Answer(h.producers())
	case *msg.Trim:
		h.trim(m)
	case *msg.AwaitCommit:
		h.awaitCommit(m)
	case *msg.Inspect:
		m.Answer(h.inspect())
	case *msg.MoveReplica:
		m.Answer(struct{}{}, h.mover.start(m.Dir))
	case msg.DirFailed:
		if h.log != nil && m.Dir == h.dir {
			h.fail(m.Cause)
		}
	case msg.DirsShort:
		if slices.Contains(m.Dirs, h.dir) {
			h.retainer.check()
		}
	case msg.DirsCrowded:
		h.dirsCrowded(m.Dirs)
	case msg.BodyMoved:
		h.bodyMoved()
	case *msg.Unsent:
		m.Answer(h.unsent(m))
	case *msg.Surrender:
		m.Answer(h.surrender(m))
	case *msg.Outline:
		m.Answer(h.outline(m))
	case msg.YieldHold:
		h.retainer.check()
	case *msg.Examine:
		m.Answer(h.repairer.lendToScrub(m))
	case msg.Suspect:
		h.repairer.suspect(m.Examination)
	}
	return true
}

// putOff keeps a message until the log is back. What belongs to a fetch is turned away instead, because
// the fetch has other partitions to get on with.
func (h *localHead) putOff(message any) {
	if h.opening != nil && h.opening.turnsAway(message) {
		return
	}
	switch m := message.(type) {
	case *msg.Deliver:
		m.Answer(nil, nil)
		h.backlog = append(h.backlog, chore(func() { h.followAgain(m.For) }))
		return
	case *msg.Read:
		if h.opening == nil {
			m.Fail(refusal.New(kerr.NotLeaderForPartition, "the replica is rearranging its files"))
			return
		}
	}
	h.backlog = append(h.backlog, message)
}

// assign takes the role that the metadata gives this replica.
func (h *localHead) assign() {
	before := h.assigned
	h.assigned = h.slot.Assignment.Load()
	p := h.assigned.Partition
	if p.LeaderEpoch != before.Partition.LeaderEpoch || h.assigned.NodeEpoch != before.NodeEpoch {
		h.resign(ErrNotLeader)
	}
	if p.Leader == h.env.Node {
		h.env.ISRShrinks.Add(float64(len(before.Partition.ISR.Without(p.ISR...))))
	}
	if p.Copy != before.Partition.Copy {
		h.cleaner.abandon()
	}
	h.lookAtBody()
	if h.log != nil {
		h.log.Configure(h.logConfig())
		h.syncer.consider(time.Now())
	}
	h.cleaner.schedule()
	switch {
	case h.assigned.NodeEpoch == 0:
	case h.log == nil || p.Leader == metadata.NoNode:
		h.report()
	case p.Failed.Has(h.env.Node) && !h.repairer.copying:
	case p.Leader == h.env.Node:
		h.repairer.noteCopied(0) // After an unclean election, there is nobody to copy from.
		h.lead()
	case h.repairer.unsound && !p.ISR.Has(h.env.Node): // Following would get it back into the ISR.
		h.resign(ErrNotLeader)
	case h.following == nil:
		h.following = &followership{
			part: h.part(), fetcher: h.env.Fetcher(p.Leader), copiedTo: p.CopiedTo,
			backoff: pause.Backoff{Shortest: shortestPause, Longest: longestPause},
		}
		h.follow()
	}
	h.held.release()
	h.repairer.report()
	h.repairer.releaseAside()
	h.signal()
}

// resign ends whichever role the replica has, and fails what waited on it.
func (h *localHead) resign(cause error) {
	if h.leading != nil {
		h.leading.failAll(cause)
	}
	if h.following != nil {
		h.following.pause()
	}
	h.leading, h.following = nil, nil
	h.resumer.abandon(cause)
	h.held.refuse()
	h.signal()
}

// rewind lends the log to work that cuts or empties it, and then calls done with nil, or with the damage that the
// work met before it changed anything. After any other error the replica is suspended or offline.
func (h *localHead) rewind(cut func() error, done func(error)) {
	h.mover.restart()
	h.cleaner.abandon()
	h.lend(func() error { return inTurn(h.env.Files.urgentWork, cut) }, func(err error) {
		switch {
		case h.repairer.suspectDamage(err):
			done(err)
		case err != nil:
			h.suspend(err)
		default:
			h.syncer.allSynced()
			h.syncer.consider(time.Now())
			done(nil)
		}
	})
}

// report tells the controller that the replica has failed, or what an election is waiting to hear.
func (h *localHead) report() {
	p, update := h.assigned.Partition, metadata.ReplicaUpdate{}
	switch {
	case h.reporting || h.suspended || h.assigned.NodeEpoch == 0 || p.Failed.Has(h.env.Node):
		return
	case h.log == nil:
		update.Failed = true
	case p.AwaitsReport(h.env.Node) && h.env.State.Image().IsLive(h.env.Node):
		update.Report = &metadata.ReportLog{LeaderEpoch: p.LeaderEpoch, LastEpoch: h.log.LastEpoch(), End: h.log.End()}
	default:
		return
	}
	h.updateWhile(&h.reporting, update, h.report)
}

// leader returns the leadership, if this replica has it at the epoch that the sender knows.
func (h *localHead) leader(epoch batch.LeaderEpoch) (*leadership, error) {
	if h.log == nil {
		return nil, h.failure
	}
	if err := checkEpoch(epoch, h.assigned.Partition.LeaderEpoch); err != nil {
		return nil, err
	}
	if h.leading == nil || h.body.outdated {
		return nil, ErrNotLeader
	}
	return h.leading, nil
}

func (h *localHead) endOfEpoch(m *msg.EndOfEpoch) (replica.EpochEnd, error) {
	if _, err := h.leader(m.LeaderEpoch); err != nil {
		return replica.EpochEnd{Epoch: -1, End: -1}, err
	}
	epoch, end := h.EndOfEpoch(m.Epoch)
	return replica.EpochEnd{Epoch: epoch, End: end}, nil
}

// guard goes by the high watermark, which unlike the log's end survives a change of leader.
func (h *localHead) guard(m *msg.Guard) (msg.Guarded, error) {
	l, err := h.leader(msg.AnyEpoch)
	if err != nil {
		return msg.Guarded{}, err
	}
	return guarded(m, h.log.Producers(), l.HighWatermark()), nil
}

func (h *localHead) producers() ([]producer.Description, error) {
	if h.log == nil {
		return nil, h.failure
	}
	return h.log.Producers().Describe(), nil
}

func (h *localHead) inspect() (msg.ReplicaFiles, error) {
	if h.log == nil {
		return msg.ReplicaFiles{}, h.failure
	}
	files := msg.ReplicaFiles{Current: msg.Copy{Dir: h.dir, Bytes: h.log.SizeBytes()}}
	if m := h.mover.move; m != nil {
		files.Future = &msg.Copy{Dir: m.dir, Bytes: m.bytes, Lag: int64(h.log.End() - m.end)}
	}
	return files, nil
}
