package tape

import (
	"bytes"
	"encoding/binary"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/go-faster/jx"
)

// MaxDecimalDigits is Iceberg's limit on a decimal's precision.
const MaxDecimalDigits = 38

// Integer returns the value of an int, of a long, or of a JSON number that is written as an integer of 64 bits.
func (t *Token) Integer() (int64, bool) {
	if t.Kind != Number {
		return t.Int, t.Kind == Int || t.Kind == Long
	}
	value, err := strconv.ParseInt(string(t.Bytes), 10, 64)
	return value, err == nil
}

// Unscaled returns a decimal's digits, as an integer.
func (t *Token) Unscaled() decimal128.Num {
	return decimal128.New(int64(binary.LittleEndian.Uint64(t.Bytes[8:])), binary.LittleEndian.Uint64(t.Bytes))
}

// AppendDecimal appends a decimal with all the places of its scale, such as 0.50.
func (t *Token) AppendDecimal(dst []byte) []byte {
	unscaled, scale := t.Unscaled(), int(t.Int)
	if unscaled.Sign() < 0 {
		dst = append(dst, '-')
		unscaled = unscaled.Negate()
	}
	var buffer [20]byte
	digits := strconv.AppendUint(buffer[:0], unscaled.LowBits(), 10)
	if unscaled.HighBits() != 0 {
		digits = unscaled.BigInt().Append(nil, 10)
	}
	for range scale + 1 - len(digits) {
		dst = append(dst, '0')
	}
	dst = append(dst, digits...)
	if scale == 0 {
		return dst
	}
	point := len(dst) - scale
	dst = append(dst[:point+1], dst[point:]...)
	dst[point] = '.'
	return dst
}

// IsNumberText reports whether text is exactly one JSON number.
func IsNumberText(text []byte) bool {
	isDigit := func(c byte) bool { return '0' <= c && c <= '9' }
	return len(text) > 0 && (text[0] == '-' || isDigit(text[0])) && isDigit(text[len(text)-1]) && jx.Valid(text)
}

// SignificantDigits appends a JSON number's digits to an empty slice, without the zeros at either end.
func SignificantDigits(dst, text []byte) []byte {
	for _, c := range text {
		if c == 'e' || c == 'E' {
			break
		}
		if c > '0' || c == '0' && len(dst) > 0 {
			dst = append(dst, c)
		}
	}
	return bytes.TrimRight(dst, "0")
}

// LastDigitExponent returns the power of ten that the last significant digit of a JSON number stands for.
// The number is not zero. It reports false for an exponent of over 32 bits.
func LastDigitExponent(text []byte) (int64, bool) {
	exponent, point, last := int64(0), -1, 0
	end := len(text)
	for at, c := range text {
		if c == 'e' || c == 'E' {
			written, err := strconv.ParseInt(string(text[at+1:]), 10, 32)
			if err != nil {
				return 0, false
			}
			exponent, end = written, at
			break
		}
		if c == '.' {
			point = at
		} else if c > '0' {
			last = at
		}
	}
	if point < 0 {
		point = end
	}
	if last < point {
		exponent--
	}
	return exponent + int64(point-last), true
}

// ScaleNumber returns a JSON number times ten to the scale, if that is an integer of at most so many digits.
// Its work does not grow with the exponent.
func ScaleNumber(text []byte, precision, scale int32) (decimal128.Num, bool) {
	var buffer [MaxDecimalDigits]byte
	digits := SignificantDigits(buffer[:0], text)
	if len(digits) == 0 {
		return decimal128.Num{}, true
	}
	exponent, ok := LastDigitExponent(text)
	zeros := exponent + int64(scale) // How many follow the significant digits in the unscaled value.
	if !ok || zeros < 0 || int64(len(digits))+zeros > int64(precision) {
		return decimal128.Num{}, false
	}
	var unscaled decimal128.Num
	for _, digit := range digits {
		unscaled = unscaled.Mul(decimal128.FromU64(10)).Add(decimal128.FromU64(uint64(digit - '0')))
	}
	unscaled = unscaled.IncreaseScaleBy(int32(zeros))
	if text[0] == '-' {
		unscaled = unscaled.Negate()
	}
	return unscaled, true
}
