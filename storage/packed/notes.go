package packed

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/apache/thrift/lib/go/thrift"
	"github.com/xitongsys/parquet-go/parquet"
)

// notesKey names the notes among the footer's keys and values. They are in Base64, after them their CRC-32C.
const notesKey = "tarn.notes"

// TrailerBytes is the length of what follows the footer: its length, and Parquet's magic.
const TrailerBytes = 8

// SetNotes has the object carry bytes that only a recovery reads.
func (w *Writer) SetNotes(notes []byte) { w.notes = notes }

func sealNotes(notes []byte) *parquet.KeyValue {
	sealed := binary.BigEndian.AppendUint32(notes[:len(notes):len(notes)], crc32.Checksum(notes, castagnoli))
	return &parquet.KeyValue{Key: notesKey, Value: new(base64.StdEncoding.EncodeToString(sealed))}
}

// FooterBytes returns the length of an object's footer, given the trailer that ends the object.
func FooterBytes(trailer []byte) int64 { return int64(binary.LittleEndian.Uint32(trailer)) }

// Notes returns the notes in an object's footer, or nil if it has none.
func Notes(footer []byte) ([]byte, error) {
	var described parquet.FileMetaData
	deserializer := thrift.NewTDeserializer()
	deserializer.Protocol = thrift.NewTCompactProtocolConf(deserializer.Transport, nil)
	if err := deserializer.Read(context.Background(), &described, footer); err != nil {
		return nil, fmt.Errorf("read the Parquet footer: %w", err)
	}
	for _, pair := range described.KeyValueMetadata {
		if pair.Key != notesKey {
			continue
		}
		sealed, err := base64.StdEncoding.DecodeString(pair.GetValue())
		end := len(sealed) - crc32.Size
		if err != nil || end < 0 || binary.BigEndian.Uint32(sealed[end:]) != crc32.Checksum(sealed[:end], castagnoli) {
			return nil, errors.New("the notes in the footer do not match their checksum")
		}
		return sealed[:end], nil
	}
	return nil, nil
}
