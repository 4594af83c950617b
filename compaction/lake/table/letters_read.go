package table

import (
	"context"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/storage/batch"
)

const (
	reasonColumn = "_reason"
	// timestampReason is all that a dead letter keeps of a timestamp that its column cannot hold.
	timestampReason = "the timestamp, %d ms, is not in the years 1 to 9999"
	// One step of a retry takes letters until it has so many, or maxBufferedBytes.
	maxRetriedLetters = 100_000
)

// letter is a dead letter that has been read back.
type letter struct {
	position
	record batch.Record
	// file is where it lies, and row its index there.
	file fileVersion
	row  int64
}

// fileVersion names a data file together with its deletes, so its rows stay the same.
type fileVersion struct {
	path    string
	deletes int
}

// examined has, for each file, how many of its first rows have been decoded again in vain.
type examined map[fileVersion]int64

// readLetters returns the next letters that have not been examined, each position once. It notes the files
// in which it finds none. last says that no letter follows.
func (l Lake) readLetters(
	ctx context.Context, table *catalog.Table, done examined,
) (letters []letter, last bool, err error) {
	files, err := l.planScan(ctx, table, iceberg.AlwaysTrue{})
	if err != nil {
		return nil, false, err
	}
	taken, size := map[position]bool{}, 0
	hasRoom := func() bool { return len(letters) < maxRetriedLetters && size < maxBufferedBytes }
	for _, file := range files {
		version, before := fileVersion{path: file.path(), deletes: file.deleteFiles()}, len(letters)
		if !hasRoom() {
			break
		}
		if done[version] >= file[0].File.Count() {
			continue
		}
		var first int64 // The index of the batch's first row.
		err := l.eachBatch(ctx, table, file, nil, func(rows arrow.RecordBatch) bool {
			for i, at := range positionsIn(rows) {
				row := first + int64(i)
				if row < done[version] || taken[at] || !hasRoom() {
					continue
				}
				if record, whole := recordIn(rows, i); whole {
					at.TopicID, record.Offset = strings.Clone(at.TopicID), batch.Offset(at.Offset)
					letters = append(letters, letter{position: at, record: record, file: version, row: row})
					taken[at] = true
					size += sizeOf(record)
				}
			}
			first += rows.NumRows()
			return hasRoom()
		})
		if err != nil {
			return nil, false, fmt.Errorf("read the dead letters in %s: %w", file.path(), err)
		}
		if len(letters) == before {
			done[version] = file[0].File.Count()
		}
	}
	return letters, hasRoom(), nil
}

func sizeOf(r batch.Record) int {
	size := rowOverheadBytes + len(r.Key) + len(r.Value)
	for _, header := range r.Headers {
		size += rowOverheadBytes + len(header.Key) + len(header.Value)
	}
	return size
}

// recordIn copies a dead letter's record, but for its offset. One without a value is not whole: a tombstone
// would have been a row, so its owner has removed the value.
func recordIn(rows arrow.RecordBatch, i int) (r batch.Record, whole bool) {
	values, _ := columnOf[*array.Binary](rows, rawField().Name)
	keys, _ := columnOf[*array.Binary](rows, "_key")
	r = batch.Record{Timestamp: timestampIn(rows, i), Key: bytesIn(keys, i), Value: bytesIn(values, i)}
	if lists, found := columnOf[*array.List](rows, "_headers"); found && lists.IsValid(i) {
		r.Headers = headersIn(lists, i)
	}
	return r, r.Value != nil
}

func timestampIn(rows arrow.RecordBatch, i int) int64 {
	if timestamps, found := columnOf[*array.Timestamp](rows, timestampColumn); found && timestamps.IsValid(i) {
		return int64(timestamps.Value(i)) / 1000
	}
	timestampMs := int64(noTimestamp)
	if reasons, found := columnOf[array.StringLike](rows, reasonColumn); found {
		_, _ = fmt.Sscanf(reasons.Value(i), timestampReason, &timestampMs) // Any other reason leaves it alone.
	}
	return timestampMs
}

func headersIn(lists *array.List, i int) (headers []batch.Header) {
	pairs, isStruct := lists.ListValues().(*array.Struct)
	if !isStruct || pairs.NumField() < 2 {
		return nil
	}
	keys, hasKeys := pairs.Field(0).(*array.String)
	values, _ := pairs.Field(1).(*array.Binary)
	first, end := lists.ValueOffsets(i)
	for at := int(first); hasKeys && at < int(end); at++ {
		headers = append(headers, batch.Header{Key: []byte(keys.Value(at)), Value: bytesIn(values, at)})
	}
	return headers
}

// bytesIn copies a value, and keeps an empty one apart from a null.
func bytesIn(column *array.Binary, i int) []byte {
	if column == nil || column.IsNull(i) {
		return nil
	}
	return append([]byte{}, column.Value(i)...)
}
