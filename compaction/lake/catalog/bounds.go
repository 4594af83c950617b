package catalog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/parquet/metadata"
)

// A Parquet file ends with its footer, the footer's length in four bytes, and these.
const (
	parquetMagic        = "PAR1"
	parquetTrailerBytes = 4 + len(parquetMagic)
)

// isWholeParquet is false for a file that its writer gave up on.
func isWholeParquet(file []byte) bool {
	end := len(file) - parquetTrailerBytes
	return end >= 0 && bytes.HasSuffix(file, []byte(parquetMagic)) && int(binary.LittleEndian.Uint32(file[end:])) <= end
}

// finishParquet edits a whole Parquet file in place. It seals it, and takes both bounds from two kinds of column:
//
//   - One that has only one. The writer leaves out a bound of over 4 KiB and keeps the other. iceberg-go's
//     reader takes the one that is left out for an empty value, and skips rows that match.
//   - One that has a NaN, by nans, which is keyed by field id. Bounds leave NaN out, and readers that go
//     by them skip it where it matches, or return it where it does not.
//
// The writer has no option for this, and has counted the file's size already, so the shorter footer is
// preceded by zeros and the seal, to which nothing points.
func finishParquet(file []byte, nans map[int]int64) error {
	end := len(file) - parquetTrailerBytes
	start := end - int(binary.LittleEndian.Uint32(file[end:]))
	footer, err := metadata.NewFileMetaData(file[start:end], nil)
	if err != nil {
		return fmt.Errorf("read the Parquet footer: %w", err)
	}
	clearMisleadingBounds(footer, nans)
	var edited bytes.Buffer
	if _, err := footer.WriteTo(&edited, nil); err != nil {
		return fmt.Errorf("write the Parquet footer: %w", err)
	}
	if edited.Len() > end-start {
		return errors.New("the Parquet footer grew when bounds were taken out")
	}
	clear(file[start:end])
	copy(file[end-edited.Len():], edited.Bytes())
	binary.LittleEndian.PutUint32(file[end:], uint32(edited.Len()))
	if end-edited.Len()-start >= parquetSealBytes {
		sealParquet(file, end-edited.Len())
	}
	return nil
}

// clearMisleadingBounds also makes room for the seal. Numbers have their bounds twice, once in fields that
// Parquet deprecated in 2017, and every table has columns of numbers.
func clearMisleadingBounds(footer *metadata.FileMetaData, nans map[int]int64) {
	for _, group := range footer.RowGroups {
		for at, column := range group.Columns {
			stats := column.MetaData.Statistics
			if stats == nil {
				continue
			}
			stats.Min, stats.Max = nil, nil
			hasNaN := nans[int(footer.Schema.Column(at).SchemaNode().FieldID())] > 0
			if !hasNaN && stats.IsSetMinValue() == stats.IsSetMaxValue() {
				continue
			}
			stats.MinValue, stats.MaxValue = nil, nil
			stats.IsMinValueExact, stats.IsMaxValueExact = nil, nil
		}
	}
}
