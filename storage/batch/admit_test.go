package batch

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/refusal"
)

// unbounded is the workspace that never waits.
var unbounded *Workspace

func usualRules() Rules {
	return Rules{MaxBytes: 1 << 20, MaxBeforeMs: math.MaxInt64, MaxAfterMs: 3_600_000, Codec: KeepCodec}
}

type badInput struct {
	name  string
	want  *kerr.Error
	bytes []byte
}

func badInputs(t *testing.T) []badInput {
	good := func() Batch { return build(t, sampleRecords(), Options{}) }
	edited := func(edit func(Batch)) Batch {
		b := good()
		edit(b)
		return b
	}
	sealed := func(edit func(Batch)) Batch { return edited(func(b Batch) { edit(b); b.seal() }) }
	counted := func(n int32) Batch {
		return sealed(func(b Batch) { b.putInt32(countAt, n); b.putInt32(lastOffsetDeltaAt, n-1) })
	}
	single := func(body ...byte) Batch { return withBody(counted(1), None, body) }
	inputs := []badInput{
		{"nothing", kerr.InvalidRecord, []byte{}},
		{"cut short", kerr.InvalidRecord, good()[:100]},
		{"two batches", kerr.InvalidRecord, append(good(), good()...)},
		{"bytes after the batch", kerr.InvalidRecord, append(good(), 1, 2, 3)},
		{"wrong checksum", kerr.CorruptMessage, edited(func(b Batch) { b[100]++ })},
		{"old magic", kerr.InvalidRecord, edited(func(b Batch) { b[magicAt] = 1 })},
		{"future magic", kerr.CorruptMessage, edited(func(b Batch) { b[magicAt] = 3 })},
		{"negative length", kerr.CorruptMessage, edited(func(b Batch) { b.putInt32(lengthAt, -5) })},
		{"base offset", kerr.InvalidRecord, edited(func(b Batch) { b.Rebase(5, -1) })},
		{"no records", kerr.InvalidRecord, withBody(counted(0), None, nil)},
		{"count too low", kerr.InvalidRecord, counted(2)},
		{"count too high", kerr.InvalidRecord, counted(math.MaxInt32)},
		{"last offset delta", kerr.InvalidRecord, sealed(func(b Batch) { b.putInt32(lastOffsetDeltaAt, 7) })},
		{"skipped offset", kerr.InvalidRecord, single(appendRecord(nil, Record{}, 0, 1)...)},
		{"bytes after the records", kerr.InvalidRecord, single(append(appendRecord(nil, Record{}, 0, 0), 0)...)},
		{"bytes after the headers", kerr.InvalidRecord, single(14, 0, 0, 0, 1, 1, 0, 0)},
		{"key longer than its record", kerr.InvalidRecord, single(12, 0, 0, 0, 100, 1, 0)},
		{"negative header count", kerr.InvalidRecord, single(12, 0, 0, 0, 1, 1, 1)},
		{"null header key", kerr.InvalidRecord, single(16, 0, 0, 0, 1, 1, 2, 1, 1)},
		{"control batch", kerr.InvalidRecord, sealed(func(b Batch) { b.setFlags(controlBit) })},
		{"negative sequence", kerr.InvalidRecord, build(t, sampleRecords(), Options{Producer: &Producer{ID: 1, BaseSequence: -1}})},
		{"too large", kerr.MessageTooLarge, build(t, []Record{{Value: make([]byte, 2<<20)}}, Options{})},
		{"far future", kerr.InvalidTimestamp, build(t, []Record{{Timestamp: 2 * nowMs}}, Options{})},
		{"unknown codec", kerr.UnknownServerError, sealed(func(b Batch) { b.setFlags(5) })},
	}
	for _, codec := range codecs[1:] {
		b := build(t, sampleRecords(), Options{Codec: codec})
		inputs = append(inputs,
			badInput{"not " + codec.String(), kerr.UnknownServerError, withBody(b, codec, []byte("this is not compressed at all"))},
			badInput{"half of " + codec.String(), kerr.UnknownServerError, withBody(b, codec, b[HeaderBytes:(HeaderBytes+len(b))/2])})
	}
	return inputs
}

func TestBadInputIsRefusedWithItsCode(t *testing.T) {
	for _, input := range badInputs(t) {
		_, err := unbounded.Admit(input.bytes, usualRules(), nowMs)
		require.ErrorIs(t, err, input.want, input.name)
	}
}

func TestTopicRulesAreEnforcedInsideCompressedBatches(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*Rules)
		want error
	}{
		"keyless":             {func(r *Rules) { r.RequireKeys = true }, kerr.InvalidRecord},
		"too old":             {func(r *Rules) { r.MaxBeforeMs = 4 }, kerr.InvalidTimestamp},
		"too new":             {func(r *Rules) { r.MaxAfterMs = 8 }, kerr.InvalidTimestamp},
		"just in time":        {func(r *Rules) { r.MaxBeforeMs, r.MaxAfterMs = 5, 9 }, nil},
		"no limit":            {func(r *Rules) { r.MaxAfterMs = math.MaxInt64 }, nil},
		"the broker's time":   {func(r *Rules) { r.MaxAfterMs, r.LogAppendTime = 0, true }, nil},
		"too large to expand": {func(r *Rules) { r.MaxBytes, r.Codec = 50_000, None }, kerr.MessageTooLarge},
	} {
		rules := usualRules()
		c.edit(&rules)
		_, err := unbounded.Admit(build(t, sampleRecords(), Options{Codec: Gzip}), rules, nowMs)
		require.ErrorIs(t, err, c.want, name)
	}
}

func TestTimestampsAreCorrectedInPlace(t *testing.T) {
	sent := build(t, sampleRecords(), Options{Codec: LZ4})
	sent.putInt64(maxTimestampAt, -1)
	sent.setFlags(sent.flags() | logAppendTimeBit)
	sent.seal()
	b, err := unbounded.Admit(sent, usualRules(), nowMs)
	require.NoError(t, err)
	require.NoError(t, sent.Verify())
	require.EqualValues(t, nowMs+9, sent.MaxTimestamp())
	require.False(t, sent.LogAppendTime())
	require.Same(t, &sent[0], &b[0])

	rules := usualRules()
	rules.LogAppendTime = true
	_, err = unbounded.Admit(sent, rules, 42)
	require.NoError(t, err)
	require.NoError(t, sent.Verify())
	for _, r := range collect(t, sent) {
		require.EqualValues(t, 42, r.Timestamp)
	}
}

func TestAnyCodecBecomesTheTopicsAtAnyLevel(t *testing.T) {
	for _, from := range codecs {
		for _, to := range codecs {
			for _, level := range []int{-1, 1, 9, 17} {
				rules := usualRules()
				rules.Codec, rules.GzipLevel, rules.LZ4Level, rules.ZstdLevel = to, level, level, level
				b, err := unbounded.Admit(build(t, sampleRecords(), Options{from, &Producer{ID: 3}}), rules, nowMs)
				require.NoError(t, err)
				require.NoError(t, b.Verify())
				require.Equal(t, []any{to, int64(3)}, []any{b.Codec(), b.ProducerID()})
				require.Equal(t, sampleRecords(), collect(t, b))
			}
		}
	}
}

func TestADecompressionBombIsRefused(t *testing.T) {
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	bomb := bytes.Repeat(encoder.EncodeAll(make([]byte, 1<<20), nil), 1000)
	_, err = unbounded.Admit(withBody(build(t, sampleRecords(), Options{}), Zstd, bomb), usualRules(), nowMs)
	require.ErrorIs(t, err, kerr.MessageTooLarge)
}

func TestAdmittingAnUncompressedBatchAllocatesNothing(t *testing.T) {
	b, rules := build(t, sampleRecords(), Options{}), usualRules()
	var err error
	require.Zero(t, testing.AllocsPerRun(100, func() { _, err = unbounded.Admit(b, rules, nowMs) }))
	require.NoError(t, err)
}

func FuzzWhatIsAdmittedCanBeRead(f *testing.F) {
	for _, codec := range codecs {
		f.Add([]byte(build(f, sampleRecords()[1:], Options{Codec: codec})))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		data = bytes.Clone(data)
		if len(data) >= HeaderBytes {
			Batch(data).seal() // Or the fuzzer would never get past the checksum.
		}
		b, err := unbounded.Admit(data, usualRules(), nowMs)
		if err != nil {
			require.ErrorAs(t, err, new(*refusal.Error))
			return
		}
		require.NoError(t, b.Verify())
		require.Len(t, collect(t, b), int(b.Count()))
	})
}

func BenchmarkAdmit(b *testing.B) {
	records := slices.Repeat([]Record{{Timestamp: nowMs, Value: bytes.Repeat([]byte("0123456789"), 10)}}, 150)
	for _, codec := range codecs {
		b.Run(codec.String(), func(b *testing.B) {
			sent, rules := build(b, records, Options{Codec: codec}), usualRules()
			b.SetBytes(150 * 100)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := unbounded.Admit(sent, rules, nowMs); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
