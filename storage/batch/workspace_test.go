package batch

import (
	"bytes"
	"runtime"
	"testing"
	"testing/synctest"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
)

func TestEveryCodecIsTakenUpToTheLimitAndNoFurther(t *testing.T) {
	const limit = 3 << 20
	w := NewWorkspace(limit)
	for _, codec := range codecs[1:] {
		for _, size := range []int{1, smallestRoomBytes, smallestRoomBytes + 1, limit, limit + 1} {
			plain := bytes.Repeat([]byte("0123456789"), size/10+1)[:size]
			packed, err := compress(nil, plain, codec, defaultLevel)
			require.NoError(t, err)
			got, err := w.expand(codec, packed)
			if size > limit {
				require.ErrorIs(t, refuseCoding(err), kerr.MessageTooLarge, codec)
				continue
			}
			require.NoError(t, err, "%v, %d bytes", codec, size)
			require.True(t, bytes.Equal(plain, got.plain), "%v, %d bytes", codec, size)
			got.release()
		}
	}
	for _, inUse := range w.inUse {
		require.Empty(t, inUse)
	}
}

func TestAStreamedZstdFrameMayClaimTheLargestWindow(t *testing.T) {
	for _, size := range []int{200_000, smallestRoomBytes, 5 << 20} {
		var packed bytes.Buffer
		encoder, err := zstd.NewWriter(nil, zstd.WithWindowSize(1<<20))
		require.NoError(t, err)
		encoder.Reset(&packed)
		plain := bytes.Repeat([]byte("01234567"), size/8)
		frame, err := finish(encoder, plain, &packed)
		require.NoError(t, err)
		frame[5] = (27 - 10) << 3 // As level 22 writes it.
		got, err := NewWorkspace(8<<20).expand(Zstd, frame)
		require.NoError(t, err)
		require.True(t, bytes.Equal(plain, got.plain))
	}
}

func TestLargeBatchesWaitForEachOtherAndHoldUpNoSmallOne(t *testing.T) {
	large := build(t, []Record{{Timestamp: nowMs, Value: make([]byte, 5<<20)}}, Options{Codec: Zstd})
	// A codec that is made in the bubble has channels that work only there, and must not stay in its pool.
	t.Cleanup(func() {
		runtime.GC()
		runtime.GC()
	})
	synctest.Test(t, func(t *testing.T) {
		w, admitted := NewWorkspace(8<<20), make(chan error, 1)
		held, err := w.expand(Zstd, large[HeaderBytes:])
		require.NoError(t, err)
		go func() {
			_, err := w.Admit(large, usualRules(), nowMs)
			admitted <- err
		}()
		synctest.Wait()
		_, err = w.Admit(build(t, sampleRecords(), Options{Codec: Zstd}), usualRules(), nowMs)
		require.NoError(t, err)
		require.Empty(t, admitted)
		held.release()
		require.NoError(t, <-admitted)
	})
}

func TestARecordWithTooManyHeadersIsRefusedAndNeverDecoded(t *testing.T) {
	withHeaders := func(count int) Batch {
		headers := make([]Header, count)
		for i := range headers {
			headers[i].Key = []byte{}
		}
		return build(t, []Record{{Timestamp: nowMs, Headers: headers}}, Options{})
	}
	_, err := unbounded.Admit(withHeaders(MaxHeaders), usualRules(), nowMs)
	require.NoError(t, err)
	_, err = unbounded.Admit(withHeaders(MaxHeaders+1), usualRules(), nowMs)
	require.ErrorIs(t, err, kerr.InvalidRecord)
	require.ErrorContains(t, withHeaders(MaxHeaders+1).Each(func(Record) bool { return true }), "claims 100001 headers")
}

func TestNoMoreBatchesAreCheckedAtOnceThanThereAreProcessors(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	for _, codec := range []Codec{None, Snappy} {
		large := build(t, []Record{{Timestamp: nowMs, Value: make([]byte, quickBytes)}}, Options{Codec: codec})
		synctest.Test(t, func(t *testing.T) {
			w, admitted := NewWorkspace(MaxExpandedBytes), make(chan error, 1)
			first, err := w.expand(codec, large[HeaderBytes:])
			require.NoError(t, err)
			second, err := w.expand(codec, large[HeaderBytes:])
			require.NoError(t, err)
			defer second.release()
			go func() {
				_, err := w.Admit(large, usualRules(), nowMs)
				admitted <- err
			}()
			synctest.Wait()
			require.Empty(t, admitted, codec)
			_, err = w.Admit(build(t, []Record{{Timestamp: nowMs}}, Options{}), usualRules(), nowMs)
			require.NoError(t, err, "a small batch takes no turn")
			first.release()
			require.NoError(t, <-admitted)
		})
	}
}
