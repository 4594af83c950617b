package locallog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

func rewrite(t *testing.T, path string, edit func([]byte) []byte) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, edit(data), 0o644))
}

func flip(position int) func([]byte) []byte {
	return func(data []byte) []byte {
		data[position] ^= 0x10
		return data
	}
}

func keepFirst(n int) func([]byte) []byte { return func(data []byte) []byte { return data[:n] } }

func filesOf(t *testing.T, f folder) map[string]string {
	entries, err := os.ReadDir(string(f))
	require.NoError(t, err)
	files := make(map[string]string)
	for _, entry := range entries {
		data, err := os.ReadFile(f.file(entry.Name()))
		require.NoError(t, err)
		files[entry.Name()] = string(data)
	}
	return files
}

func requireDamage(t *testing.T, err error, file string, position int64) {
	t.Helper()
	found, ok := errors.AsType[*DamageError](err)
	require.True(t, ok, "got %v", err)
	require.Equal(t, []any{file, position}, []any{found.File, found.Position}, found.Cause)
}

// crashed returns a log with segments at 0, 5, 10, 15 and 20, that ends at 24 and was synced at 12.
func crashed(t *testing.T) folder {
	l := fill(t, openLog(t, t.TempDir(), fiveBatches), 12)
	syncLog(t, l)
	fill(t, l, 12).abandon()
	return l.disk.folder
}

func TestATornTailIsCutOffAndLogged(t *testing.T) {
	for name, tear := range map[string]func([]byte) []byte{
		"in the header":  keepFirst(310),
		"in the records": keepFirst(399),
		"wrong bytes":    flip(390),
		"zeros":          func(data []byte) []byte { return append(data[:300], make([]byte, 4096)...) },
		"round a batch that a user stored": func(data []byte) []byte {
			outer := holding(t, append(numbered(t, 24), "padding"...))
			outer.Rebase(23, 0)
			return append(data[:300], outer[:len(outer)-3]...)
		},
	} {
		f := crashed(t)
		rewrite(t, f.fileAt(20, logSuffix), tear)
		var logged bytes.Buffer
		l, err := Open(f.parent(), orders, fiveBatches, zerolog.New(&logged))
		require.NoError(t, err, name)
		require.EqualValues(t, 23, l.End(), name)
		require.Contains(t, logged.String(), `"position":300`)
		require.Len(t, filesOf(t, f)["00000000000000000020.log"], 300)
		requireDuplicate(t, l, 22)
		l.abandon()
	}
}

func TestOtherDamageIsReportedAndNoFileChanges(t *testing.T) {
	for name, c := range map[string]struct {
		segment  batch.Offset
		edit     func([]byte) []byte // Nil deletes the segment.
		reported batch.Offset
		position int64
	}{
		"a sound batch follows":          {20, flip(180), 20, 100},
		"a length reaches past the file": {20, flip(109), 20, 100},
		"a sound segment follows":        {15, keepFirst(450), 15, 400},
		"before the recovery point":      {10, flip(180), 10, 100},
		"shorter than was synced":        {10, keepFirst(100), 10, 100},
		"a closed segment is short":      {0, keepFirst(400), 0, 400},
		"the first segment is missing":   {0, nil, 0, 0},
		"a synced segment is missing":    {5, nil, 5, 0},
		"an unsynced segment is missing": {15, nil, 10, 500},
	} {
		t.Run(name, func(t *testing.T) {
			f := crashed(t)
			if c.edit == nil {
				require.NoError(t, os.Remove(f.fileAt(c.segment, logSuffix)))
			} else {
				rewrite(t, f.fileAt(c.segment, logSuffix), c.edit)
			}
			before := filesOf(t, f)
			_, err := Open(f.parent(), orders, fiveBatches, zerolog.Nop())
			requireDamage(t, err, f.fileAt(c.reported, logSuffix), c.position)
			require.Equal(t, before, filesOf(t, f))
		})
	}
}

func TestABadCheckpointIsRefusedAndKept(t *testing.T) {
	for position, message := range map[int]string{7: "format version has changed to 17", 30: "checksum does not match"} {
		f := crashed(t)
		rewrite(t, f.file(checkpointFile), flip(position))
		before := filesOf(t, f)
		_, err := Open(f.parent(), orders, fiveBatches, zerolog.Nop())
		require.ErrorContains(t, err, message)
		require.Equal(t, before, filesOf(t, f))
	}
}

func TestACheckpointOfAnotherVersionIsRefusedByNameAndIsNoDamage(t *testing.T) {
	f := crashed(t)
	rewrite(t, f.file(checkpointFile), func(data []byte) []byte {
		data = data[:len(data)-crc32.Size]
		data[len(checkpointMagic)] = 17
		return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
	})
	_, err := Open(f.parent(), orders, fiveBatches, zerolog.Nop())
	require.ErrorContains(t, err, "format version 17")
	require.NotErrorAs(t, err, new(*DamageError))
}

func TestOldDamageIsFoundBeforeItIsServed(t *testing.T) {
	f := crashed(t)
	rewrite(t, f.fileAt(0, logSuffix), flip(280))
	l := openLog(t, f.parent(), fiveBatches)
	require.Len(t, contents(t, read(t, l, 0, 999)), 2*batchBytes)
	_, err := l.Read(2, l.End(), 999, true)
	requireDamage(t, err, f.fileAt(0, logSuffix), 200)
	require.Len(t, contents(t, read(t, l, 3, 999)), 2*batchBytes)
}

func TestBadIndexesAreRebuiltAsTheyWere(t *testing.T) {
	l := fill(t, openLog(t, t.TempDir(), fiveBatches), 17)
	require.NoError(t, l.Close())
	f := l.disk.folder
	before := filesOf(t, f)
	rewrite(t, f.fileAt(0, indexSuffix), flip(7))
	rewrite(t, f.fileAt(5, timeIndexSuffix), flip(7))
	require.NoError(t, os.Remove(f.fileAt(10, indexSuffix)))

	l = openLog(t, f.parent(), fiveBatches)
	for n := range batch.Offset(17) {
		found, _, err := l.From(0).FindTime(int64(n), l.End())
		require.NoError(t, err)
		require.Equal(t, n, found.Offset)
	}
	require.NoError(t, l.Close())
	require.Equal(t, before, filesOf(t, f))
}

func TestTruncationRebuildsProducersWithoutEarlierSegments(t *testing.T) {
	f := crashed(t)
	l := openLog(t, f.parent(), fiveBatches)
	syncLog(t, l)
	rewrite(t, f.fileAt(0, logSuffix), flip(16)) // A scan from the start would fail here.
	require.NoError(t, l.TruncateTo(16))
	requireDuplicate(t, l, 11)

	rewrite(t, f.fileAt(10, snapshotSuffix), flip(20))
	require.NoError(t, l.TruncateTo(11))
	requireDuplicate(t, l, 6)
}

func TestACrashDuringTruncationIsNotDamage(t *testing.T) {
	f := crashed(t)
	l := openLog(t, f.parent(), fiveBatches)
	syncLog(t, l)
	before := filesOf(t, f)
	require.NoError(t, l.TruncateTo(7))
	l.abandon()
	for _, name := range []string{"00000000000000000005.log", "00000000000000000010.log"} {
		require.NoError(t, os.WriteFile(f.file(name), []byte(before[name]), 0o644))
	}
	requireDuplicate(t, openLog(t, f.parent(), fiveBatches), 14)
}

func TestAnInterruptedResetIsFinishedAtTheNextStart(t *testing.T) {
	l := fill(t, openLog(t, t.TempDir(), fiveBatches), 12)
	require.NoError(t, l.declareEmpty(7, new(producer.Table)))
	l.abandon()
	l = openLog(t, l.disk.folder.parent(), fiveBatches)
	require.Equal(t, []batch.Offset{7, 7}, []batch.Offset{l.Start(), l.End()})
	require.Equal(t, []batch.Offset{7}, segmentFiles(t, l))
}

func TestASegmentThatIsDatedAheadOfTheClockStillRolls(t *testing.T) {
	f := crashed(t)
	nextYear := time.Now().AddDate(1, 0, 0)
	require.NoError(t, os.Chtimes(f.fileAt(20, logSuffix), nextYear, nextYear))
	l, err := Open(f.parent(), orders, fiveBatches, zerolog.Nop())
	require.NoError(t, err)
	defer l.abandon()
	require.NoError(t, l.RollIfOlder(1000, time.Now().Add(time.Minute).UnixMilli()))
	require.EqualValues(t, 24, l.active().Base)
}
