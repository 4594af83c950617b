package transcode

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	"github.com/tarnlog/tarn/compaction/lake/schema/avro"
	"github.com/tarnlog/tarn/compaction/lake/schema/jsontree"
)

var errCutShort = errors.New("the bytes end too soon")

type avroCodec struct{ root *avro.Type }

func (c avroCodec) decode(frame schemas.Frame) ([]byte, string, error) {
	r := avroReader{rest: frame.Body, maxBytes: MaxJSONBytes(len(frame.Body))}
	if err := r.value(c.root, 0); err != nil {
		return nil, "", err
	}
	if len(r.rest) > 0 {
		return nil, "", fmt.Errorf("%d bytes follow the value", len(r.rest))
	}
	if string(r.out.Buf) == "null" && c.root.Kind == avro.Union {
		return []byte(`{"null":null}`), "", nil // A bare null would come back as a tombstone.
	}
	return r.out.Buf, "", nil
}

// avroReader turns Avro's binary encoding into JSON.
type avroReader struct {
	rest     []byte
	out      jx.Writer
	maxBytes int
}

func (r *avroReader) take(size int64) ([]byte, error) {
	if size < 0 || size > int64(len(r.rest)) {
		return nil, errCutShort
	}
	taken := r.rest[:size]
	r.rest = r.rest[size:]
	return taken, nil
}

func (r *avroReader) long() (int64, error) {
	number, size := binary.Varint(r.rest)
	if size <= 0 {
		return 0, errCutShort
	}
	r.rest = r.rest[size:]
	return number, nil
}

// index reads the position of a branch or a symbol.
func (r *avroReader) index(count int) (int64, error) {
	index, err := r.long()
	if err == nil && (index < 0 || index >= int64(count)) {
		err = fmt.Errorf("it has the index %d, among %d choices", index, count)
	}
	return index, err
}

func (r *avroReader) bytes() ([]byte, error) {
	size, err := r.long()
	if err != nil {
		return nil, err
	}
	return r.take(size)
}

func (r *avroReader) text() error {
	text, err := r.bytes()
	if err == nil && !utf8.Valid(text) {
		err = errors.New("a string is not UTF-8")
	}
	r.out.ByteStr(text)
	return err
}

func (r *avroReader) value(t *avro.Type, depth int) error {
	if depth >= jsontree.MaxDepth {
		return jsontree.ErrTooDeep
	}
	if len(r.out.Buf) > r.maxBytes {
		return errTooLarge
	}
	switch t.Kind {
	case avro.Record:
		return r.record(t, depth)
	case avro.Union:
		return r.union(t, depth)
	case avro.Array:
		r.out.ArrStart()
		defer r.out.ArrEnd()
		return r.blocks(func() error { return r.value(t.Element, depth+1) })
	case avro.Map:
		r.out.ObjStart()
		defer r.out.ObjEnd()
		return r.blocks(func() error { return r.entry(t.Element, depth+1) })
	}
	return r.scalar(t)
}

func (r *avroReader) record(t *avro.Type, depth int) error {
	r.out.ObjStart()
	for i, field := range t.Fields {
		if i > 0 {
			r.out.Comma()
		}
		r.out.FieldStart(field.Name)
		if err := r.value(field.Type, depth+1); err != nil {
			return inField(field.Name, err)
		}
	}
	r.out.ObjEnd()
	return nil
}

// needsLabels says that a union has several branches besides null, so that a bare value could mean more than one.
func needsLabels(union *avro.Type) bool {
	return len(union.Branches) > 2 || (len(union.Branches) == 2 && !isNullable(union))
}

func isNullable(t *avro.Type) bool {
	return slices.ContainsFunc(t.Branches, func(branch *avro.Type) bool { return branch.Kind == avro.Null })
}

func (r *avroReader) union(t *avro.Type, depth int) error {
	index, err := r.index(len(t.Branches))
	if err != nil {
		return err
	}
	branch := t.Branches[index]
	if branch.Kind == avro.Null || !needsLabels(t) {
		return r.value(branch, depth)
	}
	r.out.ObjStart()
	defer r.out.ObjEnd()
	r.out.FieldStart(branch.Label())
	return r.value(branch, depth+1)
}

func (r *avroReader) entry(element *avro.Type, depth int) error {
	if err := r.text(); err != nil {
		return err
	}
	r.out.RawStr(":")
	return r.value(element, depth)
}

// blocks reads the elements of an array or a map. They come in counted blocks, until an empty one.
func (r *avroReader) blocks(element func() error) error {
	for read := 0; ; {
		count, err := r.long()
		if err == nil && count < 0 { // The block's size in bytes follows.
			count = -count
			_, err = r.long()
		}
		if err != nil || count == 0 {
			return err
		}
		for range count {
			if read > 0 {
				r.out.Comma()
			}
			if err := element(); err != nil {
				return inElement(read, err)
			}
			read++
		}
	}
}

func (r *avroReader) scalar(t *avro.Type) error {
	switch t.Kind {
	case avro.Null:
		r.out.Null()
		return nil
	case avro.String:
		return r.text()
	case avro.Enum:
		index, err := r.index(len(t.Symbols))
		if err == nil {
			r.out.Str(t.Symbols[index])
		}
		return err
	case avro.Int, avro.Long:
		return r.integer(t)
	case avro.Bytes:
		raw, err := r.bytes()
		writeBytes(&r.out, t, raw)
		return err
	}
	return r.fixedWidth(t)
}

func (r *avroReader) integer(t *avro.Type) error {
	number, err := r.long()
	if t.Kind == avro.Int && number != int64(int32(number)) {
		return fmt.Errorf("%d is too large for an int", number)
	}
	if text, ok := clockOf(t).format(number); ok {
		r.out.Str(text)
	} else {
		r.out.Int64(number)
	}
	return err
}

func (r *avroReader) fixedWidth(t *avro.Type) error {
	size := t.Size
	switch t.Kind {
	case avro.Boolean:
		size = 1
	case avro.Float:
		size = 4
	case avro.Double:
		size = 8
	}
	raw, err := r.take(int64(size))
	if err != nil {
		return err
	}
	switch t.Kind {
	case avro.Boolean:
		if raw[0] > 1 {
			return fmt.Errorf("%d is not a boolean", raw[0])
		}
		r.out.Bool(raw[0] == 1)
	case avro.Float:
		r.float(float64(math.Float32frombits(binary.LittleEndian.Uint32(raw))), 32)
	case avro.Double:
		r.float(math.Float64frombits(binary.LittleEndian.Uint64(raw)), 64)
	default:
		writeBytes(&r.out, t, raw)
	}
	return nil
}

func (r *avroReader) float(number float64, bits int) {
	switch size := math.Abs(number); {
	case math.IsNaN(number):
		r.out.Str("NaN")
	case math.IsInf(number, 1):
		r.out.Str("Infinity")
	case math.IsInf(number, -1):
		r.out.Str("-Infinity")
	case size != 0 && (size < 1e-6 || size >= 1e21):
		r.out.RawStr(strconv.FormatFloat(number, 'e', -1, bits))
	default:
		r.out.RawStr(strconv.FormatFloat(number, 'f', -1, bits))
	}
}
