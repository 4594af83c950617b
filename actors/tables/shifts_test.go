package tables

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestManyTablesCommitInShiftsAndEachOnceInItsInterval(t *testing.T) {
	const every = 10 * time.Second
	start := time.Date(2026, 3, 1, 12, 0, 3, 0, time.UTC)
	for tables, wantShifts := range map[int]int{1: 1, 20: 1, 60: 3, 200: 10, 1000: 10} {
		dueAt := map[time.Time]int{}
		for i := range tables {
			began, appends := start, 0
			for now := start; now.Sub(start) <= 3*every; now = now.Add(tableTick) {
				if shiftOf(fmt.Sprint("default.t", i), tables, every, began).isOver(now) {
					require.LessOrEqual(t, now.Sub(began), every)
					began = now
					appends++
					dueAt[now]++
				}
			}
			require.Equal(t, 3, appends)
		}
		require.Len(t, dueAt, 3*wantShifts)
		for _, due := range dueAt {
			require.LessOrEqual(t, due, 2*tables/wantShifts)
		}
	}
}
