package packed_test

import (
	"bytes"
	"hash/crc32"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/packed"
	"github.com/tarnlog/tarn/storage/wal"
)

func TestSpansHoldTheBatchesWithTheirOffsetsWithinTheBound(t *testing.T) {
	w, err := packed.NewWriter(nil)
	require.NoError(t, err)
	spans, bound := map[packed.Span][]packed.Row{}, 0
	for _, shape := range []struct{ rows, valueBytes int }{{1, 0}, {5000, 1}, {2, 3 << 20}} {
		b, err := batch.Build([]batch.Record{{Value: bytes.Repeat([]byte{'v'}, shape.valueBytes)}}, batch.Options{})
		require.NoError(t, err)
		group := packed.Group{Topic: strings.Repeat("t", 249), TopicID: "id"}
		for i := range shape.rows {
			group.Rows = append(group.Rows, packed.Row{Batch: b, Base: batch.Offset(7 + i)})
		}
		group.EpochAt = func(batch.Offset) batch.LeaderEpoch { return 0 }
		span, err := w.Add(group)
		require.NoError(t, err)
		require.Zero(t, b.BaseOffset(), "the caller's batch may be shared")
		spans[span], bound = group.Rows, bound+packed.Bound(shape.rows, shape.rows*len(b))
	}
	promised := w.Size()
	object, err := w.Finish()
	require.NoError(t, err)
	require.Equal(t, crc32.Checksum(object, crc32.MakeTable(crc32.Castagnoli)), w.Checksum())
	require.LessOrEqual(t, len(object), min(promised, bound))

	for span, rows := range spans {
		data := object[span.Position:][:span.Length]
		require.NoError(t, packed.Verify(data, span.Checksum))
		rest := data
		for _, row := range rows {
			var b batch.Batch
			b, rest, err = packed.Next(rest)
			require.NoError(t, err)
			require.NoError(t, b.Verify())
			require.Equal(t, row.Base, b.BaseOffset())
		}
		require.Empty(t, rest)

		_, _, err = packed.Next(data[:batch.HeaderBytes])
		require.Error(t, err)
		data[11]++ // In the base offset, which the batch's own checksum leaves out.
		require.Error(t, packed.Verify(data, span.Checksum))
	}
}

func TestOnlyTheKeysThatWeWriteAreParsed(t *testing.T) {
	id := wal.ID{Generation: 3, Node: 2, Sequence: 1}
	key := packed.Key("c", id)
	owner, parsed, err := packed.ParseKey(key)
	require.NoError(t, err)
	require.Equal(t, []any{"c", id}, []any{owner, parsed})
	for _, other := range []string{id.Key("c"), key + ".bak", strings.TrimSuffix(key, ".parquet"), packed.Prefix("c") + "notes.parquet"} {
		_, _, err := packed.ParseKey(other)
		require.Error(t, err, other)
	}
}
