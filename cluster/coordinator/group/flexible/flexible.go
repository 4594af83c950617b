// Package flexible reads and writes the values of records in Kafka's flexible encoding, which has
// compact lengths, and tagged fields at the end of each structure.
package flexible

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Reader reads one value. After a fault it returns zeros, and Finish reports the fault.
type Reader struct {
	kbin.Reader
	err error
}

// Open returns a reader for what follows a value's version, which must be 0.
func Open(value []byte) (*Reader, error) {
	r := &Reader{Reader: kbin.Reader{Src: value}}
	if version := r.Int16(); version != 0 {
		return nil, fmt.Errorf("value version %d is unknown: this Tarn reads 0", version)
	}
	return r, nil
}

// Fail notes that the value makes no sense.
func (r *Reader) Fail(err error) { r.err = errors.Join(r.err, err) }

// Finish returns the faults that were met.
func (r *Reader) Finish() error { return errors.Join(r.Complete(), r.err) }

// Millis reads a duration of 32 bits.
func (r *Reader) Millis() time.Duration { return time.Duration(r.Int32()) * time.Millisecond }

// Texts reads an array of strings.
func (r *Reader) Texts() []string { return Array(r, r.CompactString) }

// Pair reads a structure of two strings.
func (r *Reader) Pair() (key, value string) {
	key, value = r.CompactString(), r.CompactString()
	r.Tags(nil)
	return key, value
}

// Array reads an array, with a function that reads one element.
func Array[T any](r *Reader, element func() T) (elements []T) {
	for count := r.CompactArrayLen(); count > 0 && r.Ok(); count-- {
		elements = append(elements, element())
	}
	return elements
}

// Fields has a function to read each tagged field that is known.
type Fields map[uint32]func(*Reader)

// Tags reads the tagged fields that are known, and skips the others.
func (r *Reader) Tags(known Fields) {
	for count := r.Uvarint(); count > 0 && r.Ok(); count-- {
		read, field := known[r.Uvarint()], &Reader{}
		field.Src = r.Span(int(r.Uvarint()))
		if read != nil {
			read(field)
			r.Fail(field.Finish())
		}
	}
}

// AppendArray encodes an array, with a function that encodes one element.
func AppendArray[T any](value []byte, elements []T, appendElement func([]byte, T) []byte) []byte {
	value = kbin.AppendCompactArrayLen(value, len(elements))
	for _, element := range elements {
		value = appendElement(value, element)
	}
	return value
}

// AppendTexts encodes an array of strings.
func AppendTexts(value []byte, texts []string) []byte {
	return AppendArray(value, texts, kbin.AppendCompactString)
}

// AppendPair encodes a structure of two strings.
func AppendPair(value []byte, first, second string) []byte {
	return AppendTags(kbin.AppendCompactString(kbin.AppendCompactString(value, first), second), nil)
}

// AppendTags ends a structure with its tagged fields, which may be nil.
func AppendTags(value []byte, tags *kmsg.Tags) []byte {
	if tags == nil {
		return kbin.AppendUvarint(value, 0)
	}
	return tags.AppendEach(kbin.AppendUvarint(value, uint32(tags.Len())))
}

// SetNumber sets a tagged field of 64 bits whose default is 0.
func SetNumber(tags *kmsg.Tags, tag uint32, number int64) {
	if number != 0 {
		tags.Set(tag, binary.BigEndian.AppendUint64(nil, uint64(number)))
	}
}

// MillisOf returns a time as it is stored, which is 0 if it is unknown.
func MillisOf(moment time.Time) int64 {
	if moment.IsZero() {
		return 0
	}
	return moment.UnixMilli()
}
