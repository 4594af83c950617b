package locallog

import (
	"bytes"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/findings"
)

// overwrite changes a file in place, as a disk would.
func overwrite(t testing.TB, path string, position int, data ...byte) {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer file.Close()
	_, err = file.WriteAt(data, int64(position))
	require.NoError(t, err)
}

func bytesOf(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func flipBit(t testing.TB, path string, bit int) {
	overwrite(t, path, bit/8, bytesOf(t, path)[bit/8]^1<<(bit%8))
}

func runToEnd(t testing.TB, e *Examination) *Examination {
	_, err := e.Run(math.MaxInt64)
	require.NoError(t, err)
	return e
}

// mendFrom mends what it can of a segment, and reports whether that was all.
func mendFrom(t *testing.T, e *Examination, source *Log) bool {
	for runToEnd(t, e).Flaw() != nil {
		copies, err := Salvage(t.Context(), source.disk.folder.parent(), orders, e.Wanted(), 1<<20)
		require.NoError(t, err)
		mended, err := e.Mend(copies)
		require.NoError(t, err)
		if !mended {
			return false
		}
	}
	return true
}

// holdingBatches returns a log that has copied some batches.
func holdingBatches(t *testing.T, batches ...batch.Batch) *Log {
	l := openLog(t, t.TempDir(), keepAll)
	require.NoError(t, l.AppendReplicated(slices.Concat(batches...), 0))
	return l
}

func TestEveryFlippedBitOfASegmentIsFoundAndMended(t *testing.T) {
	t.Parallel()
	l, source := fill(t, openLog(t, t.TempDir(), keepAll), 3), fill(t, openLog(t, t.TempDir(), fiveBatches), 7)
	path := l.disk.folder.fileAt(0, logSuffix)
	original := bytesOf(t, path)
	for bit := range 8 * len(original) {
		flipBit(t, path, bit)
		e := runToEnd(t, l.Examine(0))
		require.NotNil(t, e.Flaw(), "bit %d", bit)
		require.True(t, mendFrom(t, e, source), "bit %d", bit)
		require.Equal(t, original, bytesOf(t, path), "bit %d", bit)
	}
}

func TestAnUnsyncedBatchWhoseEpochIsOutOfLineIsMendedAfterACrash(t *testing.T) {
	t.Parallel()
	const batchBytes, epochAt = 100, 12
	inEpoch4 := func(dir string) *Log {
		l := openLog(t, dir, keepAll)
		l.BeginEpoch(4)
		return fill(t, l, 5)
	}
	source := inEpoch4(t.TempDir())
	for name, flipped := range map[string]struct{ batch, bit int }{
		"the first is raised": {0, 29}, "the first is negative": {0, 7}, "one in the middle is raised": {2, 29},
		"the second is lowered": {1, 26}, "the second is raised": {1, 29}, "the second is negative": {1, 7},
		"one in the middle is lowered": {2, 26}, "the last is lowered": {4, 26}, "the last is negative": {4, 7},
	} {
		dir := t.TempDir()
		l := inEpoch4(dir)
		l.abandon()
		path := l.disk.folder.fileAt(0, logSuffix)
		original := bytesOf(t, path)
		flipBit(t, path, 8*(flipped.batch*batchBytes+epochAt)+flipped.bit)

		l = openLog(t, dir, keepAll)
		require.Equal(t, epochs{{4, 0}}, l.epochs, name)
		require.True(t, mendFrom(t, l.Examine(0), source), name)
		require.Equal(t, original, bytesOf(t, path), name)
	}
}

func TestAnEpochInWhichNothingWasWrittenGivesWayToOlderBatchesAfterACrash(t *testing.T) {
	dir := t.TempDir()
	l := fill(t, openLog(t, dir, keepAll), 2)
	l.BeginEpoch(5)
	syncLog(t, l)
	for _, offset := range []batch.Offset{7, 8} {
		b := holding(t, []byte("after a gap"))
		b.Rebase(offset, 4)
		require.NoError(t, l.AppendReplicated(b, 0))
	}
	l.abandon()

	l = openLog(t, dir, keepAll)
	require.Equal(t, epochs{{0, 0}, {4, 7}}, l.epochs)
	require.Nil(t, runToEnd(t, l.Examine(0)).Flaw())
}

func TestEveryFlippedBitThatKeepsASyncedLogFromOpeningIsMended(t *testing.T) {
	t.Parallel()
	for name, offsets := range map[string][]batch.Offset{"dense": {0, 1, 2}, "compacted": {0, 1, 6}} {
		l, source := copying(t, offsets), copying(t, offsets)
		require.NoError(t, l.Close())
		path := l.disk.folder.fileAt(0, logSuffix)
		original := bytesOf(t, path)
		for bit := range 8 * len(original) {
			flipBit(t, path, bit)
			opened, err := Open(l.disk.folder.parent(), orders, keepAll, zerolog.Nop())
			if damaged, refused := errors.AsType[*DamageError](err); refused {
				require.True(t, mendFrom(t, ExamineClosed(damaged), source), "%s: bit %d", name, bit)
			} else {
				require.NoError(t, err)
				require.True(t, mendFrom(t, opened.Examine(0), source), "%s: bit %d", name, bit)
				opened.abandon()
			}
			require.Equal(t, original, bytesOf(t, path), "%s: bit %d", name, bit)
		}
	}
}

func TestALostSectorIsMendedFromAReplicaThatIsDamagedElsewhere(t *testing.T) {
	t.Parallel()
	for _, from := range []int{0, 730, 1488} {
		l, source := fill(t, openLog(t, t.TempDir(), keepAll), 20), fill(t, openLog(t, t.TempDir(), keepAll), 20)
		path := l.disk.folder.fileAt(0, logSuffix)
		original := bytesOf(t, path)
		overwrite(t, path, from, make([]byte, 512)...)
		overwrite(t, source.disk.folder.fileAt(0, logSuffix), (from+1000)%len(original), 0xff)
		require.True(t, mendFrom(t, l.Examine(0), source), "from %d", from)
		require.Equal(t, original, bytesOf(t, path))
	}
}

func TestABatchIsNeverMendedWithAnotherThatHasItsOffsets(t *testing.T) {
	t.Parallel()
	at := func(offset batch.Offset, value string) batch.Batch {
		b := holding(t, []byte(value))
		b.Rebase(offset, 0)
		return b
	}
	for name, theirs := range map[string][]batch.Batch{
		"diverged":           {at(0, "kept"), at(2, "DIFF"), at(3, "last")},
		"compacted further":  {at(0, "kept"), at(3, "last")},
		"with another key's": {at(0, "kept"), at(1, "gone"), at(3, "last")},
	} {
		l := holdingBatches(t, at(0, "kept"), at(2, "mine"), at(3, "last"))
		path := l.disk.folder.fileAt(0, logSuffix)
		overwrite(t, path, bytes.Index(bytesOf(t, path), []byte("mine")), 'M')
		damaged := bytesOf(t, path)
		require.False(t, mendFrom(t, l.Examine(0), holdingBatches(t, theirs...)), name)
		require.Equal(t, damaged, bytesOf(t, path), name)

		lessCompacted := holdingBatches(t, at(0, "kept"), at(1, "gone"), at(2, "mine"), at(3, "last"))
		require.True(t, mendFrom(t, l.Examine(0), lessCompacted), name)
		require.Equal(t, []byte(slices.Concat(at(0, "kept"), at(2, "mine"), at(3, "last"))), bytesOf(t, path))
	}
}

func TestAKnownFlawIsNeverServedAndTheRestIs(t *testing.T) {
	t.Parallel()
	l := fill(t, openLog(t, t.TempDir(), keepAll), 10)
	flipBit(t, l.disk.folder.fileAt(0, logSuffix), 8*(4*batchBytes+15)) // Its leader epoch.
	l.Distrust(runToEnd(t, l.Examine(0)))
	require.Len(t, contents(t, read(t, l, 0, 1<<20)), 4*batchBytes)
	_, err := l.Read(4, l.End(), 1<<20, true)
	require.ErrorContains(t, err, "at byte 400")
	require.Len(t, contents(t, read(t, l, 5, 1<<20)), 5*batchBytes)
}

func TestDerivedFilesAreWrittenAgainAsTheyWere(t *testing.T) {
	t.Parallel()
	config := fiveBatches
	config.Findings = findings.NewBook(nil)
	l := fill(t, openLog(t, t.TempDir(), config), 13)
	syncLog(t, l)
	f := l.disk.folder
	paths := []string{
		f.fileAt(5, indexSuffix), f.fileAt(5, timeIndexSuffix), f.fileAt(5, snapshotSuffix),
		f.file(checkpointFile), f.file(metadataFile),
	}
	for _, path := range paths {
		original := bytesOf(t, path)
		flipBit(t, path, 8*(len(original)-6))
		for e := l.Examine(0); e != nil; e = l.Examine(e.Base() + 1) {
			if runToEnd(t, e).NeedsRebuild() {
				require.NoError(t, l.Rebuild(e))
			}
		}
		require.True(t, l.NeedsSync(), path)
		syncLog(t, l)
		require.Equal(t, original, bytesOf(t, path), path)
	}
	require.Len(t, config.Findings.List(), len(paths))
}

func TestAFoldersOwnFilesAreWrittenAgainWhateverItsLogHasDone(t *testing.T) {
	t.Parallel()
	// The scrub may never get to the active segment of a log that grows, so only the first is examined.
	requireMended := func(t *testing.T, l *Log, file string) {
		path := l.disk.folder.file(file)
		original := bytesOf(t, path)
		flipBit(t, path, 8*13)
		e := runToEnd(t, l.Examine(0))
		require.True(t, e.NeedsRebuild())
		require.NoError(t, l.Rebuild(e))
		syncLog(t, l)
		require.Equal(t, original, bytesOf(t, path))
	}
	t.Run("it has never been synced", func(t *testing.T) {
		l := openLog(t, t.TempDir(), fiveBatches)
		require.False(t, runToEnd(t, l.Examine(0)).NeedsRebuild(), "it needs no checkpoint yet")
		requireMended(t, l, metadataFile)
	})
	t.Run("it has rolled", func(t *testing.T) {
		l := fill(t, openLog(t, t.TempDir(), fiveBatches), 13)
		syncLog(t, l)
		requireMended(t, l, metadataFile)
	})
	for _, file := range []string{metadataFile, checkpointFile} {
		t.Run("it was opened without its topic id/"+file, func(t *testing.T) {
			l := fill(t, openLog(t, t.TempDir(), fiveBatches), 2)
			require.NoError(t, l.Close())
			require.NoError(t, os.Remove(l.disk.folder.file(metadataFile)))
			requireMended(t, openLog(t, l.disk.folder.parent(), fiveBatches), file)
		})
	}
}

func TestAnIndexThatIsDamagedWhileInUseMisleadsNoRead(t *testing.T) {
	t.Parallel()
	l := fill(t, openLog(t, t.TempDir(), fiveBatches), 6)
	syncLog(t, l)
	path := l.disk.folder.fileAt(0, indexSuffix)
	for bit := range 8 * len(bytesOf(t, path)) {
		flipBit(t, path, bit)
		l.segments[0].offsets.window = nil
		for offset := range batch.Offset(5) {
			require.Equal(t, []byte(numbered(t, offset)), contents(t, read(t, l, offset, batchBytes)), "bit %d", bit)
		}
		if l.NeedsSync() {
			syncLog(t, l)
		} else {
			flipBit(t, path, bit)
		}
	}
}

func TestAFlippedBitInTheTopicIDDoesNotMakeAStrayOfAReplica(t *testing.T) {
	t.Parallel()
	l := fill(t, openLog(t, t.TempDir(), keepAll), 2)
	require.NoError(t, l.Close())
	f := l.disk.folder
	flipBit(t, f.file(metadataFile), 8*(len(metadataPrefix)+5)+1)
	names, err := List(f.parent())
	require.NoError(t, err)
	require.Equal(t, []Name{orders}, names)
	require.EqualValues(t, 2, openLog(t, f.parent(), keepAll).End())
}

func TestAFlippedBitThatLeavesTheTopicIDAsItWasIsMendedToo(t *testing.T) {
	t.Parallel()
	l := fill(t, openLog(t, t.TempDir(), keepAll), 2)
	require.NoError(t, l.Close())
	f := l.disk.folder
	sound := metadataPrefix + idText(orders.TopicID)
	last := len(sound) - 1
	require.NoError(t, os.WriteFile(f.file(metadataFile), append([]byte(sound[:last]), sound[last]+1), 0o644))
	require.EqualValues(t, 2, openLog(t, f.parent(), keepAll).End())
	mended, err := os.ReadFile(f.file(metadataFile))
	require.NoError(t, err)
	require.Equal(t, sound, string(mended))
}

func TestARaisedBaseOffsetInTheUnsyncedTailIsNoTornTail(t *testing.T) {
	t.Parallel()
	l, source := fill(t, openLog(t, t.TempDir(), keepAll), 5), fill(t, openLog(t, t.TempDir(), keepAll), 5)
	l.abandon()
	f := l.disk.folder
	flipBit(t, f.fileAt(0, logSuffix), 8*(2*batchBytes+5))
	_, err := Open(f.parent(), orders, keepAll, zerolog.Nop())
	var damaged *DamageError
	require.ErrorAs(t, err, &damaged)
	require.True(t, mendFrom(t, ExamineClosed(damaged), source))
	require.EqualValues(t, 5, openLog(t, f.parent(), keepAll).End())
}

func TestFilesThatAreSetAsideServeSalvageAndGoWithTheirReplica(t *testing.T) {
	t.Parallel()
	l := fill(t, openLog(t, t.TempDir(), fiveBatches), 7)
	require.NoError(t, l.Close())
	dir := l.disk.folder.parent()
	for range 2 { // The second time keeps the first's files.
		_, err := SetAside(dir, orders)
		require.NoError(t, err)
		require.NoError(t, fill(t, openLog(t, dir, fiveBatches), 2).Close())
	}
	salvaged, err := Salvage(t.Context(), dir, orders, 4, 1<<20)
	require.NoError(t, err)
	require.Equal(t, []byte(slices.Concat(numbered(t, 4), numbered(t, 5), numbered(t, 6))), salvaged)

	require.NoError(t, Remove(dir, orders))
	left, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	require.Empty(t, left)
}

// BenchmarkExamine is the scrub's work, from the page cache.
func BenchmarkExamine(b *testing.B) {
	for name, valueBytes := range map[string]int{"100B": 32, "16KiB": 16 << 10} {
		b.Run(name, func(b *testing.B) {
			l, one := openLog(b, b.TempDir(), Config{IndexIntervalBytes: 4096}), holding(b, make([]byte, valueBytes))
			for l.SizeBytes() < 32<<20 {
				_, err := l.Append(one, 0, 0)
				require.NoError(b, err)
			}
			syncLog(b, l)
			before := cpuTime(b)
			for b.Loop() {
				for e := l.Examine(0); !e.Done(); {
					_, err := e.Run(1 << 20)
					require.NoError(b, err)
				}
			}
			gibibytes := float64(b.N) * float64(l.SizeBytes()) / (1 << 30)
			b.ReportMetric((cpuTime(b)-before).Seconds()/gibibytes, "cpu-s/GiB")
		})
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
