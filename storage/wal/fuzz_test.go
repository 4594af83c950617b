package wal_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/wal"
)

func FuzzAnObjectsExtentsLieWithinIt(f *testing.F) {
	f.Add(sample())
	f.Add(sampleWithNotes())
	f.Fuzz(func(t *testing.T, object []byte) {
		object = bytes.Clone(object)
		if end := len(object) - 4; end >= 12 { // Mends the checksum, or the fuzzer would never get past it.
			if start := end - 4 - 28*int(binary.BigEndian.Uint32(object[end-4:])); start >= 8 {
				covered := append(bytes.Clone(object[:8]), object[start:end]...)
				binary.BigEndian.PutUint32(object[end:], crc32.Checksum(covered, crc32.MakeTable(crc32.Castagnoli)))
			}
		}
		extents, notes, err := wal.Open(object)
		if err != nil {
			return
		}
		batchBytes := 0
		for _, e := range extents {
			batchBytes += len(object[e.Position:][:e.Length])
		}
		require.Len(t, object, wal.Size(len(extents), batchBytes)+len(notes))
	})
}
