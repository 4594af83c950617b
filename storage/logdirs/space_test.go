package logdirs

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/locallog"
)

func TestRecordsNeverEatIntoTheReserve(t *testing.T) {
	for total, reserve := range map[int64]int64{80 << 20: 10 << 20, 1 << 40: 256 << 20} {
		const recordBytes = 300_000
		usable, now, looks := reserve+30<<20, time.Now(), 0
		s := space{measure: func() Usage { looks++; return Usage{TotalBytes: total, AvailableBytes: usable} }}
		for s.take(now, recordBytes) {
			usable -= recordBytes
		}
		require.GreaterOrEqual(t, usable, reserve)
		require.Less(t, usable, reserve+recordBytes)
		require.False(t, s.take(now, recordBytes))
		require.LessOrEqual(t, looks, 10, "the volume is not measured for each append or refusal")

		usable += 20 << 20
		require.True(t, s.take(now.Add(allowanceLifetime), 15<<20), "writes resume when space returns")
		usable = reserve
		require.False(t, s.take(now.Add(2*allowanceLifetime), 1), "another program's files count too")
	}
}

func TestAVolumeOfUnknownSizeTakesRecords(t *testing.T) {
	s := space{measure: func() Usage { return Usage{} }}
	require.True(t, s.take(time.Now(), 1<<30))
}

func TestANewReplicaGoesWhereThereIsRoomOrWaits(t *testing.T) {
	withUsable := func(path string, bytes int64) *dir {
		return &dir{path: path, space: space{measure: func() Usage { return Usage{TotalBytes: 1 << 40, AvailableBytes: bytes} }}}
	}
	name := locallog.Name{Topic: "t"}
	s := &Set{dirs: []*dir{withUsable("full", maxReserveBytes)}, replicas: map[locallog.Name]*dir{}}
	_, err := s.Place(name)
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.ErrorIs(t, s.Admit("full", 1), syscall.ENOSPC)
	require.NoError(t, s.Admit("full", 0))
	require.NoError(t, s.AdmitCopy("full", maxReserveBytes/2))
	require.ErrorIs(t, s.AdmitCopy("full", maxReserveBytes/2+1), syscall.ENOSPC)
	require.False(t, s.Holds(name))

	s.dirs = append(s.dirs, withUsable("roomy", 1<<30))
	s.dirs[1].replicas = 100
	path, err := s.Place(name)
	require.NoError(t, err)
	require.Equal(t, "roomy", path)
}
