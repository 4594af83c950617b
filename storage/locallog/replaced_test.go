package locallog

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/batch"
)

func TestABackupRenamedOverTheActiveSegmentLosesNoLaterBatch(t *testing.T) {
	for name, next := range map[string]func(*Log){
		"examined": func(l *Log) { require.NoError(t, l.FollowReplacement()) },
		"synced":   func(l *Log) { syncLog(t, l) },
		"rolled":   func(l *Log) { fill(t, l, 3) },
		"cut":      func(l *Log) { require.NoError(t, l.TruncateTo(3)) },
		"closed":   func(l *Log) { require.NoError(t, l.Close()) },
	} {
		dir := t.TempDir()
		l := fill(t, openLog(t, dir, fiveBatches), 2)
		path := l.disk.folder.fileAt(0, logSuffix)
		require.NoError(t, os.WriteFile(path+".backup", bytesOf(t, path), 0o644))
		syncLog(t, fill(t, l, 1))
		flipBit(t, path, 8*90)
		require.NoError(t, os.Rename(path+".backup", path))
		next(fill(t, l, 1))
		end := l.End()
		l.abandon()

		l = openLog(t, dir, fiveBatches)
		require.Equal(t, end, l.End(), name)
		require.Nil(t, runToEnd(t, l.Examine(0)).Flaw(), name)
	}
}

func TestAReplacementThatCannotBeWrittenLeavesTheLogItsBatches(t *testing.T) {
	l := fill(t, openLog(t, t.TempDir(), keepAll), 3)
	path := l.disk.folder.fileAt(0, logSuffix)
	original := bytesOf(t, path)
	require.NoError(t, os.Remove(path))
	require.NoError(t, os.Mkdir(path, 0o755))
	require.ErrorIs(t, l.BeginSync().Run(), kerr.KafkaStorageError)

	require.NoError(t, os.Remove(path))
	require.NoError(t, os.WriteFile(path, nil, 0o644))
	syncLog(t, l)
	require.Equal(t, original, bytesOf(t, path))
}

func TestDamageIsNeverReportedPastABatchWhoseOffsetsAreWrong(t *testing.T) {
	const batchBytes = 100
	for wrong := range batch.Offset(4) {
		dir := t.TempDir()
		l := fill(t, openLog(t, dir, keepAll), 20)
		path, position := l.disk.folder.fileAt(0, logSuffix), int64(wrong)*batchBytes
		overwrite(t, path, int(position)+7, byte(wrong)+2)
		requireDamage(t, runToEnd(t, l.Examine(0)).Flaw(), path, position)

		l.abandon()
		_, err := Open(dir, orders, keepAll, l.logger)
		requireDamage(t, err, path, position)
	}
}
