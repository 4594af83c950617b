package wal_test

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/wal"
)

func sample() []byte {
	object, _ := wal.Pack([]wal.Entry{
		{Topic: [16]byte{15: 7}, Partition: 1, Batch: []byte("bb")},
		{Topic: [16]byte{15: 7}, Partition: 0, Batch: []byte("a")},
	})
	return object.Bytes
}

// The example in docs/reference/formats/wal.md. Objects already stored depend on these bytes.
func TestVersionOneNeverChanges(t *testing.T) {
	require.Equal(t, strings.Join(strings.Fields(`
		5457414c 00000001
		61 6262
		00000000000000000000000000000007 00000000 00000008 00000001
		00000000000000000000000000000007 00000001 00000009 00000002
		00000002 ebe811d0`), ""), hex.EncodeToString(sample()))
}

func sampleWithNotes() []byte {
	return wal.Arrange([]wal.Entry{{Topic: [16]byte{15: 7}, Batch: []byte("a")}}).Pack([]byte("notes")).Bytes
}

func TestNotesLieBetweenTheBatchesAndTheDirectoryUnderItsChecksum(t *testing.T) {
	object := sampleWithNotes()
	require.Equal(t, "TWAL\x00\x00\x00\x02anotes", string(object[:14]))
	extents, notes, err := wal.Open(object)
	require.NoError(t, err)
	require.Equal(t, []wal.Extent{{Topic: [16]byte{15: 7}, Position: 8, Length: 1}}, extents)
	require.Equal(t, "notes", string(notes))
	for at := 9; at < len(object); at++ {
		damaged := bytes.Clone(object)
		damaged[at] ^= 1
		_, _, err := wal.Open(damaged)
		require.ErrorIs(t, err, wal.ErrCorrupt, "byte %d", at)
	}
}

func TestEachPartitionsBatchesLieTogetherUnchangedAndInOrder(t *testing.T) {
	anyEntry := rapid.Custom(func(t *rapid.T) wal.Entry {
		return wal.Entry{
			Topic:     [16]byte{rapid.ByteRange(0, 2).Draw(t, "topic")},
			Partition: rapid.Int32Range(0, 2).Draw(t, "partition"),
			Batch:     rapid.SliceOfN(rapid.Byte(), 1, 100).Draw(t, "batch"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		entries := rapid.SliceOfN(anyEntry, 0, 50).Draw(t, "entries")
		object, positions := wal.Pack(entries)
		defer object.Release()
		directory, err := wal.Directory(object.Bytes)
		require.NoError(t, err)

		var want []wal.Extent
		ends, batchBytes := map[wal.Extent]uint32{}, 0
		for i, e := range entries {
			length := uint32(len(e.Batch))
			require.Equal(t, e.Batch, object.Bytes[positions[i]:][:length])
			partition := wal.Extent{Topic: e.Topic, Partition: e.Partition}
			if end, seen := ends[partition]; seen {
				require.Equal(t, end, positions[i])
			}
			ends[partition] = positions[i] + length
			batchBytes += len(e.Batch)
			want = append(want, wal.Extent{Topic: e.Topic, Partition: e.Partition, Position: positions[i], Length: length})
		}
		require.ElementsMatch(t, want, directory)
		require.Len(t, object.Bytes, wal.Size(len(entries), batchBytes))
	})
}

func TestDamageOutsideTheBatchesIsFound(t *testing.T) {
	object := sample()
	for at := range object {
		_, err := wal.Directory(object[:at])
		require.ErrorIs(t, err, wal.ErrCorrupt, "cut at %d", at)
		require.ErrorContains(t, err, "at byte")

		for bit := range 8 {
			damaged := bytes.Clone(object)
			damaged[at] ^= 1 << bit
			_, err := wal.Directory(damaged)
			inBatch := 8 <= at && at < 11
			require.Equal(t, inBatch, err == nil, "byte %d, bit %d", at, bit)
		}
	}
	_, err := wal.Directory(slices.Delete(object, 9, 10))
	require.ErrorIs(t, err, wal.ErrCorrupt, "a byte is missing from a batch")
}

func TestAnExtentOutsideTheObjectIsRefusedEvenWithAGoodChecksum(t *testing.T) {
	for _, fromEnd := range []int{12, 16} { // The last extent's length, and its position.
		object := sample()
		end := len(object)
		binary.BigEndian.PutUint32(object[end-fromEnd:], 1<<32-1)
		sum := crc32.Checksum(slices.Concat(object[:8], object[11:end-4]), crc32.MakeTable(crc32.Castagnoli))
		binary.BigEndian.PutUint32(object[end-4:], sum)
		_, err := wal.Directory(object)
		require.ErrorIs(t, err, wal.ErrCorrupt)
		require.NotContains(t, err.Error(), "checksum")
	}
}

func TestAnUnknownVersionIsRefusedByName(t *testing.T) {
	object := sample()
	object[7] = 3
	require.ErrorIs(t, wal.CheckHeader(object), wal.ErrUnknownVersion)
	_, err := wal.Directory(object)
	require.ErrorIs(t, err, wal.ErrCorrupt, "the checksum shows that only the version has changed")

	object[len(object)-1] ^= 1
	_, err = wal.Directory(object)
	require.EqualError(t, err, "unknown WAL format version 3: this release reads versions up to 2")
}

func TestKeysParseBack(t *testing.T) {
	require.Equal(t, "c/wal/00000000000000000010-0000000002-00000000000000000089", wal.ID{Generation: 10, Node: 2, Sequence: 89}.Key("c"))
	rapid.Check(t, func(t *rapid.T) {
		id := wal.ID{
			Generation: rapid.Uint64().Draw(t, "generation"),
			Node:       rapid.Int32Min(0).Draw(t, "node"),
			Sequence:   rapid.Uint64().Draw(t, "sequence"),
		}
		cluster := rapid.StringMatching(`[\w-]{1,22}`).Draw(t, "cluster")
		require.True(t, strings.HasPrefix(id.Key(cluster), wal.Prefix(cluster)))
		parsedCluster, parsed, err := wal.ParseKey(id.Key(cluster))
		require.NoError(t, err)
		require.Equal(t, cluster, parsedCluster)
		require.Equal(t, id, parsed)
	})
}

func TestAStrangersKeyIsNotOurs(t *testing.T) {
	for _, key := range []string{"", "c/wal/", "c/wal/1-2-3", wal.ID{}.Key("c") + ".bak", strings.Replace(wal.ID{}.Key("c"), "wal", "old", 1)} {
		_, _, err := wal.ParseKey(key)
		require.Error(t, err, key)
	}
}

func TestAnObjectsChecksumIsThatOfItsBytesUnlessABatchIsDamaged(t *testing.T) {
	castagnoli := crc32.MakeTable(crc32.Castagnoli)
	rapid.Check(t, func(t *rapid.T) {
		var entries []wal.Entry
		for i, length := range append(rapid.SliceOfN(rapid.IntRange(0, 300_000), 0, 4).Draw(t, "lengths"), 5000) {
			b, err := batch.Build([]batch.Record{{Value: bytes.Repeat([]byte{byte(length)}, length)}}, batch.Options{})
			require.NoError(t, err)
			entries = append(entries, wal.Entry{Partition: int32(i % 2), Batch: b})
		}
		object, positions := wal.Pack(entries)
		defer object.Release()
		crc, err := wal.Checksum(object.Bytes)
		require.NoError(t, err)
		require.Equal(t, crc32.Checksum(object.Bytes, castagnoli), crc)

		object.Bytes[positions[len(positions)-1]+1000]++
		crc, err = wal.Checksum(object.Bytes)
		require.NoError(t, err)
		require.NotEqual(t, crc32.Checksum(object.Bytes, castagnoli), crc, "the store would take a damaged batch")
	})
}
