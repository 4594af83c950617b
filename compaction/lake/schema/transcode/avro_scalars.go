package transcode

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/charmap"

	"github.com/tarnlog/tarn/compaction/lake/schema/avro"
)

// quietNaN is the NaN that Java and Python write.
const quietNaN = 0x7ff8 << 48

var specialFloats = map[string]float64{
	"NaN": math.Float64frombits(quietNaN), "Infinity": math.Inf(1), "-Infinity": math.Inf(-1),
}

func (w *avroWriter) scalar(t *avro.Type, value any) error {
	text, isText := value.(string)
	switch t.Kind {
	case avro.Null:
		if value != nil {
			return mismatch("null", value)
		}
	case avro.Boolean:
		return w.boolean(value)
	case avro.String:
		if !isText {
			return mismatch("a string", value)
		}
		w.text(text)
	case avro.Enum:
		position, known := t.Position(text)
		if !known {
			return mismatch(fmt.Sprintf("one of %.300s", strings.Join(t.Symbols[:min(len(t.Symbols), 50)], ", ")), value)
		}
		w.long(int64(position))
	case avro.Int, avro.Long:
		return w.integer(t, value)
	case avro.Float, avro.Double:
		return w.float(t, value)
	default:
		return w.bytes(t, value)
	}
	return nil
}

func (w *avroWriter) boolean(value any) error {
	switch value {
	case true:
		w.out = append(w.out, 1)
	case false:
		w.out = append(w.out, 0)
	default:
		return mismatch("true or false", value)
	}
	return nil
}

func (w *avroWriter) integer(t *avro.Type, value any) error {
	expected := "a whole number of 64 bits"
	if t.Kind == avro.Int {
		expected = "a whole number of 32 bits"
	}
	number, ok := wholeNumber(value)
	if clock := clockOf(t); clock != nil {
		expected = clock.example()
		if text, isText := value.(string); isText {
			number, ok = clock.parse(text)
		}
	}
	if !ok || (t.Kind == avro.Int && number != int64(int32(number))) {
		return mismatch(expected, value)
	}
	w.long(number)
	return nil
}

// wholeNumber also takes one that is written as 1.0 or 1e3.
func wholeNumber(value any) (int64, bool) {
	text, ok := value.(json.Number)
	if !ok {
		return 0, false
	}
	if number, err := text.Int64(); err == nil {
		return number, true
	}
	exact, ok := new(big.Rat).SetString(string(text))
	if !ok || !exact.IsInt() || !exact.Num().IsInt64() {
		return 0, false
	}
	return exact.Num().Int64(), true
}

func (w *avroWriter) float(t *avro.Type, value any) error {
	bits := 64
	if t.Kind == avro.Float {
		bits = 32
	}
	text, _ := value.(string)
	number, ok := specialFloats[text]
	if digits, isNumber := value.(json.Number); isNumber {
		var err error
		number, err = strconv.ParseFloat(string(digits), bits)
		ok = err == nil
	}
	switch {
	case !ok:
		return mismatch("a number that fits a "+string(t.Kind), value)
	case t.Kind == avro.Float:
		w.out = binary.LittleEndian.AppendUint32(w.out, math.Float32bits(float32(number)))
	default:
		w.out = binary.LittleEndian.AppendUint64(w.out, math.Float64bits(number))
	}
	return nil
}

// bytes writes a bytes or a fixed.
func (w *avroWriter) bytes(t *avro.Type, value any) error {
	var raw []byte
	var err error
	if text, ok := value.(string); ok && w.inDefault {
		raw, err = charmap.ISO8859_1.NewEncoder().Bytes([]byte(text)) // A schema has one character for each byte.
	} else {
		raw, err = parseBytes(t, value)
	}
	switch {
	case err != nil:
		return err
	case t.Kind == avro.Bytes:
		w.long(int64(len(raw)))
	case len(raw) != t.Size:
		return fmt.Errorf("expected %d bytes, and got %d", t.Size, len(raw))
	}
	w.out = append(w.out, raw...)
	return nil
}
