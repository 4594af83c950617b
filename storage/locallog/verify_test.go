package locallog

import (
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/batch"
)

// The bytes of a batch that its checksum leaves out: the base offset, and the leader epoch.
var uncovered = []int{0, 1, 2, 3, 4, 5, 6, 7, 12, 13, 14, 15}

func copying(t *testing.T, offsets []batch.Offset) *Log {
	var batches []batch.Batch
	for _, offset := range offsets {
		batches = append(batches, numbered(t, offset))
	}
	l := openLog(t, t.TempDir(), Config{RetentionMs: -1, RetentionBytes: -1, IndexIntervalBytes: 4096})
	require.NoError(t, l.AppendReplicated(slices.Concat(batches...), 0))
	return l
}

// requireNoWrongRead reads from each offset, one batch and then all. It may be refused, but not misled.
func requireNoWrongRead(t *testing.T, l *Log, offsets []batch.Offset, original []byte) {
	for from := range l.End() {
		first, _ := slices.BinarySearch(offsets, from)
		for _, maxBytes := range []int{batchBytes, math.MaxInt32} {
			section, err := l.Read(from, l.End(), maxBytes, true)
			if err != nil {
				continue
			}
			want := original[first*batchBytes : min(first*batchBytes+section.Size(), len(original))]
			sent := make([]byte, section.Size())
			require.NoError(t, section.readAt(sent, 0))
			if section.CheckHeaders() == nil {
				require.Equal(t, want, sent, "sent from %d", from)
			}
			if section.Check() == nil {
				require.Equal(t, want, sent, "sent to a consumer from %d", from)
			}
			if section.ReadInto(sent) == nil {
				require.Equal(t, want, sent, "loaded from %d", from)
			}
			section.Release()
		}
	}
}

func TestNoReaderIsSentAChangedOffsetOrEpochAndEachIsMended(t *testing.T) {
	t.Parallel()
	for name, offsets := range map[string][]batch.Offset{
		"without gaps": {0, 1, 2, 3, 4},
		"compacted":    {2, 5, 6, 7, 12, 14, 19},
	} {
		l, source := copying(t, offsets), copying(t, offsets)
		path := l.disk.folder.fileAt(0, logSuffix)
		original := bytesOf(t, path)
		for i := range offsets {
			for bit := range 8 * len(uncovered) {
				if at := uncovered[bit/8]; at%4 != 3 && bit%8 != 0 {
					continue // One of a byte's high bits stands for all.
				}
				flipBit(t, path, 8*(i*batchBytes+uncovered[bit/8])+bit%8)
				recent := l.recent
				requireNoWrongRead(t, l, offsets, original)
				l.recent = recentBatches{}
				requireNoWrongRead(t, l, offsets, original)
				l.recent = recent

				e := runToEnd(t, l.Examine(0))
				require.NotNil(t, e.Flaw(), "%s: bit %d of batch %d", name, bit, i)
				require.True(t, mendFrom(t, e, source), "%s: bit %d of batch %d", name, bit, i)
				require.Equal(t, original, bytesOf(t, path))
			}
		}
	}
}

func TestAfterACrashALastBatchMaySkipOffsetsOnlyIfItDidBefore(t *testing.T) {
	t.Parallel()
	replicated := keepAll
	replicated.OthersComplete = true
	l := copying(t, []batch.Offset{0, 1, 6})
	l.abandon()
	require.EqualValues(t, 7, openLog(t, l.disk.folder.parent(), replicated).End())

	l = copying(t, []batch.Offset{0, 1, 2})
	l.abandon()
	flipBit(t, l.disk.folder.fileAt(0, logSuffix), 8*(2*batchBytes+7)+2) // From 2 to 6.
	require.EqualValues(t, 2, openLog(t, l.disk.folder.parent(), replicated).End())
}

func TestTheLastCopyOfABatchAfterAGapIsKeptWithoutAnIndex(t *testing.T) {
	t.Parallel()
	l := copying(t, []batch.Offset{0, 1, 6})
	l.abandon()
	require.NoError(t, os.Remove(l.disk.folder.fileAt(0, indexSuffix)))
	require.EqualValues(t, 7, openLog(t, l.disk.folder.parent(), keepAll).End())
}

func TestTheLastCopyOfABatchWhoseBaseOffsetWasRaisedIsNeitherServedNorCutOff(t *testing.T) {
	t.Parallel()
	alone := keepAll
	alone.GapsIndexed = true
	l := copying(t, []batch.Offset{0, 1, 6})
	l.abandon()
	require.EqualValues(t, 7, openLog(t, l.disk.folder.parent(), alone).End())

	l = copying(t, []batch.Offset{0, 1, 2})
	l.abandon()
	path := l.disk.folder.fileAt(0, logSuffix)
	flipBit(t, path, 8*(2*batchBytes+7)+2) // From 2 to 6.
	before := filesOf(t, l.disk.folder)
	_, err := Open(l.disk.folder.parent(), orders, alone, l.logger)
	requireDamage(t, err, path, 2*batchBytes)
	require.Equal(t, before, filesOf(t, l.disk.folder))
}

// BenchmarkCheck is what a fetch pays before sendfile, from the page cache.
func BenchmarkCheck(b *testing.B) {
	checks := map[string]func(*Section) error{"consumer": (*Section).Check, "follower": (*Section).CheckHeaders}
	for name, valueBytes := range map[string]int{"100B": 32, "16KiB": 16 << 10, "256KiB": 256 << 10} {
		l, one := openLog(b, b.TempDir(), Config{IndexIntervalBytes: 4096}), holding(b, make([]byte, valueBytes))
		for l.SizeBytes() < 32<<20 {
			_, err := l.Append(one, 0, 0)
			require.NoError(b, err)
		}
		for reader, check := range checks {
			b.Run(name+"/"+reader, func(b *testing.B) {
				section := read(b, l, 0, 32<<20)
				defer section.Release()
				before := cpuTime(b)
				for b.Loop() {
					require.NoError(b, check(section))
				}
				gibibytes := float64(b.N) * float64(section.Size()) / (1 << 30)
				b.ReportMetric((cpuTime(b)-before).Seconds()/gibibytes, "cpu-s/GiB")
			})
		}
	}
}
