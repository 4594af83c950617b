package partition

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/storage/findings"
	"github.com/tarnlog/tarn/storage/locallog"
)

// This file has how a replica makes sure of damage and makes it known. classic_repair.go has the repair.
//
// Whatever runs into damage only makes a segment a suspect. The replica examines its suspects one at a
// time, and counts as damaged from when it finds a flaw in one until it has none left.

const (
	examinationStepBytes = 16 << 20
	// A flaw that could not be repaired is tried again after a pause that doubles.
	shortestRepairPause = 250 * time.Millisecond
	longestRepairPause  = 15 * time.Second
)

// damageState is what a replica knows about damage to its log.
type damageState struct {
	suspects []*locallog.Examination
	// waiting has the suspects whose flaws could not be repaired, until the alarm rings.
	waiting []*locallog.Examination
	// unopenable is the damage that keeps the log from being opened.
	unopenable *locallog.DamageError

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
	pause     time.Duration
	alarm     *shell.Alarm
}

// suspectDamage reports whether err is damage, and if so has the damaged segment examined.
func (a *classic) suspectDamage(err error) bool {
	damage, isDamage := errors.AsType[*locallog.DamageError](err)
	if !isDamage || a.log == nil {
		return isDamage
	}
	base, isSegment := damage.Segment()
	if !isSegment {
		base = a.log.End()
	}
	a.suspect(a.log.ExamineAt(base))
	return true
}

func (a *classic) suspect(e *locallog.Examination) {
	d := &a.damage
	same := func(other *locallog.Examination) bool { return other.Base() == e.Base() }
	if a.log == nil || !a.log.Holds(e) || slices.ContainsFunc(d.suspects, same) || slices.ContainsFunc(d.waiting, same) {
		return
	}
	d.suspects = append(d.suspects, e)
	a.later(a.examineNext) // The caller may be in the middle of a request.
}

func (a *classic) lendToScrub(m *msg.Examine) (msg.Examined, error) {
	if a.log == nil {
		return msg.Examined{}, a.failure
	}
	return msg.Examined{Examination: a.log.Examine(m.From), LogEnd: a.log.End()}, nil
}

// recallDamage takes up, for a log that has just been opened, what an earlier run or an earlier attempt
// left unfinished. Where the flaw was is not recorded, so every segment is examined.
func (a *classic) recallDamage() {
	d := &a.damage
	d.unopenable, d.suspects, d.waiting = nil, nil, nil
	d.aside = locallog.HasAside(a.dir, a.name())
	d.copying = d.aside
	d.unsound = d.unsound || a.log.MarkedDamaged() || a.assigned.Partition.Damaged.Has(a.env.Node)
	if !d.unsound {
		return
	}
	if d.aside && !d.confirmed {
		a.env.Findings.Found(findings.Replica, a.name().String(), errors.New("damage that was found before the restart"))
	}
	for e := a.log.Examine(0); e != nil; e = a.log.Examine(e.Base() + 1) {
		d.suspects = append(d.suspects, e)
	}
	a.later(a.examineNext)
}

// examineNext takes the next step, unless one is under way.
func (a *classic) examineNext() {
	d := &a.damage
	switch {
	case d.busy:
	case len(d.suspects) > 0:
		a.examine(d.suspects[0])
	case len(d.waiting) == 0 && a.log != nil && d.unsound:
		a.becomeSound()
	}
}

func (a *classic) examine(e *locallog.Examination) {
	a.inBackground(func(ctx context.Context) (err error) {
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
		case a.outdated(e):
		case err != nil:
			a.postpone(e, err)
		case e.Flaw() != nil:
			a.confirm(e)
		default:
			a.acquit(e)
		}
	})
}

// inBackground runs one step off the actor. If then starts no other, the next suspect has its turn.
func (a *classic) inBackground(work func(context.Context) error, then func(error)) {
	a.damage.busy = true
	a.self.Go(func(ctx context.Context) func() {
		err := work(ctx)
		return func() {
			a.Receive(chore(func() {
				a.damage.busy = false
				then(err)
				a.examineNext()
			}))
		}
	})
}

// outdated reports whether a suspect's segment has been deleted, cut or cleaned meanwhile. Whatever has
// taken its place is then examined instead.
func (a *classic) outdated(e *locallog.Examination) bool {
	d := &a.damage
	listed := slices.Contains(d.suspects, e)
	if listed && (d.unopenable != nil || a.log != nil && a.log.Holds(e)) {
		return false
	}
	d.dismiss(e)
	if listed && a.log != nil {
		d.remedy = "the damaged records have been deleted"
		a.suspect(a.log.ExamineAt(e.Base()))
	}
	return true
}

func (d *damageState) dismiss(e *locallog.Examination) {
	d.suspects = slices.DeleteFunc(d.suspects, func(other *locallog.Examination) bool { return other == e })
}

// acquit ends the examination of a segment whose records are sound.
func (a *classic) acquit(e *locallog.Examination) {
	if a.log == nil { // Then what keeps it from being opened is nothing that can be mended.
		a.giveUpMending(e)
		return
	}
	a.damage.dismiss(e)
	a.log.Trust(e)
	if !e.NeedsRebuild() {
		return
	}
	if err := a.log.Rebuild(e); err != nil {
		a.logger.Error().Err(err).Msg("cannot write a damaged file again")
		a.suspectDamage(err)
	}
	a.considerSync(time.Now())
}

// confirm acts on a flaw: the replica steps back, and then tries to mend it.
func (a *classic) confirm(e *locallog.Examination) {
	if a.log == nil {
		a.mend(e)
		return
	}
	wasUnsound := a.damage.unsound
	a.log.Distrust(e)
	a.noteDamage(e.Flaw())
	a.cleaning.abandon()
	a.assign()
	if wasUnsound {
		a.mend(e)
		return
	}
	syncMark, err := a.log.MarkDamaged()
	a.inBackground(func(context.Context) error { return errors.Join(err, syncMark()) }, func(err error) {
		if err != nil {
			a.logger.Warn().Err(err).Msg("cannot mark the replica's folder as damaged")
		}
		if !a.outdated(e) {
			a.mend(e)
		}
	})
}

func (a *classic) noteDamage(cause error) {
	d := &a.damage
	if !d.confirmed {
		a.logger.Error().Err(cause).Msg("the replica is damaged")
	}
	d.unsound, d.confirmed = true, true
	a.env.Findings.Found(findings.Replica, a.name().String(), cause)
}

// postpone leaves a suspect, or with nil a log that cannot be opened, for a later attempt.
func (a *classic) postpone(e *locallog.Examination, cause error) {
	d := &a.damage
	if e != nil {
		d.dismiss(e)
		d.waiting = append(d.waiting, e)
	}
	if d.pause < longestRepairPause && 2*d.pause >= longestRepairPause {
		a.logger.Error().Err(cause).Msg("cannot repair the replica; still trying")
	}
	d.pause = min(max(2*d.pause, shortestRepairPause), longestRepairPause)
	d.alarm.RingIn(d.pause)
}

// hastenRepair cuts a pause short, as a replica or a leader that can help may have come.
func (a *classic) hastenRepair() {
	if a.damage.pause > 0 {
		a.damage.pause = 0
		a.damage.alarm.RingIn(0)
	}
}

func (a *classic) retryRepair() {
	d := &a.damage
	a.reportDamage() // The cluster's format may have risen.
	d.suspects, d.waiting = append(d.suspects, d.waiting...), nil
	if d.unopenable != nil && len(d.suspects) == 0 && !d.busy {
		a.giveUpMending(nil)
	}
	a.examineNext()
}

func (a *classic) becomeSound() {
	d := &a.damage
	if err := a.log.MarkSound(); err != nil {
		a.logger.Warn().Err(err).Msg("cannot remove the mark of damage; the next start examines the log again")
	}
	d.unsound, d.confirmed, d.pause = false, false, 0
	if !d.copying {
		a.noteRepaired()
	}
	a.assign()
}

func (a *classic) noteRepaired() {
	remedy := a.damage.remedy
	if remedy == "" {
		remedy = "no damage is left"
	}
	a.damage.remedy = ""
	a.cleaning.notBefore = time.Time{} // If the cleaner has failed, that was most likely over this damage.
	a.logger.Info().Str("how", remedy).Msg("the replica is repaired")
	a.env.Findings.Repaired(a.name().String(), remedy)
}

// reportDamage brings the partition's metadata in line with what the replica knows of itself.
func (a *classic) reportDamage() {
	d, p, self := &a.damage, a.assigned.Partition, a.env.Node
	var update metadata.ReplicaUpdate
	switch {
	case d.reporting || a.assigned.NodeEpoch == 0:
		return
	case !d.confirmed && !p.Damaged.Has(self) && !p.Failed.Has(self):
		return
	case !a.mayRepair():
		// Format 1 knows only replicas that are offline. The last one in sync stays, to serve the rest.
		if !d.confirmed || p.Failed.Has(self) || len(p.ISR.Without(self)) == 0 {
			return
		}
		update.Failed = true
	case d.confirmed && !p.Damaged.Has(self):
		update.Damage = metadata.DamageFound
	case a.log != nil && !d.unsound && !d.copying:
		update.Damage = metadata.DamageRepaired
	default:
		return
	}
	d.reporting = true
	a.update(update, func() {
		d.reporting = false
		a.reportDamage()
	})
}

// mayRepair reports whether every node knows about damaged replicas, and how to help one.
func (a *classic) mayRepair() bool { return a.env.State.Image().Format() >= metadata.Format2 }
