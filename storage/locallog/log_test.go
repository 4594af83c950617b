package locallog

import (
	"bytes"
	"io"
	"math"
	"net"
	"path/filepath"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

const batchBytes = 100 // Of what numbered returns.

var (
	orders      = Name{Topic: "orders", TopicID: [16]byte{1}, Partition: 3}
	keepAll     = Config{IndexIntervalBytes: 150, RetentionMs: -1, RetentionBytes: -1}
	fiveBatches = Config{SegmentBytes: 5 * batchBytes, IndexIntervalBytes: 150, RetentionMs: -1, RetentionBytes: -1}
)

func openLog(t testing.TB, dir string, config Config) *Log {
	t.Helper()
	l, err := Open(dir, orders, config, zerolog.Nop())
	require.NoError(t, err)
	t.Cleanup(l.abandon)
	return l
}

// numbered returns a batch of one record from producer 7, whose offset, sequence and time are n.
func numbered(t testing.TB, n batch.Offset) batch.Batch {
	b, err := batch.Build([]batch.Record{{Timestamp: int64(n), Value: make([]byte, 32)}},
		batch.Options{Producer: &batch.Producer{ID: 7, BaseSequence: int32(n)}})
	require.NoError(t, err)
	b.Rebase(n, 0)
	return b
}

func holding(t testing.TB, value []byte) batch.Batch {
	b, err := batch.Build([]batch.Record{{Value: value}}, batch.Options{})
	require.NoError(t, err)
	return b
}

func fill(t testing.TB, l *Log, batches int) *Log {
	for range batches {
		_, err := l.Append(numbered(t, l.End()), max(l.EpochAt(l.End()), 0), 0)
		require.NoError(t, err)
	}
	return l
}

func syncLog(t testing.TB, l *Log) {
	s := l.BeginSync()
	require.NoError(t, s.Run())
	l.FinishSync(s)
}

func read(t testing.TB, l *Log, from batch.Offset, maxBytes int) *Section {
	section, err := l.Read(from, l.End(), maxBytes, false)
	require.NoError(t, err)
	return section
}

func contents(t require.TestingT, section *Section) []byte {
	defer section.Release()
	data := make([]byte, section.Size())
	require.NoError(t, section.ReadInto(data))
	return data
}

func segmentFiles(t testing.TB, l *Log) []batch.Offset {
	files, err := l.disk.folder.offsets()
	require.NoError(t, err)
	return files[logSuffix]
}

func requireDuplicate(t *testing.T, l *Log, n batch.Offset) {
	t.Helper()
	first, duplicate, err := l.Producers().Check(producer.StampOf(numbered(t, n)))
	require.NoError(t, err)
	require.True(t, duplicate)
	require.Equal(t, n, first.Base)
}

func TestReadKeepsToItsLimits(t *testing.T) {
	l := fill(t, openLog(t, t.TempDir(), fiveBatches), 8)
	for _, c := range []struct {
		from, upTo        batch.Offset
		maxBytes, batches int
		atLeastOne, more  bool
	}{
		{0, 8, 299, 2, false, true}, {0, 8, 99, 0, false, false}, {0, 8, 0, 1, true, true}, {1, 3, 999, 2, false, false},
		{3, 8, 999, 2, false, true}, {3, 5, 999, 2, false, false}, {5, 9, 999, 3, false, false}, {8, 8, 999, 0, true, false},
	} {
		section, err := l.Read(c.from, c.upTo, c.maxBytes, c.atLeastOne)
		require.NoError(t, err)
		require.Equal(t, []any{c.batches * batchBytes, c.more}, []any{section.Size(), section.More()}, "%+v", c)
		section.Release()
	}
}

func TestEveryOffsetAndTimeIsFoundThroughALongIndex(t *testing.T) {
	const batches = 12_000
	l := fill(t, openLog(t, t.TempDir(), keepAll), batches-500)
	syncLog(t, l)
	fill(t, l, 500)
	for i := range batch.Offset(2 * batches) {
		n := i
		if i >= batches {
			n = i * 7919 % batches
		}
		require.Equal(t, n, batch.Batch(contents(t, read(t, l, n, batchBytes))).BaseOffset())
		found, _, err := l.From(0).FindTime(int64(n), batches)
		require.NoError(t, err)
		require.Equal(t, n, found.Offset)
	}
}

func TestASectionIsSentWholeWhileItsLogChangesAndVanishes(t *testing.T) {
	dir := t.TempDir()
	l := fill(t, openLog(t, dir, keepAll), 1)
	large := holding(t, bytes.Repeat([]byte("0123456"), 2<<20)) // More than a socket buffers.
	_, err := l.Append(large, 0, 0)
	require.NoError(t, err)
	section := read(t, l, 1, math.MaxInt)
	defer section.Release()

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	sender, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	receiver, err := listener.Accept()
	require.NoError(t, err)
	defer receiver.Close()
	var sending errgroup.Group
	sending.Go(func() error {
		defer sender.Close()
		return section.SendTo(sender)
	})
	fill(t, l, 10).abandon()
	require.NoError(t, Remove(dir, orders))

	received, err := io.ReadAll(receiver)
	require.NoError(t, err)
	require.NoError(t, sending.Wait())
	var copied bytes.Buffer
	require.NoError(t, section.SendTo(&copied))
	require.True(t, bytes.Equal(large, received) && bytes.Equal(large, copied.Bytes()))
}

func TestASectionNeverYieldsWhatReplacedItsBatches(t *testing.T) {
	l := fill(t, openLog(t, t.TempDir(), keepAll), 4)
	below, across := read(t, l, 0, 2*batchBytes), read(t, l, 0, 3*batchBytes)
	defer across.Release()
	require.NoError(t, l.TruncateTo(2))
	fill(t, l, 2)
	require.Len(t, contents(t, below), 2*batchBytes)
	require.ErrorIs(t, across.SendTo(io.Discard), ErrTruncated)
}

func TestAFollowerRefusesBadBatchesAndStoresNothing(t *testing.T) {
	l := fill(t, openLog(t, t.TempDir(), keepAll), 2)
	corrupt := numbered(t, 3)
	corrupt[80]++
	require.ErrorIs(t, l.AppendReplicated(append(numbered(t, 2), corrupt...), 0), kerr.CorruptMessage)
	require.ErrorIs(t, l.AppendReplicated(append(numbered(t, 2), numbered(t, 2)...), 0), kerr.OffsetOutOfRange)
	require.ErrorIs(t, l.AppendReplicated(numbered(t, 1), 0), kerr.OffsetOutOfRange)
	require.EqualValues(t, 2, l.End())
}

func TestAFollowerCanStartInsideABatchAndSkipFar(t *testing.T) {
	l := openLog(t, t.TempDir(), keepAll)
	require.NoError(t, l.ResetTo(11))
	b, err := batch.Build(make([]batch.Record, 3), batch.Options{})
	require.NoError(t, err)
	b.Rebase(10, 0)
	require.NoError(t, l.AppendReplicated(b, 0))
	require.EqualValues(t, 11, l.Start())
	require.EqualValues(t, b, contents(t, read(t, l, 11, 999)))

	require.NoError(t, l.AppendReplicated(append(numbered(t, 1<<33), numbered(t, 1<<33+1)...), 0))
	require.EqualValues(t, numbered(t, 1<<33), contents(t, read(t, l, 13, batchBytes)))
}

func TestEpochsEndWhereTheNextBegins(t *testing.T) {
	l := openLog(t, t.TempDir(), keepAll)
	for _, epoch := range []batch.LeaderEpoch{2, 5} {
		l.BeginEpoch(epoch)
		fill(t, l, 10)
	}
	l.BeginEpoch(6)
	l.BeginEpoch(8)
	require.EqualValues(t, 5, l.LastEpoch())
	for asked, want := range map[batch.LeaderEpoch][2]int64{
		-1: {-1, -1}, 1: {1, 0}, 2: {2, 10}, 4: {2, 10}, 5: {5, 20}, 6: {5, 20}, 8: {8, 20}, 9: {-1, -1},
	} {
		epoch, end := l.EndOfEpoch(asked)
		require.Equal(t, want, [2]int64{int64(epoch), int64(end)}, "epoch %d", asked)
	}
}

func TestSegmentsRollByAgeAndByIndexSize(t *testing.T) {
	require.Equal(t, []batch.Offset{0, 4, 8}, segmentFiles(t, fill(t, openLog(t, t.TempDir(), Config{SegmentMs: 3, IndexIntervalBytes: 4096}), 9)))
	require.Equal(t, []batch.Offset{0, 3, 6}, segmentFiles(t, fill(t, openLog(t, t.TempDir(), Config{IndexMaxBytes: 36}), 9)))
}

func TestRetentionStopsAtTheHighWatermarkAndKeepsProducers(t *testing.T) {
	dir, config := t.TempDir(), fiveBatches
	config.RetentionMs = 100
	l := fill(t, openLog(t, dir, config), 12)
	for _, step := range []struct {
		committed batch.Offset
		nowMs     int64
		left      []batch.Offset
	}{{9, 104, []batch.Offset{0, 5, 10}}, {9, 999, []batch.Offset{5, 10}}, {12, 999, []batch.Offset{12}}} {
		l.SetHighWatermark(step.committed)
		_, err := l.DropSegmentsBefore(l.Expiry(step.nowMs, nil))
		require.NoError(t, err)
		require.True(t, l.NeedsSync())
		syncLog(t, l)
		require.False(t, l.Dirty())
		require.Equal(t, step.left, segmentFiles(t, l))
	}
	l.abandon()
	l = openLog(t, dir, config)
	requireDuplicate(t, l, 11)
	_, err := l.Read(11, 12, 999, true)
	require.ErrorIs(t, err, kerr.OffsetOutOfRange)
}

func TestASyncMayRunWhileTheLogIsTruncated(t *testing.T) {
	dir := t.TempDir()
	l := openLog(t, dir, fiveBatches)
	for round := range batch.Offset(5) {
		s := fill(t, l, 12).BeginSync()
		var running errgroup.Group
		running.Go(s.Run)
		require.NoError(t, l.TruncateTo(round))
		fill(t, l, 1)
		require.NoError(t, running.Wait())
		l.FinishSync(s)
		require.Equal(t, round, s.End())
		require.EqualValues(t, 1, l.Unsynced())
	}
	l.abandon()
	require.EqualValues(t, 5, openLog(t, dir, fiveBatches).End())
}

func TestCreatingAndClosingAnUnusedLogWritesNoCheckpoint(t *testing.T) {
	dir := t.TempDir()
	l := openLog(t, dir, keepAll)
	l.BeginEpoch(0)
	require.NoError(t, l.Close())
	require.NoFileExists(t, filepath.Join(dir, "orders-3", checkpointFile))
}

func BenchmarkAppendAndReadTheTail(b *testing.B) {
	l, one := openLog(b, b.TempDir(), Config{IndexIntervalBytes: 4096}), numbered(b, 0)
	b.ReportAllocs()
	for b.Loop() {
		base, err := l.Append(one, 0, 0)
		if err != nil {
			b.Fatal(err)
		}
		section, _ := l.Read(base, base+1, 1<<20, true)
		section.Release()
	}
}
