package logical

import (
	"math/big"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

const (
	maxDecimalBytes = 1024 // Printing one takes more than linear time.
	maxDecimalScale = 1000
)

// variableScaleDecimal is text, since no decimal column holds every number that Postgres's `numeric` does.
var variableScaleDecimal = meaning(tape.String, func(v tape.Value, scratch *tape.Scratch) (tape.Token, bool) {
	scale, value := v.Member("scale"), v.Member("value")
	if scale.IsNull() || value.IsNull() {
		return tape.Token{}, false
	}
	places, isInteger := scale.Token().Integer()
	raw, isBytes := bytesOf(value.Token(), scratch)
	if !isInteger || !isBytes || places != int64(int32(places)) {
		return tape.Token{}, false
	}
	digits, ok := DecimalText(raw, int32(places))
	return tape.Token{Kind: tape.Number, Bytes: digits}, ok
})

// DecimalOf returns the type of a decimal with the parameters that a schema gives it, or nil if that gives no scale.
// Without a precision it has the greatest. Its values are sent as that kind: as a string of digits, or else as a
// number or the bytes of an unscaled one.
func DecimalOf(precisionText, scaleText string, sent tape.Kind) *tape.Logical {
	scale, err := strconv.ParseInt(scaleText, 10, 16)
	if err != nil {
		return nil
	}
	precision, err := strconv.ParseInt(precisionText, 10, 32)
	if err != nil || precision < 1 {
		precision = tape.MaxDecimalDigits + min(scale, 0)
	}
	// Databases allow a scale that is negative or exceeds the precision, and Iceberg does not.
	precision = max(precision-min(scale, 0), scale)
	d := decimal{scale: int32(scale), isDigits: sent == tape.String}
	switch {
	case precision <= tape.MaxDecimalDigits && precision > 0:
		d.column = &tape.Type{Kind: tape.Decimal, Precision: int32(precision), Scale: max(d.scale, 0)}
	case d.isDigits:
		return nil
	default:
		d.column = &tape.Type{Kind: tape.String}
	}
	return &tape.Logical{Type: d.column, Read: d.read}
}

type decimal struct {
	column   *tape.Type // A decimal, or a string if there are too many digits for that.
	scale    int32      // Of the unscaled values that are sent.
	isDigits bool       // A string is the number itself, and not base64.
}

func (d decimal) read(v tape.Value, scratch *tape.Scratch) (tape.Token, bool) {
	token := v.Token()
	if token.Kind == tape.Number || d.isDigits {
		number, ok := readNumber(v, scratch)
		if !ok {
			return tape.Token{}, false
		}
		return d.fromDigits(number.Bytes, scratch), true
	}
	raw, ok := bytesOf(token, scratch)
	if !ok || len(raw) == 0 {
		return tape.Token{}, false
	}
	if len(raw) <= 8 && d.column.Kind == tape.Decimal && d.scale >= 0 {
		unscaled := int64(int8(raw[0]))
		for _, b := range raw[1:] {
			unscaled = unscaled<<8 | int64(b)
		}
		if value := decimal128.FromI64(unscaled); value.FitsInPrecision(d.column.Precision) {
			return scratch.DecimalToken(value, d.scale), true
		}
	}
	digits, ok := DecimalText(raw, d.scale)
	if !ok {
		return tape.Token{}, false
	}
	return d.fromDigits(digits, scratch), true
}

func (d decimal) fromDigits(digits []byte, scratch *tape.Scratch) tape.Token {
	if d.column.Kind != tape.Decimal {
		return tape.Token{Kind: tape.Number, Bytes: digits}
	}
	unscaled, ok := tape.ScaleNumber(digits, d.column.Precision, d.column.Scale)
	if !ok {
		return tape.Token{Kind: tape.Unfit, Bytes: digits}
	}
	return scratch.DecimalToken(unscaled, d.column.Scale)
}

// TwosComplement reads a big-endian signed integer.
func TwosComplement(raw []byte) *big.Int {
	value := new(big.Int).SetBytes(raw)
	if len(raw) > 0 && raw[0] >= 0x80 {
		value.Sub(value, new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))))
	}
	return value
}

// DecimalText spells out a decimal. It reports false for one that has thousands of digits.
func DecimalText(raw []byte, scale int32) ([]byte, bool) {
	if len(raw) > maxDecimalBytes || scale > maxDecimalScale || scale < -maxDecimalScale {
		return nil, false
	}
	value := new(big.Rat).SetInt(TwosComplement(raw))
	unit := new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(max(scale, -scale))), nil))
	if scale > 0 {
		unit.Inv(unit)
	}
	return []byte(value.Mul(value, unit).FloatString(int(max(scale, 0)))), true
}
