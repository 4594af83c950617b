// Package packed is the format of compacted objects: Parquet, with one row for each batch.
//
// A row group holds adjacent batches of one partition, and its batch column is a single plain,
// uncompressed page. The index names that page's values, a Span, so a reader fetches and splits
// them without the footer. docs/reference/formats/compacted.md has the schema.
package packed

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/wal"
)

// Format is the version in an object's footer.
const Format = 1

const (
	keyFolder, keySuffix = "/compacted/", ".parquet"
	lengthBytes          = 4
)

// EmptySpanBytes is the length of a span that holds one batch without records.
const EmptySpanBytes = lengthBytes + batch.HeaderBytes

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Span is where a row group's batches lie in its object.
type Span struct {
	Position, Length uint32
	Checksum         uint32 // CRC-32C. It covers the offsets too, which a batch's own does not.
}

// Verify checks a span's bytes against its checksum.
func Verify(span []byte, checksum uint32) error {
	if got := crc32.Checksum(span, castagnoli); got != checksum {
		return fmt.Errorf("the row group has checksum %08x, but its bytes give %08x", checksum, got)
	}
	return nil
}

// Next splits the first batch off a span's bytes. The batch has its offsets.
func Next(span []byte) (b batch.Batch, rest []byte, err error) {
	if len(span) >= lengthBytes {
		length, after := int(binary.LittleEndian.Uint32(span)), span[lengthBytes:]
		if batch.HeaderBytes <= length && length <= len(after) {
			return after[:length:length], after[length:], nil
		}
	}
	return nil, nil, errors.New("the row group ends in the middle of a batch")
}

// Prefix is what the keys of a cluster's compacted objects, and no others, start with.
func Prefix(clusterID string) string { return clusterID + keyFolder }

// Key returns a compacted object's key. It is named as a WAL object is.
func Key(clusterID string, id wal.ID) string {
	return Prefix(clusterID) + strings.TrimPrefix(id.Key(clusterID), wal.Prefix(clusterID)) + keySuffix
}

// ParseKey inverts Key, and refuses any text that it does not return.
func ParseKey(key string) (clusterID string, id wal.ID, err error) {
	clusterID, name, _ := strings.Cut(key, keyFolder)
	if _, id, err = wal.ParseKey(wal.Prefix(clusterID) + strings.TrimSuffix(name, keySuffix)); err != nil || Key(clusterID, id) != key {
		return "", wal.ID{}, fmt.Errorf("%q is not the key of a compacted object", key)
	}
	return clusterID, id, nil
}

// IsKey reports whether a key, or a prefix, lies among some cluster's compacted objects.
func IsKey(key string) bool {
	_, rest, _ := strings.Cut(key, "/")
	return strings.HasPrefix("/"+rest, keyFolder)
}
