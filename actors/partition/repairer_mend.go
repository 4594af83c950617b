package partition

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/state/metadata"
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
func (r *repairer) cannotOpen(damage *locallog.DamageError) {
	r.head.fail(damage)
	r.noteDamage(damage)
	r.unopenable, r.suspects, r.waiting = damage, nil, nil
	r.unopenableAs, _ = os.Stat(damage.File)
	if e := locallog.ExamineClosed(damage); e != nil {
		r.suspects = append(r.suspects, e)
		r.later(r.examineNext)
	} else {
		r.alarm.RingIn(0)
	}
}

// mend asks the other replicas for the batches that a flaw has spoiled, those in sync first.
func (r *repairer) mend(e *locallog.Examination) {
	if !r.hasFormat2() {
		r.postpone(e, errors.New("repairs need the cluster's format to be 2"))
		return
	}
	p, image := r.assigned.Partition, r.env.State.Image()
	r.mendFrom(e, p.ISR.With(p.Replicas...).Without(r.env.Node).Where(image.IsLive), nil)
}

// mendFrom tries the first of the sources, and then the rest. Those in lacking have answered in vain.
func (r *repairer) mendFrom(e *locallog.Examination, sources, lacking metadata.NodeSet) {
	if len(sources) == 0 {
		if lacking.Has(r.assigned.Partition.Leader) {
			r.giveUpMending(e)
		} else {
			r.postpone(e, errNoCopy)
		}
		return
	}
	source, wanted := sources[0], e.Wanted()
	var copies []byte
	r.inBackground(func(ctx context.Context) (err error) {
		copies, err = r.env.Salvage(ctx, source, r.slot.ID, wanted)
		return err
	}, func(err error) {
		if r.outdated(e) {
			return
		}
		if err != nil {
			r.logger.Debug().Err(err).Int32("broker", int32(source)).Msg("cannot ask for the damaged batches")
			r.mendFrom(e, sources[1:], lacking)
			return
		}
		mended, err := e.Mend(copies)
		if err != nil {
			r.logger.Warn().Err(err).Msg("cannot write to the damaged segment")
		}
		if !mended {
			r.mendFrom(e, sources[1:], lacking.With(source))
			return
		}
		r.logger.Info().Str("file", e.Flaw().File).Int64("position", e.Flaw().Position).Int32("from", int32(source)).
			Msg("mended a damaged segment")
		r.remedy = fmt.Sprintf("mended from broker %d", source)
		r.inBackground(func(context.Context) error { return e.Sync() }, func(err error) { r.mended(e, err) })
	})
}

// mended leaves an open log's examination to go on. A closed log may have a torn tail, which only
// opening it can tell from a flaw.
func (r *repairer) mended(e *locallog.Examination, err error) {
	switch {
	case r.outdated(e):
	case err != nil:
		r.dismiss(e)
		r.head.fail(err)
	case r.log == nil:
		r.openAgain(func() error { return nil })
	}
}

// giveUpMending turns to what is left for a suspect, or with nil for a log that cannot be opened.
func (r *repairer) giveUpMending(e *locallog.Examination) {
	p := r.assigned.Partition
	switch {
	case !r.hasFormat2() || !p.Damaged.Has(r.env.Node):
		r.postpone(e, errNoCopy)
	// This needs no leader, and an election may be waiting to hear how far this log reaches. A sole replica
	// is left to the operator, as no other would tell it which of its oldest records had been deleted.
	case r.unopenable != nil && r.unopenable.InCheckpoint() && len(p.Replicas) > 1:
		damage := r.unopenable
		r.remedy = "the checkpoint was rebuilt from the segments"
		r.openAgain(func() error { return locallog.DropCheckpoint(damage) })
	case p.MayStartOver(r.env.Node):
		r.updateWhile(&r.busy, metadata.ReplicaUpdate{Damage: metadata.DamageStartOver}, func() {
			r.startOver(e)
			r.examineNext()
		})
	default:
		r.postpone(e, errNoCopy)
	}
}

// startOver sets the log aside, if the metadata has granted that.
func (r *repairer) startOver(e *locallog.Examination) {
	p := r.assigned.Partition
	if e != nil && r.outdated(e) {
		return
	}
	if !p.MayStartOver(r.env.Node) || !p.Emptied.Has(r.env.Node) {
		r.postpone(e, errNoCopy)
		return
	}
	r.remedy = fmt.Sprintf("copied afresh from broker %d", p.Leader)
	r.head.resign(ErrNotLeader)
	r.head.cleaner.abandon()
	log := r.log
	r.log = nil
	r.openAgain(func() error {
		r.head.cleaner.running.Wait()
		r.onDisk.Wait()
		r.head.mover.drop()
		if log != nil {
			_ = log.Close() // What it cannot sync is about to be copied again.
		}
		path, err := locallog.SetAside(r.dir, r.name())
		if err == nil {
			r.logger.Warn().Str("aside", path).Msg("the replica cannot be mended, and is copied afresh from its leader")
		}
		return err
	})
}

// openAgain opens the log after some work on its closed files.
func (r *repairer) openAgain(prepare func() error) {
	r.suspects, r.waiting, r.unopenable, r.busy = nil, nil, nil, true
	r.lend(prepare, func(err error) {
		r.busy = false
		if err != nil {
			r.head.suspend(err)
			return
		}
		r.head.open(r.head.assign)
	})
}

// noteCopied ends a start-over once the new log has all that is committed.
func (r *repairer) noteCopied(committed batch.Offset) {
	if !r.copying || r.log.End() < committed {
		return
	}
	r.copying = false
	if !r.unsound {
		r.noteRepaired()
	}
	r.report()
}

// releaseAside deletes the damaged files once this replica has all of a leader's records in their place.
func (r *repairer) releaseAside() {
	p := r.assigned.Partition
	if !r.aside || r.unsound || r.head.following == nil || !p.ISR.Has(r.env.Node) {
		return
	}
	r.aside = false
	r.noteCopied(0) // After a restart, the metadata can be the first to tell.
	dir, name := r.dir, r.name()
	r.spawn(&r.onDisk, func() chore {
		if err := locallog.RemoveAside(dir, name); err != nil {
			r.logger.Warn().Err(err).Msg("cannot delete the damaged files that were set aside")
		}
		return func() {}
	})
}

// salvage answers a replica that is mending itself.
func (r *localReplica) salvage(m *msg.Read) (msg.Batches, error) {
	if r.dir == "" {
		return msg.Batches{}, refusal.New(kerr.KafkaStorageError, "the replica's files are out of reach")
	}
	records := &salvagedRecords{dir: r.dir, name: r.name(), from: m.Offset, maxBytes: max(m.MaxBytes, 1)}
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

func (r *salvagedRecords) AppendTo(pieces net.Buffers) net.Buffers { return append(pieces, r.batches) }

func (r *salvagedRecords) Expect()                         {}
func (r *salvagedRecords) Check() error                    { return nil }
func (r *salvagedRecords) More() bool                      { return false }
func (r *salvagedRecords) Remote() bool                    { return true }
func (r *salvagedRecords) Bytes() []byte                   { return r.batches }
func (r *salvagedRecords) Aborted() []producer.Transaction { return nil }
func (r *salvagedRecords) Release()                        {}
