package logdirs_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyAReplicaThatWasOnDiskAndNotRemovedByTheBrokerHasVanished(t *testing.T) {
	const kept, deleted, emptied, movedAway, onlyPlaced, unknown = 0, 1, 2, 3, 4, 5
	b := newBroker(t)
	folders := map[int32]string{}
	for _, partition := range []int32{kept, deleted, emptied, movedAway} {
		folders[partition] = filepath.Join(b.create(partition), name(partition).String())
	}
	_, err := b.Place(name(onlyPlaced))
	require.NoError(t, err)
	require.NoError(t, b.UpdateRosters(t.Context()))
	require.NoError(t, b.Remove(name(movedAway)))
	require.NoError(t, b.UpdateRosters(t.Context()))

	require.NoError(t, os.RemoveAll(folders[deleted]))
	require.NoError(t, os.RemoveAll(folders[emptied]))
	require.NoError(t, os.Mkdir(folders[emptied], 0o755))
	_, err = b.Place(name(deleted))
	assert.ErrorContains(t, err, "has been removed", "a log that is opened again does not start empty")

	vanished := func() (partitions []int32) {
		for partition := range int32(unknown + 1) {
			if b.Vanished(name(partition)) {
				partitions = append(partitions, partition)
			}
		}
		return partitions
	}
	for range 2 { // A run that ends before it has told the cluster forgets nothing.
		b.restart()
		assert.Equal(t, []int32{deleted, emptied}, vanished())
	}
	require.NoError(t, b.UpdateRosters(t.Context()))
	b.restart()
	assert.Empty(t, vanished())
}

func TestAReplicaIsEnteredOnceItsFolderExists(t *testing.T) {
	b := newBroker(t)
	_, err := b.Place(name(0))
	require.NoError(t, err)
	require.NoError(t, b.UpdateRosters(t.Context()))
	dir := b.create(0)
	require.NoError(t, b.UpdateRosters(t.Context()))
	require.NoError(t, os.RemoveAll(filepath.Join(dir, "t-0")))
	b.restart()
	assert.True(t, b.Vanished(name(0)))
}

func TestBesideADamagedRosterAnyMissingReplicaMayHaveVanished(t *testing.T) {
	b := newBroker(t)
	dir := b.create(0)
	require.NoError(t, b.UpdateRosters(t.Context()))
	require.NoError(t, os.Truncate(filepath.Join(dir, "tarn.replicas"), 12))
	b.restart()
	assert.False(t, b.Vanished(name(0)))
	assert.True(t, b.Vanished(name(1)))

	require.NoError(t, b.UpdateRosters(t.Context()))
	b.restart()
	assert.False(t, b.Vanished(name(1)))
}

func TestTheRosterNamesAReplicaWhoseCheckpointAndLabelAreBothDamaged(t *testing.T) {
	for _, mask := range []byte{0x02, 0x80} { // The label then has another id, or none.
		b := newBroker(t)
		folder := filepath.Join(b.create(0), name(0).String())
		require.NoError(t, b.UpdateRosters(t.Context()))
		for file, position := range map[string]int{"tarn.state": 12, "partition.metadata": 25} {
			content, err := os.ReadFile(filepath.Join(folder, file))
			require.NoError(t, err)
			content[position] ^= mask
			require.NoError(t, os.WriteFile(filepath.Join(folder, file), content, 0o644))
		}
		b.restart()
		assert.True(t, b.Holds(name(0)))
		assert.Len(t, b.Replicas(), 1)
	}
}
