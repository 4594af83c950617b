package mirror

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

var (
	began     = time.UnixMilli(1_800_000_000_000)
	plain     = &settings.Topic{Delete: true}
	compacted = &settings.Topic{Compact: true, DeleteRetentionMs: time.Hour.Milliseconds()}
)

func batchAt(t *testing.T, base batch.Offset, values ...string) batch.Batch {
	var records []batch.Record
	for _, value := range values {
		records = append(records, batch.Record{Timestamp: began.UnixMilli(), Key: []byte(value), Value: []byte(value)})
	}
	b, err := batch.Build(records, batch.Options{})
	require.NoError(t, err)
	b.Rebase(base, 3)
	return b
}

func span(start, end batch.Offset) metadata.Span { return metadata.Span{Start: start, End: end} }

func placed(start, end batch.Offset) *Cursor {
	c := NewCursor(began)
	c.Place(span(start, end))
	return &c
}

func requireDiverged(t *testing.T, err error) {
	t.Helper()
	_, diverged := errors.AsType[Diverged](err)
	require.True(t, diverged, "%v", err)
}

func TestTheLastBatchIsComparedAtTheStartAndWithEachNewLeader(t *testing.T) {
	c, last, next := placed(0, 5), batchAt(t, 3, "a", "b"), batchAt(t, 5, "c")
	require.EqualValues(t, 4, c.Next())
	s, err := c.Take(began, span(0, 9), slices.Concat(last, next, next[:20]), plain)
	require.NoError(t, err)
	assert.Equal(t, last, s.Overlap)
	assert.Equal(t, []byte(next), s.Batches, "without the batch that was cut short")

	c.Shipped(s)
	assert.EqualValues(t, 6, c.Next())
	c.Route(4)
	assert.EqualValues(t, 5, c.Next())
}

func TestASourceThatHasReusedOffsetsIsNotFollowed(t *testing.T) {
	_, err := placed(0, 5).Take(began, span(0, 9), batchAt(t, 4, "a", "b"), plain)
	requireDiverged(t, err)
	_, err = placed(0, 5).Take(began, span(0, 9), batchAt(t, 7, "a"), plain)
	requireDiverged(t, err)
	requireDiverged(t, Compare(batchAt(t, 3, "a", "b"), batchAt(t, 3, "a", "c")))

	// It is seen to be short, and has deleted the evidence by the time that it is long enough.
	c := placed(0, 5)
	c.OutOfRange(began, span(0, 2))
	c.OutOfRange(began, span(5, 9))
	_, err = c.Take(began, span(5, 9), batchAt(t, 5, "a"), plain)
	requireDiverged(t, err)
}

func TestRecordsOfAnOlderFormatStopThePartition(t *testing.T) {
	old := batchAt(t, 0, "a")
	old[16] = 1
	_, err := placed(0, 0).Take(began, span(0, 1), old, plain)
	requireDiverged(t, err)
	assert.ErrorContains(t, err, "before Kafka 0.11")
}

func TestLogCompactionIsNoDivergence(t *testing.T) {
	whole := batchAt(t, 3, "a", "b")
	thinned, err := slices.Clone(whole).Filter(func(r batch.Record) bool { return r.Offset == 3 })
	require.NoError(t, err)
	require.NoError(t, Compare(whole, thinned))
	require.NoError(t, Compare(thinned, whole))

	for waited, suspect := range map[time.Duration]bool{59 * time.Minute: false, 61 * time.Minute: true} {
		s, err := placed(0, 5).Take(began.Add(waited), span(0, 9), batchAt(t, 7, "a"), compacted)
		require.NoError(t, err)
		assert.Equal(t, suspect, s.MayLackTombstones, waited)
		assert.Equal(t, suspect, s.MayLackMarkers, waited)
	}
	require.NoError(t, KeepsTransaction(whole, whole.ProducerID(), 3))
	requireDiverged(t, KeepsTransaction(batchAt(t, 7, "a"), whole.ProducerID(), 3))
}

func TestANewLeaderThatIsBehindStopsNothing(t *testing.T) {
	c := placed(0, 5)
	_, err := c.Take(began, span(0, 3), nil, plain)
	require.ErrorContains(t, err, "ends at offset 3")
	_, diverged := errors.AsType[Diverged](err)
	assert.False(t, diverged)
	s, err := c.Take(began, span(0, 5), batchAt(t, 4, "a"), plain)
	require.NoError(t, err)
	c.Shipped(s)
	assert.True(t, c.IsCaughtUp())
}

func TestOpenTransactionsAreEndedWithinTheDeletedOffsets(t *testing.T) {
	skip := func() *Shipment {
		c := placed(0, 5)
		c.OutOfRange(began, span(8, 8))
		s, err := c.Take(began, span(8, 8), nil, plain)
		require.NoError(t, err)
		return s
	}
	s := skip()
	assert.Equal(t, span(5, 8), s.Deleted)
	assert.Equal(t, span(8, 8), s.Result)
	require.NoError(t, s.Abort([]int64{11, 12}))
	var markers [][2]int64
	for b := range batch.All(s.Batches) {
		markers = append(markers, [2]int64{int64(b.BaseOffset()), b.ProducerID()})
	}
	assert.Equal(t, [][2]int64{{6, 11}, {7, 12}}, markers)
	requireDiverged(t, skip().Abort([]int64{11, 12, 13, 14}))

	// Nothing is missed where the start lies inside the next batch.
	c := placed(0, 5)
	c.OutOfRange(began, span(6, 7))
	s, err := c.Take(began, span(6, 7), batchAt(t, 5, "a", "b"), plain)
	require.NoError(t, err)
	assert.Equal(t, span(5, 5), s.Deleted)
	assert.Equal(t, span(6, 7), s.Result)
}

func TestLagIsUnknownOnceAFailureLasts(t *testing.T) {
	c := placed(0, 0)
	s, err := c.Take(began.Add(time.Hour), span(0, 9), batchAt(t, 0, "a"), plain)
	require.NoError(t, err)
	c.Shipped(s)
	c.Fail(began.Add(time.Hour), errors.New("no route"))

	var soon, later metadata.MirrorLag
	c.AddTo(&soon, began.Add(time.Hour+time.Second), 2)
	assert.Equal(t, metadata.MirrorLag{Offsets: 8, SinceMs: began.UnixMilli()}, soon)
	c.AddTo(&later, began.Add(time.Hour+time.Minute), 2)
	assert.Equal(t, metadata.MirrorLag{Unknown: true, Problem: "partition 2: no route"}, later)
}
