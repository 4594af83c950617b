package table

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/compaction/lake/current"
	"github.com/tarnlog/tarn/storage/object"
)

// A deleted row leaves nothing in the table to say when it went. An older record of its identity that is read later, from
// another partition, would bring it back. So each commit lists the keys that it deletes in a file, which is kept for a while.

const (
	// deletedKey is the table property that names those lists, followed by a topic's id.
	deletedKey = "tarn.deleted."
	// deletionMemory is how far a partition may lag behind the others. It is Kafka's longest transaction by default.
	deletionMemory = 15 * time.Minute
	maxLists       = 1000

	listPrefix, listSuffix = "deleted-", ".bin"
	listEntryBytes         = current.KeyBytes + 8 + 4
)

// keyList is a file in the table's metadata folder.
type keyList struct {
	// Name is deleted-<when it was written, in ms>-<CRC-32>.bin.
	Name string `json:"name"`
	Keys int64  `json:"keys"`
	// NewestMs is the latest timestamp among its commit's records.
	NewestMs int64 `json:"newest"`
}

// listAge returns the age of a list, given its name, or false for any other name.
func listAge(name string) (time.Duration, bool) {
	rest, isList := strings.CutPrefix(name, listPrefix)
	written, _, _ := strings.Cut(rest, "-")
	ms, err := strconv.ParseInt(written, 10, 64)
	return time.Since(time.UnixMilli(ms)), isList && err == nil && strings.HasSuffix(name, listSuffix)
}

func (l keyList) isOld() bool {
	age, _ := listAge(l.Name)
	return age > deletionMemory
}

func (l keyList) location(table ice.Metadata) string {
	return strings.TrimSuffix(table.Location(), "/") + "/metadata/" + path.Base(l.Name)
}

func checksumSuffix(list []byte) string {
	return fmt.Sprintf("-%08x%s", crc32.ChecksumIEEE(list), listSuffix)
}

func (d *draft) writeKeyList(ctx context.Context, deleted []current.Entry, newestMs int64) (keyList, error) {
	encoded := make([]byte, 0, len(deleted)*listEntryBytes)
	for _, e := range deleted {
		encoded = e.Key.Append(encoded)
		encoded = binary.LittleEndian.AppendUint64(encoded, uint64(e.Version))
		encoded = binary.LittleEndian.AppendUint32(encoded, uint32(e.Partition))
	}
	name := listPrefix + strconv.FormatInt(time.Now().UnixMilli(), 10) + checksumSuffix(encoded)
	list := keyList{Name: name, Keys: int64(len(deleted)), NewestMs: newestMs}
	return list, d.Warehouse.Write(ctx, list.location(d.now), encoded)
}

// readNewLists goes without a list that is damaged or gone only once it would have been forgotten anyway.
func (x *rowIndex) readNewLists(ctx context.Context, d *draft, lists []keyList) error {
	for _, list := range lists {
		if x.numbers[list.Name] != 0 {
			continue
		}
		encoded, err := d.Warehouse.Read(ctx, list.location(d.now), max(list.Keys, 0)*listEntryBytes)
		if err == nil && (!strings.HasSuffix(list.Name, checksumSuffix(encoded)) || len(encoded)%listEntryBytes != 0) {
			err = fmt.Errorf("it %w", catalog.ErrDamaged)
		}
		if list.isOld() && (errors.Is(err, catalog.ErrDamaged) || errors.Is(err, object.ErrNotFound)) {
			continue
		} else if err != nil {
			return fmt.Errorf("read the deleted keys in %s: %w", list.location(d.now), err)
		}
		place := current.Place{File: x.begin(list.Name, new(indexedFile)), Row: current.NoRow}
		for entry := range slices.Chunk(encoded, listEntryBytes) {
			origin := current.Origin{
				Version:   int64(binary.LittleEndian.Uint64(entry[current.KeyBytes:])),
				Partition: int32(binary.LittleEndian.Uint32(entry[current.KeyBytes+8:])),
			}
			if err := x.add(current.Entry{Key: current.DecodeKey(entry), Origin: origin, Place: place}); err != nil {
				return err
			}
		}
	}
	return nil
}

// isForgottenList reports whether a file is a list that the table no longer names, and no commit under way does.
func isForgottenList(table *catalog.Table, location string) bool {
	name := path.Base(location)
	if age, isList := listAge(name); !isList || age < 2*deletionMemory {
		return false
	}
	for key, lists := range table.Properties() {
		if strings.HasPrefix(key, deletedKey) && strings.Contains(lists, name) {
			return false
		}
	}
	return true
}
