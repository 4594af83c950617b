package current

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// batchOf numbers the changes' rows and offsets.
func batchOf(changes ...Change) []Change {
	rows, offsets := int32(0), map[int32]int64{}
	for i := range changes {
		c := &changes[i]
		c.Offset = offsets[c.Partition]
		offsets[c.Partition]++
		if c.Op == Put {
			c.Row = rows
			rows++
		}
	}
	return changes
}

func put(n int, partition int32, version int64, unavailable ...string) Change {
	return Change{Key: key(n), Origin: Origin{version, partition}, Unavailable: unavailable}
}

func remove(n int, partition int32, version int64) Change {
	return Change{Key: key(n), Origin: Origin{version, partition}, Op: Delete}
}

func moving(move uint64, c Change) Change {
	c.Move = move
	return c
}

func resolve(t *testing.T, stored []Entry, truncated *Origin, changes ...Change) Outcome {
	index := NewIndex("", func(Place) bool { return true })
	require.NoError(t, index.Put(stored, always))
	outcome, err := Resolve(batchOf(changes...), truncated, index.Find)
	require.NoError(t, err)
	return outcome
}

func TestOffsetsDecideWithinAPartitionAndVersionsBetweenTwo(t *testing.T) {
	stored := []Entry{
		{key(1), Origin{50, 0}, Place{1, 1}}, {key(2), Origin{50, 0}, Place{1, 2}}, {key(3), Origin{50, 0}, Place{1, 3}},
		{key(4), Origin{50, EarlierTopic}, Place{1, 4}}, {key(5), Origin{50, 0}, Place{2, NoRow}},
	}
	require.Equal(t, Outcome{
		Rows:     []Row{{Number: 0}, {Number: 2}, {Number: 3}},
		Replaced: []Place{{1, 1}, {1, 3}, {1, 4}},
		Deleted:  []Entry{{Key: key(6), Origin: Origin{70, 1}}},
	}, resolve(t, stored, nil,
		put(1, 0, 10), put(2, 1, 49), put(3, 1, 50), put(4, 1, 1), put(5, 1, 49), remove(6, 1, 70), put(6, 0, 60)))
}

func TestATruncationDeletesWhatCameBeforeItInAnyPartition(t *testing.T) {
	truncation := Change{Op: Truncate, Origin: Origin{20, 0}}
	outcome := resolve(t, nil, nil, put(1, 1, 30), put(2, 2, 10), put(3, 0, 15), truncation, put(4, 0, 5))
	require.Equal(t, Outcome{Rows: []Row{{Number: 0}, {Number: 3}}, Truncations: []Origin{{20, 0}}, Truncated: &Origin{20, 0}}, outcome)
	require.Equal(t, []Row{{Number: 1}}, resolve(t, nil, outcome.Truncated, put(5, 3, 19), put(6, 3, 21)).Rows)
}

func TestAnUnavailableValueComesFromTheLastRowThatHadIt(t *testing.T) {
	outcome := resolve(t, []Entry{{key(1), Origin{1, 0}, Place{1, 1}}}, nil,
		put(1, 0, 2, "a"), put(1, 0, 3, "a", "b"),
		moving(9, put(2, 1, 4, "a", "b")), moving(9, remove(1, 0, 4)), put(1, 0, 5), put(3, 0, 6, "a"))
	require.Len(t, outcome.Rows, 3)
	require.Equal(t, []int32{0, 1, 2}, historyOf(outcome.Rows[0]))
	require.Equal(t, Place{1, 1}, outcome.Rows[0].Stored)
	require.Equal(t, Row{Number: 3}, outcome.Rows[1])
	require.Equal(t, []int32{4}, historyOf(outcome.Rows[2]))
	require.Zero(t, outcome.Rows[2].Stored)
}

func historyOf(row Row) (numbers []int32) {
	for _, put := range row.History {
		numbers = append(numbers, put.Row)
	}
	return numbers
}

func TestMovesThatLeadInACircleEnd(t *testing.T) {
	outcome := resolve(t, nil, nil, moving(9, put(1, 0, 1, "a")), moving(9, remove(1, 0, 2)), moving(9, put(2, 0, 3, "a")))
	require.Len(t, outcome.Rows, 1)
	require.Equal(t, []int32{0, 0, 1}, historyOf(outcome.Rows[0]))
}

func TestHalfAMoveWaitsWhileTheOtherMayCome(t *testing.T) {
	ends := func(overdue int64, exhausted bool, changes ...Change) []int64 {
		reaches := []Reach{{End: 9, Exhausted: true, Overdue: overdue}, {End: 9, Exhausted: exhausted}}
		Settle(batchOf(changes...), reaches)
		return []int64{reaches[0].End, reaches[1].End}
	}
	const now, later = 0, 9
	half := moving(7, remove(1, 0, 10))
	require.Equal(t, []int64{9, 9}, ends(now, true, half, moving(7, put(2, 1, 11))))
	require.Equal(t, []int64{1, 9}, ends(now, true, put(5, 0, 9), half, put(5, 0, 12)))
	require.Equal(t, []int64{9, 9}, ends(later, true, half), "the other is lost")
	require.Equal(t, []int64{0, 9}, ends(later, false, half, put(5, 1, 8)), "the other may be in the backlog")
	require.Equal(t, []int64{9, 9}, ends(now, false, half, put(5, 0, 12), put(6, 1, 12)), "both partitions are past it")
	require.Equal(t, []int64{0, 0}, ends(now, true, half, moving(8, remove(3, 0, 10)), moving(8, put(4, 1, 10))), "a pair behind it")
}
