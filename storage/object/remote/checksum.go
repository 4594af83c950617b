package remote

import (
	"encoding/binary"
	"errors"
	"hash"
	"hash/crc32"

	"github.com/tarnlog/tarn/storage/object"
)

func crc32c(data []byte) object.CRC32C {
	return object.CRC32C(crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)))
}

// CRC32C is Client.Checksum for a store that checks a CRC-32C.
func CRC32C(data []byte, known []object.CRC32C) []byte {
	if len(known) == 0 {
		return binary.BigEndian.AppendUint32(nil, uint32(crc32c(data)))
	}
	return binary.BigEndian.AppendUint32(nil, uint32(known[0]))
}

// Digest is Client.Checksum for a store that checks another hash.
func Digest(h hash.Hash, data []byte, known []object.CRC32C) ([]byte, error) {
	h.Write(data)
	if len(known) > 0 && crc32c(data) != known[0] {
		return nil, errors.New("the bytes do not match their checksum")
	}
	return h.Sum(nil), nil
}
