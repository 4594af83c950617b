package catalog

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"

	"github.com/apache/arrow-go/v18/parquet/metadata"
)

// FieldIDs returns the ids of a Parquet file's fields, at every depth. It reads only the footer. It
// returns nil for a file that leaves its columns to be found by name.
func (w *Warehouse) FieldIDs(ctx context.Context, location string, size int64) (map[int]bool, error) {
	trailer, err := w.readEnd(ctx, location, size, int64(parquetTrailerBytes))
	if err != nil {
		return nil, err
	}
	if !bytes.HasSuffix(trailer, []byte(parquetMagic)) {
		return nil, fmt.Errorf("%s does not end as a Parquet file does", location)
	}
	footerBytes := int64(binary.LittleEndian.Uint32(trailer))
	footerToEnd := footerBytes + int64(parquetTrailerBytes)
	// A file without rows may have less than a seal's length before its footer.
	sealBytes := max(min(int64(parquetSealBytes), size-footerToEnd), 0)
	end, err := w.readEnd(ctx, location, size, sealBytes+footerToEnd)
	if err != nil {
		return nil, err
	}
	if !parquetSealHolds(end, size-int64(len(end))) {
		return nil, fmt.Errorf("%s %w", location, ErrDamaged)
	}
	footer, err := metadata.NewFileMetaData(end[sealBytes:][:footerBytes], nil)
	if err != nil {
		return nil, fmt.Errorf("read the footer of %s: %w", location, err)
	}
	ids := map[int]bool{}
	for _, element := range footer.GetSchema() {
		if element.IsSetFieldID() {
			ids[int(element.GetFieldID())] = true
		} else if element.GetNumChildren() == 0 {
			return nil, nil
		}
	}
	return ids, nil
}

// readEnd returns the last bytes of a file.
func (w *Warehouse) readEnd(ctx context.Context, location string, size, count int64) ([]byte, error) {
	path, err := w.Path(location)
	if err != nil {
		return nil, err
	}
	if count > min(size, MaxFileBytes) {
		return nil, fmt.Errorf("%s has %d bytes, and its last %d cannot be read", location, size, count)
	}
	data := make([]byte, count)
	_, err = ranges{ctx, w, path}.ReadAt(data, size-count)
	return data, err
}
