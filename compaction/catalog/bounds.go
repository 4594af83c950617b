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

// dropLoneBounds edits a Parquet file in place, so that each column chunk has both its bounds or neither.
//
// The writer leaves out a bound of over 4 KiB and keeps the other. iceberg-go's reader takes the one
// that is left out for an empty value, and skips rows that match. Its writer has no option for this,
// and has counted the file's size already, so the shorter footer is preceded by zeros, to which
// nothing points.
func dropLoneBounds(file []byte) error {
	end := len(file) - parquetTrailerBytes
	if end < 0 || !bytes.HasSuffix(file, []byte(parquetMagic)) {
		return nil // The writer gave up on it.
	}
	start := end - int(binary.LittleEndian.Uint32(file[end:]))
	if start < 0 {
		return nil
	}
	footer, err := metadata.NewFileMetaData(file[start:end], nil)
	if err != nil {
		return fmt.Errorf("read the Parquet footer: %w", err)
	}
	if !clearLoneBounds(footer) {
		return nil
	}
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
	return nil
}

// clearLoneBounds reports whether there were any.
func clearLoneBounds(footer *metadata.FileMetaData) (found bool) {
	for _, group := range footer.RowGroups {
		for _, column := range group.Columns {
			stats := column.MetaData.Statistics
			if stats == nil || stats.IsSetMinValue() == stats.IsSetMaxValue() {
				continue
			}
			stats.MinValue, stats.MaxValue = nil, nil
			stats.Min, stats.Max = nil, nil
			stats.IsMinValueExact, stats.IsMaxValueExact = nil, nil
			found = true
		}
	}
	return found
}
