package partition

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/locallog"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

// A replica has two ways to repair itself:
//
//   - It mends a flaw in place, with the same batches from any other replica. That destroys nothing, so
//     it is open to a leader too, and to replicas that are all damaged in different places.
//   - If no replica has those very batches, it starts over: it sets its files aside and follows a sound
//     leader from the beginning. The old files stay, and serve others' mending, until it is in sync again.

var errNoCopy = errors.New("no other replica has offered the damaged batches, and no sound one leads")

// cannotOpen is for damage that keeps the log from being opened.
func (a *classic) cannotOpen(damage *locallog.DamageError) {
	d := &a.damage
	a.fail(damage)
	a.noteDamage(damage)
	d.unopenable, d.suspects, d.waiting = damage, nil, nil
	if e := locallog.ExamineClosed(damage); e != nil {
		d.suspects = append(d.suspects, e)
		a.later(a.examineNext)
	} else {
		d.alarm.RingIn(0)
	}
}

// mend asks the other replicas for the batches that a flaw has spoiled, those in sync first.
func (a *classic) mend(e *locallog.Examination) {
	if !a.mayRepair() {
		a.postpone(e, errors.New("repairs need the cluster's format to be 2"))
		return
	}
	p, image := a.assigned.Partition, a.env.State.Image()
	a.mendFrom(e, p.ISR.With(p.Replicas...).Without(a.env.Node).Where(image.IsLive), nil)
}

// mendFrom tries the first of the sources, and then the rest. Those in lacking have answered in vain.
func (a *classic) mendFrom(e *locallog.Examination, sources, lacking metadata.NodeSet) {
	if len(sources) == 0 {
		if lacking.Has(a.assigned.Partition.Leader) {
			a.giveUpMending(e)
		} else {
			a.postpone(e, errNoCopy)
		}
		return
	}
	source, wanted := sources[0], e.Wanted()
	var copies []byte
	a.inBackground(func(ctx context.Context) (err error) {
		copies, err = a.env.Salvage(ctx, source, a.slot.ID, wanted)
		return err
	}, func(err error) {
		if a.outdated(e) {
			return
		}
		if err != nil {
			a.logger.Debug().Err(err).Int32("broker", int32(source)).Msg("cannot ask for the damaged batches")
			a.mendFrom(e, sources[1:], lacking)
			return
		}
		mended, err := e.Mend(copies)
		if err != nil {
			a.logger.Warn().Err(err).Msg("cannot write to the damaged segment")
		}
		if !mended {
			a.mendFrom(e, sources[1:], lacking.With(source))
			return
		}
		a.logger.Info().Str("file", e.Flaw().File).Int64("position", e.Flaw().Position).Int32("from", int32(source)).
			Msg("mended a damaged segment")
		a.damage.remedy = fmt.Sprintf("mended from broker %d", source)
		a.inBackground(func(context.Context) error { return e.Sync() }, func(err error) { a.mended(e, err) })
	})
}

// mended leaves an open log's examination to go on. A closed log may have a torn tail, which only
// opening it can tell from a flaw.
func (a *classic) mended(e *locallog.Examination, err error) {
	switch {
	case a.outdated(e):
	case err != nil:
		a.damage.dismiss(e)
		a.fail(err)
	case a.log == nil:
		a.openAgain(func() error { return nil })
	}
}

// giveUpMending turns to what is left for a suspect, or with nil for a log that cannot be opened.
func (a *classic) giveUpMending(e *locallog.Examination) {
	d, p := &a.damage, a.assigned.Partition
	switch {
	case !a.mayRepair() || !p.Damaged.Has(a.env.Node):
		a.postpone(e, errNoCopy)
	// This needs no leader, and an election may be waiting to hear how far this log reaches. A sole replica
	// is left to the operator, as no other would tell it which of its oldest records had been deleted.
	case d.unopenable != nil && d.unopenable.InCheckpoint() && len(p.Replicas) > 1:
		damage := d.unopenable
		d.remedy = "the checkpoint was rebuilt from the segments"
		a.openAgain(func() error { return locallog.DropCheckpoint(damage) })
	case p.MayStartOver(a.env.Node):
		d.busy = true
		a.update(metadata.ReplicaUpdate{Damage: metadata.DamageStartOver}, func() {
			d.busy = false
			a.startOver(e)
			a.examineNext()
		})
	default:
		a.postpone(e, errNoCopy)
	}
}

// startOver sets the log aside, if the metadata has granted that.
func (a *classic) startOver(e *locallog.Examination) {
	p := a.assigned.Partition
	if e != nil && a.outdated(e) {
		return
	}
	if !p.MayStartOver(a.env.Node) || !p.Emptied.Has(a.env.Node) {
		a.postpone(e, errNoCopy)
		return
	}
	a.damage.remedy = fmt.Sprintf("copied afresh from broker %d", p.Leader)
	a.resign(ErrNotLeader)
	a.cleaning.abandon()
	log := a.log
	a.log = nil
	a.openAgain(func() error {
		a.cleaning.running.Wait()
		a.disk.running.Wait()
		a.dropMove()
		if log != nil {
			_ = log.Close() // What it cannot sync is about to be copied again.
		}
		path, err := locallog.SetAside(a.dir, a.name())
		if err == nil {
			a.logger.Warn().Str("aside", path).Msg("the replica cannot be mended, and is copied afresh from its leader")
		}
		return err
	})
}

// openAgain opens the log after some work on its closed files.
func (a *classic) openAgain(prepare func() error) {
	d := &a.damage
	d.suspects, d.waiting, d.unopenable, d.busy = nil, nil, nil, true
	a.lend(prepare, func(err error) {
		d.busy = false
		if err != nil {
			a.suspend(err)
			return
		}
		a.open(a.assign)
	})
}

// noteCopied ends a start-over once the new log has all that is committed.
func (a *classic) noteCopied(committed batch.Offset) {
	d := &a.damage
	if !d.copying || a.log.End() < committed {
		return
	}
	d.copying = false
	if !d.unsound {
		a.noteRepaired()
	}
	a.reportDamage()
}

// releaseAside deletes the damaged files once this replica has all of a leader's records in their place.
func (a *classic) releaseAside() {
	d, p := &a.damage, a.assigned.Partition
	if !d.aside || d.unsound || a.following == nil || !p.ISR.Has(a.env.Node) {
		return
	}
	d.aside = false
	a.noteCopied(0) // After a restart, the metadata can be the first to tell.
	dir, name := a.dir, a.name()
	a.disk.running.Go(func() {
		if err := locallog.RemoveAside(dir, name); err != nil {
			a.logger.Warn().Err(err).Msg("cannot delete the damaged files that were set aside")
		}
	})
}

// salvage answers a replica that is mending itself.
func (a *classic) salvage(m *msg.Read) (msg.Batches, error) {
	if a.dir == "" {
		return msg.Batches{}, refusal.New(kerr.KafkaStorageError, "the replica's files are out of reach")
	}
	records := &salvagedRecords{dir: a.dir, name: a.name(), from: m.Offset, maxBytes: max(m.MaxBytes, 1)}
	return msg.Batches{Records: records, Urgent: true}, nil
}

// salvagedRecords is msg.Records for locallog.Salvage, which then runs off the actor.
type salvagedRecords struct {
	dir      string
	name     locallog.Name
	from     batch.Offset
	maxBytes int

	loaded  bool
	batches []byte
}

func (r *salvagedRecords) Size() int {
	if r.loaded {
		return len(r.batches)
	}
	return r.maxBytes
}

func (r *salvagedRecords) Load(ctx context.Context) (err error) {
	r.batches, err = locallog.Salvage(ctx, r.dir, r.name, r.from, r.maxBytes)
	r.loaded = true
	return err
}

func (r *salvagedRecords) SendTo(w io.Writer) error {
	_, err := w.Write(r.batches)
	return err
}

func (r *salvagedRecords) Check() error                    { return nil }
func (r *salvagedRecords) More() bool                      { return false }
func (r *salvagedRecords) Remote() bool                    { return true }
func (r *salvagedRecords) Bytes() []byte                   { return r.batches }
func (r *salvagedRecords) Aborted() []producer.Transaction { return nil }
func (r *salvagedRecords) Release()                        {}
