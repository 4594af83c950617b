package uploader

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
)

const (
	// A partition is sealed after an upload that took no longer than quickUpload, or had no more than smallTailBytes.
	// What has been written meanwhile then goes up about as fast.
	quickUpload    = 500 * time.Millisecond
	smallTailBytes = 4 << 20
	// maxCatchUps is how many uploads it takes before a tail that no longer shrinks is put up with.
	maxCatchUps = 4

	// commitPatience is how long a sealed partition's followers have to confirm its last batches.
	commitPatience = time.Second
	// minSealPatience is how long partitions stay sealed before the attempt is given up, unless uploads are slower.
	minSealPatience = 2500 * time.Millisecond
)

// changeModes hands over those of the partitions whose uploads have caught up. Whatever happens, it leaves none sealed
// unless the quorum is out of reach.
func (w *worker) changeModes(ctx context.Context, sources []Source, until time.Time) error {
	// A partition with nothing left to upload would otherwise be handed over to a bucket that is down.
	if notes, _ := w.State.Notes(0); notes != nil {
		if err := w.Cover(ctx, notes.AsOf); err != nil {
			return err
		}
	}
	var sent progress
	var took time.Duration
	var err error
	for range maxCatchUps {
		began := time.Now()
		sent, err = w.upload(ctx, sources, 0, until)
		took = time.Since(began)
		if len(sent.caughtUp) == 0 {
			return err
		}
		if took <= quickUpload || sent.bytes <= smallTailBytes {
			break
		}
		sources = sent.caughtUp
	}

	w.commitWaits = nil // A sealed partition holds up its writers.
	for some := range slices.Chunk(sent.caughtUp, maxPerRecord) {
		began := time.Now()
		sealed, cancel := context.WithTimeout(ctx, max(minSealPatience, 3*took))
		failure := w.handOver(sealed, some)
		cancel()
		if failure = errors.Join(failure, w.unsealAll(ctx)); failure != nil {
			return failure
		}
		w.noteHandedOver(some, time.Since(began))
	}
	return err
}

func (w *worker) noteHandedOver(sealed []Source, pause time.Duration) {
	image := w.State.Image()
	done := where(sealed, func(s Source) bool { p := image.Partition(s.ID); return p != nil && p.Mode() == metadata.Diskless })
	if len(done) > 0 {
		w.Log.Info().Int("partitions", len(done)).Dur("paused_ms", pause).Msg("partitions have become diskless")
	}
}

// handOver seals partitions, waits for their last batches to be committed, uploads those, and has the sequencer take over.
func (w *worker) handOver(ctx context.Context, sources []Source) error {
	if err := w.seal(ctx, sources, true); err != nil {
		return err
	}
	deadline := time.Now().Add(commitPatience)
	var committed []Source
	for _, log := range askAll(ctx, sources, commitPatience, func() (any, *msg.Reply[msg.Span]) {
		m := &msg.AwaitCommit{LeaderEpoch: msg.AnyEpoch, Deadline: deadline}
		return m, &m.Reply
	}) {
		committed = append(committed, log.Source)
	}
	until, _ := ctx.Deadline()
	sent, err := w.upload(ctx, committed, 0, until)
	for left := sent.caughtUp; len(left) > 0; {
		var failure error
		if left, failure = w.surrender(ctx, left); failure != nil {
			return failure
		}
	}
	return err
}

// surrender proposes the hand-over, and returns the partitions that have more producers to tell of first.
func (w *worker) surrender(ctx context.Context, sources []Source) (left []Source, err error) {
	record := &sequencer.HandOver{TimeMs: time.Now().UnixMilli()}
	for _, log := range askAll(ctx, sources, partitionPatience, func() (any, *msg.Reply[sequencer.SealedLog]) {
		m := &msg.Surrender{MaxProducers: max(maxEntries/len(sources), 1)}
		return m, &m.Reply
	}) {
		record.Partitions = append(record.Partitions, log.value)
		if log.value.More {
			left = append(left, log.Source)
		}
	}
	if len(record.Partitions) > 0 {
		_, err = w.Propose(ctx, record)
	}
	return left, err
}

func (w *worker) unsealAll(ctx context.Context) error {
	return w.seal(ctx, where(w.Sources(), func(s Source) bool { return s.Sealed }), false)
}

// seal returns once the partitions' actors have been told.
func (w *worker) seal(ctx context.Context, sources []Source, sealed bool) error {
	if len(sources) == 0 {
		return nil
	}
	record := &metadata.SealPartitions{Node: w.Node, Sealed: sealed}
	for _, source := range sources {
		record.Partitions = append(record.Partitions, source.ID)
	}
	_, err := w.Propose(ctx, record)
	return err
}
