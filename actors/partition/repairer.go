package partition

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/findings"
	"github.com/tarnlog/tarn/storage/locallog"
	"github.com/tarnlog/tarn/storage/pause"
)

// This file has how a replica makes sure of damage and makes it known. repairer_mend.go has the repair.
//
// Whatever runs into damage only makes a segment a suspect. The replica examines its suspects one at a
// time, and counts as damaged from when it finds a flaw in one until it has none left.

const (
	examinationStepBytes = 16 << 20
	// A flaw that could not be repaired is tried again after a pause that doubles.
	shortestRepairPause = 250 * time.Millisecond
	longestRepairPause  = 15 * time.Second
)

// repairer examines the segments that may be damaged, and repairs those that are.
type repairer struct {
	part
	suspects []*locallog.Examination
	// waiting has the suspects whose flaws could not be repaired, until the alarm rings.
	waiting []*locallog.Examination
	// unopenable is the damage that keeps the log from being opened.
	unopenable *locallog.DamageError
	// unopenableAs is how the damaged file was then, or nil if it was missing.
	unopenableAs os.FileInfo

	// unsound says that a flaw was found, in this run or an earlier one, and that suspects remain.
	unsound bool
	// confirmed says that this run has found one, so the partition's metadata must list the replica.
	confirmed bool
	// aside says that the damaged files have been set aside, and copying that the log which took their
	// place has yet to catch up.
	aside, copying bool
	remedy         string // How the latest flaw was repaired.

	busy      bool // A step of an examination or a repair is under way.
	reporting bool
	backoff   pause.Backoff
	alarm     *shell.Alarm
}

// suspectDamage reports whether err is damage, and if so has the damaged segment examined.
func (r *repairer) suspectDamage(err error) bool {
	damage, isDamage := errors.AsType[*locallog.DamageError](err)
	if !isDamage || r.log == nil {
		return isDamage
	}
	base, isSegment := damage.Segment()
	if !isSegment {
		base = r.log.End()
	}
	r.suspect(r.log.ExamineAt(base))
	return true
}

func (r *repairer) suspect(e *locallog.Examination) {
	same := func(other *locallog.Examination) bool { return other.Base() == e.Base() }
	if r.log == nil || !r.log.Holds(e) || slices.ContainsFunc(r.suspects, same) || slices.ContainsFunc(r.waiting, same) {
		return
	}
	r.suspects = append(r.suspects, e)
	r.later(r.examineNext) // The caller may be in the middle of a request.
}

func (r *repairer) lendToScrub(m *msg.Examine) (msg.Examined, error) {
	if r.log == nil {
		return msg.Examined{}, r.failure
	}
	r.followReplacement()
	return msg.Examined{Examination: r.log.Examine(m.From), LogEnd: r.log.End()}, nil
}

// followReplacement comes before an examination, which reads a segment by its name.
func (r *repairer) followReplacement() {
	if r.log == nil {
		return
	}
	if err := r.log.FollowReplacement(); err != nil {
		r.logger.Error().Err(err).Msg("cannot use a restored segment")
	}
}

// recall takes up, for a log that has just been opened, what an earlier run or an earlier attempt
// left unfinished. Where the flaw was is not recorded, so every segment is examined.
func (r *repairer) recall() {
	r.unopenable, r.suspects, r.waiting = nil, nil, nil
	r.aside = locallog.HasAside(r.dir, r.name())
	r.copying = r.aside
	r.unsound = r.unsound || r.log.MarkedDamaged() || r.assigned.Partition.Damaged.Has(r.env.Node)
	if !r.unsound {
		return
	}
	if r.aside && !r.confirmed {
		r.env.Findings.Found(findings.Replica, r.name().String(), errors.New("damage that was found before the restart"))
	}
	for e := r.log.Examine(0); e != nil; e = r.log.Examine(e.Base() + 1) {
		r.suspects = append(r.suspects, e)
	}
	r.later(r.examineNext)
}

// examineNext takes the next step, unless one is under way.
func (r *repairer) examineNext() {
	switch {
	case r.busy:
	case len(r.suspects) > 0:
		r.examine(r.suspects[0])
	case len(r.waiting) == 0 && r.log != nil && r.unsound:
		r.becomeSound()
	}
}

func (r *repairer) examine(e *locallog.Examination) {
	r.followReplacement()
	r.inBackground(func(ctx context.Context) (err error) {
		for err == nil && !e.Done() {
			_, err = e.Run(examinationStepBytes)
			if e.Flaw() != nil {
				break
			}
			err = errors.Join(err, ctx.Err())
		}
		return err
	}, func(err error) {
		switch {
		case r.outdated(e):
		case err != nil:
			r.postpone(e, err)
		case e.Flaw() != nil:
			r.confirm(e)
		default:
			r.acquit(e)
		}
	})
}

// inBackground runs one step off the actor. If then starts no other, the next suspect has its turn.
func (r *repairer) inBackground(work func(context.Context) error, then func(error)) {
	r.busy = true
	r.self.Go(func(ctx context.Context) func() {
		err := work(ctx)
		return func() {
			r.deliver(chore(func() {
				r.busy = false
				then(err)
				r.examineNext()
			}))
		}
	})
}

// outdated reports whether a suspect's segment has been deleted, cut or cleaned meanwhile. Whatever has
// taken its place is then examined instead.
func (r *repairer) outdated(e *locallog.Examination) bool {
	listed := slices.Contains(r.suspects, e)
	if listed && (r.unopenable != nil || r.log != nil && r.log.Holds(e)) {
		return false
	}
	r.dismiss(e)
	if listed && r.log != nil {
		r.remedy = "the damaged records have been deleted"
		r.suspect(r.log.ExamineAt(e.Base()))
	}
	return true
}

func (r *repairer) dismiss(e *locallog.Examination) {
	r.suspects = slices.DeleteFunc(r.suspects, func(other *locallog.Examination) bool { return other == e })
}

// acquit ends the examination of a segment whose records are sound.
func (r *repairer) acquit(e *locallog.Examination) {
	if r.log == nil { // Then what keeps it from being opened is nothing that can be mended.
		r.giveUpMending(e)
		return
	}
	r.dismiss(e)
	r.log.Trust(e)
	if !e.NeedsRebuild() {
		return
	}
	if err := r.log.Rebuild(e); err != nil {
		r.logger.Error().Err(err).Msg("cannot write a damaged file again")
		r.suspectDamage(err)
	}
	r.head.syncer.consider(time.Now())
}

// confirm acts on a flaw: the replica steps back, and then tries to mend it.
func (r *repairer) confirm(e *locallog.Examination) {
	if r.log == nil {
		r.mend(e)
		return
	}
	wasUnsound := r.unsound
	r.log.Distrust(e)
	r.noteDamage(e.Flaw())
	r.head.cleaner.abandon()
	r.head.assign()
	if wasUnsound {
		r.mend(e)
		return
	}
	syncMark, err := r.log.MarkDamaged()
	r.inBackground(func(context.Context) error { return errors.Join(err, syncMark()) }, func(err error) {
		if err != nil {
			r.logger.Warn().Err(err).Msg("cannot mark the replica's folder as damaged")
		}
		if !r.outdated(e) {
			r.mend(e)
		}
	})
}

func (r *repairer) noteDamage(cause error) {
	if !r.confirmed {
		r.logger.Error().Err(cause).Msg("the replica is damaged")
	}
	r.unsound, r.confirmed = true, true
	r.env.Findings.Found(findings.Replica, r.name().String(), cause)
}

// postpone leaves a suspect, or with nil a log that cannot be opened, for a later attempt.
func (r *repairer) postpone(e *locallog.Examination, cause error) {
	if e != nil {
		r.dismiss(e)
		r.waiting = append(r.waiting, e)
	}
	if r.backoff.ReachesLongest() {
		r.logger.Error().Err(cause).Msg("cannot repair the replica; still trying")
	}
	r.alarm.RingIn(r.backoff.Next())
}

// hasten cuts a pause short, as a replica or a leader that can help may have come.
func (r *repairer) hasten() {
	if r.backoff.Failing() {
		r.backoff.Reset()
		r.alarm.RingIn(0)
	}
}

func (r *repairer) retry() {
	r.report() // The cluster's format may have risen.
	if !r.busy && r.wasRestored() {
		r.openAgain(func() error { return nil })
		return
	}
	r.suspects, r.waiting = append(r.suspects, r.waiting...), nil
	if r.unopenable != nil && len(r.suspects) == 0 && !r.busy {
		r.giveUpMending(nil)
	}
	r.examineNext()
}

// wasRestored reports that someone has written or replaced the file which keeps the log from being opened. Deleting it does
// not count: with its folder gone too, the log would open empty.
func (r *repairer) wasRestored() bool {
	if r.unopenable == nil {
		return false
	}
	now, err := os.Stat(r.unopenable.File)
	if err != nil {
		return false
	}
	before := r.unopenableAs
	return before == nil || !os.SameFile(before, now) || !before.ModTime().Equal(now.ModTime())
}

func (r *repairer) becomeSound() {
	if err := r.log.MarkSound(); err != nil {
		r.logger.Warn().Err(err).Msg("cannot remove the mark of damage; the next start examines the log again")
	}
	r.unsound, r.confirmed = false, false
	r.backoff.Reset()
	if !r.copying {
		r.noteRepaired()
	}
	r.head.assign()
}

func (r *repairer) noteRepaired() {
	remedy := cmp.Or(r.remedy, "no damage is left")
	r.remedy = ""
	r.head.cleaner.notBefore = time.Time{} // If the cleaner has failed, that was most likely over this damage.
	r.logger.Info().Str("how", remedy).Msg("the replica is repaired")
	r.env.Findings.Repaired(r.name().String(), remedy)
}

// report brings the partition's metadata in line with what the replica knows of itself.
func (r *repairer) report() {
	p, self := r.assigned.Partition, r.env.Node
	var update metadata.ReplicaUpdate
	switch {
	case r.reporting || r.assigned.NodeEpoch == 0:
		return
	case !r.confirmed && !p.Damaged.Has(self) && !p.Failed.Has(self):
		return
	case !r.hasFormat2():
		// Format 1 knows only replicas that are offline. The last one in sync stays, to serve the rest.
		if !r.confirmed || p.Failed.Has(self) || len(p.ISR.Without(self)) == 0 {
			return
		}
		update.Failed = true
	case r.confirmed && !p.Damaged.Has(self):
		update.Damage = metadata.DamageFound
	case r.log != nil && !r.unsound && !r.copying:
		update.Damage = metadata.DamageRepaired
	default:
		return
	}
	r.updateWhile(&r.reporting, update, r.report)
}
