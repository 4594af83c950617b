package locallog

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/batch"
)

func logsSharing(t testing.TB, count, descriptors int) (logs []*Log) {
	config := fiveBatches
	config.Descriptors = NewDescriptors(descriptors)
	for range count {
		logs = append(logs, openLog(t, t.TempDir(), config))
	}
	return logs
}

func openFilesOf(logs []*Log) (count int) {
	for _, l := range logs {
		if l.file.handle != nil {
			count++
		}
	}
	return count
}

func TestLogsThatOutnumberTheDescriptorsKeepEveryBatch(t *testing.T) {
	const batches = 22
	logs := logsSharing(t, 12, 4)
	var writers sync.WaitGroup
	for _, l := range logs {
		writers.Go(func() { fill(t, l, batches) })
	}
	writers.Wait()
	require.LessOrEqual(t, openFilesOf(logs), 4)

	for _, l := range logs {
		require.NoError(t, l.TruncateTo(batches-1))
	}
	for _, l := range logs {
		fill(t, l, 1)
		for offset := range batch.Offset(batches) {
			require.EqualValues(t, numbered(t, offset), contents(t, read(t, l, offset, batchBytes)))
		}
	}
}

func TestABusyLogKeepsItsDescriptorWhileIdleOnesComeAndGo(t *testing.T) {
	logs := logsSharing(t, 12, 4)
	busy, descriptors := logs[11], logs[11].descriptors
	busy.Configure(keepAll)
	for _, idle := range logs[:8] {
		fill(t, busy, 1)
		fill(t, idle, 1)
	}
	require.EqualValues(t, 8, descriptors.Reopened())
}

func TestSectionsTakeHalfOfTheDescriptorsAndThenOnlyOneForEachFetch(t *testing.T) {
	logs := logsSharing(t, 4, 4)
	for _, l := range logs {
		fill(t, l, 1)
	}
	first, second := read(t, logs[0], 0, batchBytes), read(t, logs[1], 0, batchBytes)
	require.NotNil(t, second)
	defer second.Release()
	require.LessOrEqual(t, openFilesOf(logs), 2)
	require.Nil(t, read(t, logs[2], 0, batchBytes))

	needed, err := logs[2].Read(0, 1, batchBytes, true)
	require.NoError(t, err)
	require.EqualValues(t, numbered(t, 0), contents(t, needed))
	require.EqualValues(t, numbered(t, 0), contents(t, first))
	require.EqualValues(t, numbered(t, 0), contents(t, read(t, logs[3], 0, batchBytes)))
}

// BenchmarkAppendAfterGivingUpTheDescriptor compares logs that keep their files with ones that never can.
func BenchmarkAppendAfterGivingUpTheDescriptor(b *testing.B) {
	for name, descriptors := range map[string]int{"kept": 8, "reopened": 2} {
		b.Run(name, func(b *testing.B) {
			logs, records := logsSharing(b, 8, descriptors), holding(b, make([]byte, 100))
			for _, l := range logs {
				l.Configure(keepAll)
			}
			for i := 0; b.Loop(); i++ {
				_, err := logs[i%len(logs)].Append(records, 0, 0)
				require.NoError(b, err)
			}
		})
	}
}
