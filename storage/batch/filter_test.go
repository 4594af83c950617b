package batch

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func copiedRecords(t require.TestingT, b Batch) (records []Record) {
	require.NoError(t, b.Verify())
	require.NoError(t, b.Each(func(r Record) bool {
		copied := Record{Offset: r.Offset, Timestamp: r.Timestamp, Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value)}
		for _, h := range r.Headers {
			copied.Headers = append(copied.Headers, Header{bytes.Clone(h.Key), bytes.Clone(h.Value)})
		}
		records = append(records, copied)
		return true
	}))
	return records
}

func TestFilteringAndAHorizonChangeNothingElseAboutABatch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		field := rapid.SampledFrom([][]byte{nil, {}, []byte("bytes")})
		var records []Record
		for _, timestamp := range rapid.SliceOfN(rapid.Int64Range(-1, 1<<41), 1, 6).Draw(t, "timestamps") {
			records = append(records, Record{Timestamp: timestamp, Key: field.Draw(t, "key"), Value: field.Draw(t, "value"),
				Headers: []Header{{[]byte("h"), field.Draw(t, "header")}}})
		}
		codec := Codec(rapid.IntRange(0, int(Zstd)).Draw(t, "codec"))
		b, err := Build(records, Options{Codec: codec, Producer: &Producer{ID: 7, Epoch: 2, BaseSequence: 40}})
		require.NoError(t, err)
		b, err = unbounded.Admit(b, Rules{MaxBytes: 1 << 20, MaxBeforeMs: 1 << 50, MaxAfterMs: math.MaxInt64, Codec: KeepCodec,
			LogAppendTime: rapid.Bool().Draw(t, "log append time")}, 1234)
		require.NoError(t, err)
		b.Rebase(100, 3)
		original, want := bytes.Clone(b), copiedRecords(t, b)

		stamped := b
		if rapid.Bool().Draw(t, "horizon") {
			stamped, err = b.WithDeleteHorizon(1 << 40)
			require.NoError(t, err)
		}
		refused := rapid.SliceOfN(rapid.Bool(), len(records), len(records)).Draw(t, "refused")
		kept, err := stamped.Filter(func(r Record) bool { return !refused[r.Offset-100] })
		require.NoError(t, err)

		want = slices.DeleteFunc(want, func(r Record) bool { return refused[r.Offset-100] })
		require.Equal(t, want, append([]Record{}, copiedRecords(t, kept)...))
		require.Equal(t, original, []byte(b))
		require.Equal(t, len(want) == len(records), &kept[0] == &stamped[0])
		identity := func(b Batch) []any {
			return []any{b.BaseOffset(), b.LastOffset(), b.LeaderEpoch(), b.ProducerID(), b.ProducerEpoch(), b.LastSequence(), b.LogAppendTime()}
		}
		require.Equal(t, identity(b), identity(kept))
		horizonMs, hasHorizon := kept.DeleteHorizonMs()
		require.Equal(t, &stamped[0] != &b[0], hasHorizon && horizonMs == 1<<40)
		latest := int64(NoTimestamp)
		for _, r := range want {
			latest = max(latest, r.Timestamp)
			require.Equal(t, codec, kept.Codec())
		}
		require.Equal(t, latest, kept.MaxTimestamp())
	})
}

func TestFilterDoesNotGiveDamagedBytesANewChecksum(t *testing.T) {
	b, err := Build([]Record{{Value: []byte("a")}, {Value: []byte("b")}}, Options{})
	require.NoError(t, err)
	b[len(b)-2] ^= 1
	_, err = b.Filter(func(r Record) bool { return r.Offset == 1 })
	require.ErrorContains(t, err, "checksum")
}

func TestAProducerCannotSetADeleteHorizon(t *testing.T) {
	b, err := Build([]Record{{Timestamp: 50, Key: []byte("k")}}, Options{})
	require.NoError(t, err)
	b, err = b.WithDeleteHorizon(1)
	require.NoError(t, err)
	b, err = unbounded.Admit(b, Rules{MaxBytes: 1000, Codec: KeepCodec}, 50)
	require.NoError(t, err)
	_, hasHorizon := b.DeleteHorizonMs()
	require.False(t, hasHorizon)
	require.EqualValues(t, 50, copiedRecords(t, b)[0].Timestamp)
}
