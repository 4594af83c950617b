package columns

import (
	"bytes"
	"math"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

const (
	maxDecimalDigits = tape.MaxDecimalDigits
	maxExactInteger  = 1 << 53 // Up to here a double holds every integer.
	safeDoubleDigits = 15      // A double holds every number of so many digits, in its normal range.
	maxDoubleDigits  = 17      // So many tell any two doubles apart.
)

// number is a value, and what holds it exactly.
type number struct {
	text             []byte // As JSON writes it. Nil for a value that came as an integer or a double.
	isLong, isDouble bool
	long             int64
	double           float64
}

func isNumber(kind tape.Kind) bool {
	return kind == tape.Number || tape.Int <= kind && kind <= tape.Decimal
}

// numberOf reads a token whose kind is a number's.
func numberOf(token *tape.Token) number {
	switch token.Kind {
	case tape.Number:
		return parseNumber(token.Bytes)
	case tape.Int, tape.Long:
		return number{isLong: true, long: token.Int, isDouble: exactAsDouble(token.Int), double: float64(token.Int)}
	case tape.Decimal:
		n := parseNumber(tape.Tape{*token}.AppendJSON(nil, 0))
		// A decimal means every one of its digits, so it is not a double that was printed at length.
		n.isDouble = n.isDouble && len(tape.SignificantDigits(nil, n.text)) <= safeDoubleDigits
		return n
	}
	return doubleNumber(math.Float64frombits(uint64(token.Int)))
}

func doubleNumber(double float64) number {
	n := number{isDouble: true, double: double}
	if double == math.Trunc(double) && math.Abs(double) <= maxExactInteger {
		n.long, n.isLong = int64(double), true
	}
	return n
}

// parseNumber reads a valid JSON number.
func parseNumber(text []byte) number {
	digits, negative := text, text[0] == '-'
	if negative {
		digits = text[1:]
	}
	n := number{text: text}
	for _, digit := range digits {
		if digit -= '0'; digit > 9 {
			return parseFraction(text)
		}
		n.long = n.long*10 + int64(digit)
	}
	if negative {
		n.long = -n.long
	}
	if n.isLong = len(digits) <= 18; !n.isLong {
		_, err := strconv.ParseInt(string(text), 10, 64)
		n.isLong = err == nil
	}
	n.double, n.isDouble = float64(n.long), n.isLong && exactAsDouble(n.long)
	return n
}

func exactAsDouble(long int64) bool { return -maxExactInteger <= long && long <= maxExactInteger }

// parseFraction takes a double to hold a number if it can be printed as the same digits.
func parseFraction(text []byte) number {
	double, err := strconv.ParseFloat(string(text), 64)
	if err != nil {
		return number{text: text}
	}
	var buffers [3][32]byte
	digits := tape.SignificantDigits(buffers[0][:0], text)
	printsAs := func(precision int) bool {
		printed := strconv.AppendFloat(buffers[1][:0], double, 'e', precision, 64)
		return bytes.Equal(digits, tape.SignificantDigits(buffers[2][:0], printed))
	}
	short := len(digits) == 0 || len(digits) <= safeDoubleDigits && math.Abs(double) > 1e-300
	if !short && (len(digits) > maxDoubleDigits || !printsAs(-1) && !printsAs(len(digits)-1)) {
		return number{text: text}
	}
	n := doubleNumber(double)
	n.text = text
	return n
}

// decimal returns the number times ten to the scale, if that is an integer of at most so many digits.
func (n number) decimal(precision, scale int32) (decimal128.Num, bool) {
	if n.text != nil {
		unscaled, ok := tape.ScaleNumber(n.text, precision, scale)
		if ok || !n.isDouble {
			return unscaled, ok
		}
	}
	var buffer [32]byte
	if n.isLong {
		return tape.ScaleNumber(strconv.AppendInt(buffer[:0], n.long, 10), precision, scale)
	}
	if math.IsNaN(n.double) || math.IsInf(n.double, 0) {
		return decimal128.Num{}, false
	}
	return tape.ScaleNumber(strconv.AppendFloat(buffer[:0], n.double, 'e', -1, 64), precision, scale)
}
