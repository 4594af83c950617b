package locallog

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tarnlog/tarn/storage/batch"
)

func keeping(keep func(batch.Record) bool) Filter {
	return func(b batch.Batch) (batch.Batch, bool, error) {
		kept, err := b.Filter(keep)
		return kept, err == nil && kept.Count() != b.Count(), err
	}
}

var dropAll = keeping(func(batch.Record) bool { return false })

// committedLog has closed segments at 0, 5 and 10, which a cleaning may merge.
func committedLog(t *testing.T, dir string) *Log {
	l := fill(t, openLog(t, dir, fiveBatches), 16)
	l.SetHighWatermark(l.End())
	syncLog(t, l)
	l.Configure(keepAll)
	return l
}

func batchesIn(t require.TestingT, data []byte) (batches []batch.Batch) {
	for len(data) > 0 {
		b, rest, err := batch.Next(data)
		require.NoError(t, err)
		batches, data = append(batches, b), rest
	}
	return batches
}

func requireNoCleaningFiles(t require.TestingT, l *Log) {
	files, err := l.disk.folder.offsets()
	require.NoError(t, err)
	require.Empty(t, append(files[cleanedSuffix], files[swapSuffix]...))
}

// clean is the model's action. Other actions come between its steps, a crash among them.
func (m *machine) clean(t *rapid.T) {
	if rapid.Bool().Draw(t, "sync first") {
		require.NoError(t, m.log.syncNow())
		m.allSynced()
	}
	m.log.SetHighWatermark(drawOffset(t, m.start, m.end()))
	cleanable := m.log.Cleanable()
	if len(cleanable) == 0 {
		return
	}
	log, upTo := m.log, cleanable[len(cleanable)-1].End
	require.LessOrEqual(t, upTo, min(log.HighWatermark(), m.syncedEnd))
	c, end := log.BeginCleaning(upTo), drawOffset(t, cleanable[0].Base, upTo)
	oldest := rapid.Int64Range(0, 70).Draw(t, "oldest timestamp kept")
	filter := keeping(func(r batch.Record) bool { return r.Timestamp >= oldest })
	meddle := func() {
		actions := []func(*rapid.T){m.check, m.append, m.sync, m.sync, m.trim, m.retain, m.truncate, m.restart}
		for _, i := range rapid.SliceOfN(rapid.IntRange(0, len(actions)-1), 0, 2).Draw(t, "meanwhile") {
			actions[i](t)
		}
	}
	err := c.Rewrite(context.Background(), end, filter, func(r *Replacement) error {
		if meddle(); m.log != log {
			r.installed = true // A dead process deletes nothing.
			return ErrInterrupted
		}
		written, _ := os.ReadFile(r.path(cleanedSuffix))
		if err := log.Install(r); err != nil {
			return err
		}
		m.replace(t, r.segment.summary, batchesIn(t, written), filter)
		if meddle(); m.log != log || log.cleaning != c {
			return ErrInterrupted
		}
		return nil
	})
	if !errors.Is(err, ErrInterrupted) {
		require.NoError(t, err)
		require.NoError(t, log.FinishCleaning(c, CleanProgress{CleanedTo: end}))
	}
}

// replace takes a cleaned segment into the model, after checking that it lacks only empty batches.
func (m *machine) replace(t *rapid.T, s summary, written []batch.Batch, filter Filter) {
	require.Equal(t, s.End, written[len(written)-1].EndOffset())
	var batches []batch.Batch
	for _, b := range m.batches {
		if b.BaseOffset() < s.Base || b.BaseOffset() >= s.End {
			batches = append(batches, b)
			continue
		}
		kept, _, err := filter(b)
		require.NoError(t, err)
		if kept.Count() > 0 || written[0].BaseOffset() == b.BaseOffset() {
			require.Equal(t, kept, written[0])
			batches, written = append(batches, kept), written[1:]
		} else {
			m.dropped = append(m.dropped, b)
		}
	}
	require.Empty(t, written)
	m.batches, m.rewrittenTo = batches, max(m.rewrittenTo, s.End)
}

func TestCleaningMergesSegmentsAndKeepsTheHeadersThatAFollowerNeeds(t *testing.T) {
	l := committedLog(t, t.TempDir())
	before := read(t, l, 5, 2*batchBytes)
	c := l.BeginCleaning(15)
	require.NoError(t, c.Rewrite(t.Context(), 15, dropAll, l.Install))
	syncLog(t, l)
	require.Equal(t, []batch.Offset{0, 15}, segmentFiles(t, l))
	requireNoCleaningFiles(t, l)
	require.Equal(t, slices.Concat(numbered(t, 5), numbered(t, 6)), batch.Batch(contents(t, before)), "a section outlives its segment")

	// The epoch's first batch, and the producer's last five up to the segment's end.
	cleaned := contents(t, read(t, l, 0, 1<<20))
	var bases []batch.Offset
	for _, b := range batchesIn(t, cleaned) {
		bases = append(bases, b.BaseOffset())
	}
	require.Equal(t, []batch.Offset{0, 10, 11, 12, 13, 14}, bases)
	require.EqualValues(t, 6*batch.HeaderBytes+batchBytes, l.SizeBytes())

	follower := openLog(t, t.TempDir(), keepAll)
	require.NoError(t, follower.AppendReplicated(cleaned, 0))
	require.Equal(t, l.epochs, follower.epochs)
	requireDuplicate(t, follower, 10)
	requireDuplicate(t, follower, 14)
}

func TestACrashAtAnyStepOfASwapLeavesTheOldSegmentsOrTheNew(t *testing.T) {
	dir := t.TempDir()
	l := committedLog(t, dir)
	oldBytes := l.SizeBytes()
	image := func(change func(f folder)) string {
		copied := t.TempDir()
		require.NoError(t, os.CopyFS(copied, os.DirFS(dir)))
		change(folder(filepath.Join(copied, orders.String())))
		return copied
	}
	asItIs := func(folder) {}
	var unswapped, swapped []string
	require.NoError(t, l.BeginCleaning(15).Rewrite(t.Context(), 15, dropAll, func(r *Replacement) error {
		unswapped = append(unswapped, image(asItIs),
			image(func(f folder) { require.NoError(t, os.Remove(f.fileAt(0, swapSuffix))) }),
			image(func(f folder) { require.NoError(t, os.Truncate(f.fileAt(0, swapSuffix), 20)) }),
			image(func(f folder) { require.NoError(t, os.Remove(f.fileAt(0, cleanedSuffix))) }))
		return l.Install(r)
	}))
	swapped = append(swapped, image(asItIs))
	s := l.BeginSync()
	// The new indexes have reached the disk, and the rename has not.
	unswapped = append(unswapped, image(func(f folder) {
		old, err := os.ReadFile(folder(filepath.Join(unswapped[0], orders.String())).fileAt(0, logSuffix))
		require.NoError(t, errors.Join(err, os.WriteFile(f.fileAt(0, logSuffix), old, 0o644)))
	}))
	require.NoError(t, s.save())
	swapped = append(swapped, image(asItIs), image(func(f folder) { require.NoError(t, f.removeSegment(5)) }))
	require.NoError(t, s.deleteRetired())
	swapped = append(swapped, image(asItIs))

	for i, dir := range slices.Concat(unswapped, swapped) {
		wantBytes, wantFiles, wantFound := oldBytes, []batch.Offset{0, 5, 10, 15}, batch.Offset(3)
		if i >= len(unswapped) {
			wantBytes, wantFiles, wantFound = l.SizeBytes(), []batch.Offset{0, 15}, 15
		}
		for range 2 {
			recovered := openLog(t, dir, keepAll)
			found, _, err := recovered.From(0).FindTime(3, 16)
			require.NoError(t, err)
			require.Equal(t, []any{wantBytes, wantFound}, []any{recovered.SizeBytes(), found.Offset}, "image %d", i)
			require.NoError(t, recovered.Close())
			require.Equal(t, wantFiles, segmentFiles(t, recovered), "image %d", i)
			requireNoCleaningFiles(t, recovered)
		}
	}
}

func TestCleanProgressSurvivesARestartAndIsPulledBackByTruncation(t *testing.T) {
	dir := t.TempDir()
	l := committedLog(t, dir)
	require.NoError(t, l.FinishCleaning(l.BeginCleaning(15), CleanProgress{15, 99}))
	require.NoError(t, l.Close())
	l = openLog(t, dir, keepAll)
	require.Equal(t, CleanProgress{15, 99}, l.CleanProgress())

	c := l.BeginCleaning(15)
	require.NoError(t, l.TruncateTo(7))
	require.ErrorIs(t, l.FinishCleaning(c, CleanProgress{15, 0}), ErrInterrupted)
	l.abandon()
	l = openLog(t, dir, keepAll)
	require.Equal(t, CleanProgress{7, 99}, l.CleanProgress())
	require.NoError(t, l.ResetTo(3))
	require.Zero(t, l.CleanProgress())
}

func TestCleaningLeavesAnUnchangedSegmentAloneAndStopsAtDamage(t *testing.T) {
	l := committedLog(t, t.TempDir())
	l.Configure(fiveBatches)
	refuse := func(*Replacement) error { return errors.New("nothing was to be installed") }
	require.NoError(t, l.BeginCleaning(15).Rewrite(t.Context(), 15, keeping(func(batch.Record) bool { return true }), refuse))

	path := l.disk.folder.fileAt(0, logSuffix)
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	data[4*batchBytes-1] ^= 1
	require.NoError(t, os.WriteFile(path, data, 0o644))
	var damaged *DamageError
	require.ErrorAs(t, l.BeginCleaning(15).Rewrite(t.Context(), 15, dropAll, refuse), &damaged)
	require.Equal(t, []any{path, int64(3 * batchBytes)}, []any{damaged.File, damaged.Position})
	requireNoCleaningFiles(t, l)
}

func TestSegmentsAreNotMergedAcrossMoreThanTheRetentionTime(t *testing.T) {
	l := committedLog(t, t.TempDir())
	l.Configure(Config{RetentionMs: 10, RetentionBytes: -1})
	require.NoError(t, l.BeginCleaning(15).Rewrite(t.Context(), 15, dropAll, l.Install))
	syncLog(t, l)
	require.Equal(t, []batch.Offset{0, 10, 15}, segmentFiles(t, l))
}

func TestAConsumerGetsPastEmptyBatchesWithoutSeeingRunsOfThem(t *testing.T) {
	l := openLog(t, t.TempDir(), Config{SegmentBytes: 4 * batchBytes})
	for n := range batch.Offset(16) {
		b, err := numbered(t, n).Filter(func(batch.Record) bool { return n == 7 || n == 9 || n == 13 })
		require.NoError(t, err)
		require.NoError(t, l.AppendReplicated(b, 0))
	}
	var reads [][]batch.Offset
	for from := l.Start(); from < l.End(); {
		section, err := l.ReadForConsumer(from, l.End(), 1<<20, true)
		require.NoError(t, err)
		var bases []batch.Offset
		for _, b := range batchesIn(t, contents(t, section)) {
			bases, from = append(bases, b.BaseOffset()), b.EndOffset()
		}
		reads = append(reads, bases)
	}
	require.Equal(t, [][]batch.Offset{{7, 8, 9, 10}, {13, 14}, {15}}, reads)
}
