package catalog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"path"
)

// Iceberg has no checksums on manifest lists, manifests or Parquet footers. A flipped bit in one often
// decodes to another path, count or field id, which the next commit or merge would copy into new files for
// good. So Tarn seals the files that it writes, and checks the seal of any file that has one.
//
// iceberg-go has counted a file's size by the time that it is stored. So a seal takes the place of bytes
// that mean nothing to a reader. Damage that makes a seal unrecognisable has harmed nothing else.

// ErrDamaged means that a file does not match the checksum that Tarn wrote into it.
var ErrDamaged = errors.New("is damaged: it does not match its checksum")

const (
	// Avro ends its header and each block with a marker of 16 bytes that the writer is free to choose.
	avroMagic       = "Obj\x01"
	avroMarkerBytes = 16
	avroSealTag     = "\xffTARNSEAL\x00\x00\x01" // Followed by the CRC-32C of all but the markers.

	// A Parquet file's seal lies just before its footer: the tag, the seal's own position, and the CRC-32C of
	// the bytes before the seal and of those after it.
	parquetSealTag   = "TARNSL\x00\x01"
	parquetSealBytes = len(parquetSealTag) + 3*4
)

// sealAvro returns a copy of an Avro file, with a seal for its marker. Other data is returned as it is.
func sealAvro(file []byte) []byte {
	if !bytes.HasPrefix(file, []byte(avroMagic)) || len(file) < len(avroMagic)+avroMarkerBytes {
		return file
	}
	parts := bytes.Split(file, file[len(file)-avroMarkerBytes:])
	return bytes.Join(parts, avroSeal(parts))
}

func avroSeal(parts [][]byte) []byte {
	var sum uint32
	for _, part := range parts {
		sum = crc32.Update(sum, castagnoli, part)
	}
	return binary.BigEndian.AppendUint32([]byte(avroSealTag), sum)
}

func avroSealHolds(file []byte) bool {
	marker := file[max(len(file)-avroMarkerBytes, 0):]
	return !bytes.HasPrefix(marker, []byte(avroSealTag)) || bytes.Equal(marker, avroSeal(bytes.Split(file, marker)))
}

// sealParquet writes a seal over the unused bytes before a position, at which the footer starts.
func sealParquet(file []byte, footer int) {
	at := footer - parquetSealBytes
	seal := parquetSealHead(int64(at))
	seal = binary.BigEndian.AppendUint32(seal, crc32.Checksum(file[:at], castagnoli))
	seal = binary.BigEndian.AppendUint32(seal, crc32.Checksum(file[footer:], castagnoli))
	copy(file[at:], seal)
}

func parquetSealHead(position int64) []byte {
	return binary.BigEndian.AppendUint32([]byte(parquetSealTag), uint32(position))
}

// parquetSealHolds checks the end of a file, from a position on, or with 0 all of it. It searches for the
// seal, since the footer's length may be what is damaged. The footer quotes users' values as bounds, and one
// may look like a seal, so a seal that fails counts only if none holds.
func parquetSealHolds(end []byte, from int64) bool {
	at := max(len(end)-parquetSealBytes+len(parquetSealTag), 0)
	failed := false
	for {
		at = bytes.LastIndex(end[:at], []byte(parquetSealTag))
		if at < 0 {
			return !failed
		}
		sums, isSeal := bytes.CutPrefix(end[at:], parquetSealHead(from+int64(at)))
		if !isSeal {
			continue
		}
		body, footer := binary.BigEndian.Uint32(sums), binary.BigEndian.Uint32(sums[4:])
		footerHolds := footer == crc32.Checksum(sums[8:], castagnoli)
		if footerHolds && (from > 0 || body == crc32.Checksum(end[:at], castagnoli)) {
			return true
		}
		failed = true
	}
}

// checkSeal refuses a whole file that has a seal, and does not match it.
func checkSeal(location string, file []byte) error {
	suffix := path.Ext(location)
	if suffix == ".avro" && !avroSealHolds(file) || suffix == ".parquet" && !parquetSealHolds(file, 0) {
		return fmt.Errorf("%s %w", location, ErrDamaged)
	}
	return nil
}
