package logical

import (
	"encoding/base64"
	"math"
	"strconv"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// FromJSON returns how plain JSON spells the values of a type, or nil if JSON has that type itself.
func FromJSON(declared *tape.Type) *tape.Logical {
	switch declared.Kind {
	case tape.Int, tape.Long, tape.Decimal:
		return &tape.Logical{Type: declared, Read: readNumber}
	case tape.Float:
		return floating(tape.Float, 32)
	case tape.Double:
		return floating(tape.Double, 64)
	case tape.Date:
		return date
	case tape.Time:
		return timeOfDay(declared.UnitMicros * microsecond)
	case tape.Timestamp, tape.TimestampTz:
		return timestamp(declared.Kind, declared.UnitMicros*microsecond)
	case tape.UUID:
		return uuidText
	case tape.Binary:
		return meaning(tape.Binary, readBase64)
	}
	return nil
}

// readNumber also takes a number in quotes, as Protobuf's JSON writes those of 64 bits.
func readNumber(v tape.Value, _ *tape.Scratch) (tape.Token, bool) {
	token := v.Token()
	isNumber := token.Kind == tape.Number || token.Kind == tape.String && tape.IsNumberText(token.Bytes)
	return tape.Token{Kind: tape.Number, Bytes: token.Bytes}, isNumber
}

// floating takes the nearest float to a number, and NaN and the infinities by name.
func floating(kind tape.Kind, bits int) *tape.Logical {
	return meaning(kind, func(v tape.Value, _ *tape.Scratch) (tape.Token, bool) {
		if v.Token().Kind != tape.Number && v.Token().Kind != tape.String {
			return tape.Token{}, false
		}
		value, err := strconv.ParseFloat(string(v.Token().Bytes), bits)
		return tape.Token{Kind: kind, Int: int64(math.Float64bits(value))}, err == nil
	})
}

func readBase64(v tape.Value, scratch *tape.Scratch) (tape.Token, bool) {
	raw, ok := bytesOf(v.Token(), scratch)
	return tape.Token{Kind: tape.Binary, Bytes: raw}, ok
}

// bytesOf returns bytes that were sent as such, or in JSON as base64.
func bytesOf(token *tape.Token, scratch *tape.Scratch) ([]byte, bool) {
	if token.Kind != tape.String {
		return token.Bytes, token.Kind == tape.Binary
	}
	grown, err := base64.StdEncoding.AppendDecode(*scratch, token.Bytes)
	return scratch.Keep(grown), err == nil
}
