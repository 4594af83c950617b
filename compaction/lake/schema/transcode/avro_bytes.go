package transcode

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/big"
	"regexp"

	"github.com/go-faster/jx"
	"github.com/google/uuid"

	"github.com/tarnlog/tarn/compaction/lake/schema/avro"
	"github.com/tarnlog/tarn/compaction/lake/schema/jsontree"
)

const (
	// maxPrecision bounds the arithmetic on a decimal. One that declares more digits is shown as bytes.
	maxPrecision = 1000
	// unscaledKey holds the bytes of a decimal that has more digits than its schema allows. As a number it would be
	// refused on its way back.
	unscaledKey = "unscaled"
)

var decimalText = regexp.MustCompile(`^[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d{1,4})?$`)

// writeBytes writes a bytes or a fixed: as a decimal or a UUID if it is one, and otherwise in base64.
func writeBytes(out *jx.Writer, t *avro.Type, raw []byte) {
	d, isDecimal := decimalOf(t)
	switch {
	case isUUID(t):
		out.Str(uuid.UUID(raw).String())
	case !isDecimal:
		out.Str(base64.StdEncoding.EncodeToString(raw))
	default:
		if text, ok := d.format(raw); ok {
			out.Str(text)
			return
		}
		out.ObjStart()
		out.FieldStart(unscaledKey)
		out.Str(base64.StdEncoding.EncodeToString(raw))
		out.ObjEnd()
	}
}

// parseBytes is the reverse of writeBytes.
func parseBytes(t *avro.Type, value any) ([]byte, error) {
	if isUUID(t) {
		text, _ := value.(string)
		id, err := uuid.Parse(text)
		if err != nil {
			return nil, mismatch("a UUID", value)
		}
		return id[:], nil
	}
	if d, isDecimal := decimalOf(t); isDecimal {
		object, ok := value.(*jsontree.Object)
		if !ok || len(object.Keys) != 1 || !object.Has(unscaledKey) {
			return d.parse(value)
		}
		value = object.Values[unscaledKey]
	}
	text, ok := value.(string)
	raw, err := base64.StdEncoding.Strict().DecodeString(text)
	if !ok || err != nil {
		return nil, mismatch("bytes in base64", value)
	}
	return raw, nil
}

func isUUID(t *avro.Type) bool {
	return t.Kind == avro.Fixed && t.Size == len(uuid.UUID{}) && t.Attributes.Values["logicalType"] == "uuid"
}

// decimal is the type of a number that is stored as an unscaled integer, big-endian and in two's complement.
type decimal struct {
	precision, scale int64
	size             int // Of a fixed, or else 0.
}

// decimalOf returns false for a type that is no decimal, or not a valid one. Avro then ignores the logical type.
func decimalOf(t *avro.Type) (decimal, bool) {
	attributes := t.Attributes.Values
	if attributes["logicalType"] != "decimal" {
		return decimal{}, false
	}
	d := decimal{size: t.Size}
	d.precision, _ = wholeNumber(attributes["precision"])
	d.scale, _ = wholeNumber(attributes["scale"])
	fits := t.Kind == avro.Bytes || (t.Size > 0 && t.Size <= maxPrecision)
	return d, fits && d.precision > 0 && d.precision <= maxPrecision && d.scale >= 0 && d.scale <= d.precision
}

func powerOfTen(exponent int64) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(exponent), nil)
}

// powerOf256 is what must be added to a negative number to get its two's complement in that many bytes.
func powerOf256(bytes int) *big.Int { return new(big.Int).Lsh(big.NewInt(1), uint(8*bytes)) }

func (d decimal) holds(unscaled *big.Int) bool { return unscaled.CmpAbs(powerOfTen(d.precision)) < 0 }

func (d decimal) format(raw []byte) (string, bool) {
	unscaled := new(big.Int).SetBytes(raw)
	if len(raw) > 0 && raw[0] >= 0x80 {
		unscaled.Sub(unscaled, powerOf256(len(raw)))
	}
	if !d.holds(unscaled) {
		return "", false
	}
	return new(big.Rat).SetFrac(unscaled, powerOfTen(d.scale)).FloatString(int(d.scale)), true
}

// parse takes a number, or a string that holds one. It never rounds.
func (d decimal) parse(value any) ([]byte, error) {
	text, _ := value.(string)
	if number, ok := value.(json.Number); ok {
		text = string(number)
	}
	exact := new(big.Rat)
	ok := len(text) <= 2*maxPrecision && decimalText.MatchString(text)
	if ok {
		_, ok = exact.SetString(text)
	}
	if ok {
		exact.Mul(exact, new(big.Rat).SetInt(powerOfTen(d.scale)))
	}
	if !ok || !exact.IsInt() || !d.holds(exact.Num()) {
		expected := fmt.Sprintf("a decimal of up to %d digits before the point and %d after it", d.precision-d.scale, d.scale)
		return nil, mismatch(expected, value)
	}
	unscaled := exact.Num()
	magnitude := unscaled
	if unscaled.Sign() < 0 {
		magnitude = new(big.Int).Not(unscaled)
	}
	size := max(magnitude.BitLen()/8+1, d.size) // With room for the sign.
	if unscaled.Sign() < 0 {
		unscaled.Add(unscaled, powerOf256(size))
	}
	return unscaled.FillBytes(make([]byte, size)), nil
}
