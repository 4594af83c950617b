package tape

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/go-faster/jx"
	"github.com/google/uuid"
)

// DecimalToken returns the token for an unscaled value.
func DecimalToken(unscaled decimal128.Num, scale int32) Token {
	scratch := make(Scratch, 0, 16)
	return scratch.DecimalToken(unscaled, scale)
}

// DecimalToken returns the token for an unscaled value, whose bytes are in the scratch.
func (s *Scratch) DecimalToken(unscaled decimal128.Num, scale int32) Token {
	raw := binary.LittleEndian.AppendUint64(*s, unscaled.LowBits())
	raw = binary.LittleEndian.AppendUint64(raw, uint64(unscaled.HighBits()))
	return Token{Kind: Decimal, Bytes: s.Keep(raw), Int: int64(scale)}
}

// AppendTime appends a time of day as text, such as 23:59:00 or 00:00:01.5, which sorts as the times do.
func AppendTime(dst []byte, micros int64) []byte {
	return time.UnixMicro(micros).UTC().AppendFormat(dst, "15:04:05.999999")
}

// AppendTemporal appends a date, a time or a timestamp as RFC 3339 writes them.
func (t *Token) AppendTemporal(dst []byte) []byte {
	switch t.Kind {
	case Date:
		return time.Unix(t.Int*24*60*60, 0).UTC().AppendFormat(dst, time.DateOnly)
	case Time:
		return AppendTime(dst, t.Int)
	}
	instant := time.UnixMicro(t.Int).Add(time.Duration(t.Nanos)).UTC()
	if t.Kind == Timestamp {
		return instant.AppendFormat(dst, "2006-01-02T15:04:05.999999999")
	}
	return instant.AppendFormat(dst, time.RFC3339Nano)
}

// IsFinerThanNanos reports whether the text of a time has digits past the nanosecond, which Go's parser drops.
func IsFinerThanNanos(text []byte) bool {
	point := bytes.IndexAny(text, ".,")
	if point < 0 {
		return false
	}
	fraction := text[point+1:]
	if end := bytes.IndexAny(fraction, "Z+-"); end >= 0 {
		fraction = fraction[:end]
	}
	return len(bytes.TrimRight(fraction, "0")) > 9
}

// AppendJSON appends the JSON text of the value at an index. What JSON has no type for is a string:
// bytes in base64, times as in RFC 3339, and NaN and the infinities by name.
func (t Tape) AppendJSON(dst []byte, at int) []byte {
	w := jx.Writer{Buf: dst}
	t.render(&w, at)
	return w.Buf
}

func (t Tape) render(w *jx.Writer, at int) {
	token := &t[at]
	switch token.Kind {
	case Null:
		w.Null()
	case Bool:
		w.Bool(token.Int != 0)
	case Int, Long:
		w.Int64(token.Int)
	case Float, Double:
		f := math.Float64frombits(uint64(token.Int))
		if math.IsNaN(f) || math.IsInf(f, 0) {
			w.Str(strconv.FormatFloat(f, 'g', -1, 64))
		} else {
			w.Float64(f)
		}
	case Decimal:
		w.RawStr(token.Unscaled().BigInt().String())
		if token.Int != 0 {
			w.RawStr("e" + strconv.FormatInt(-token.Int, 10))
		}
	case Date, Time, Timestamp, TimestampTz:
		w.Buf = append(token.AppendTemporal(append(w.Buf, '"')), '"')
	case UUID:
		w.Str(uuid.UUID(token.Bytes).String())
	case String:
		w.ByteStr(token.Bytes)
	case Binary:
		if len(token.Bytes) == 0 {
			w.Str("") // Base64 would write a nil slice as null.
		} else {
			w.Base64(token.Bytes)
		}
	case Number, JSON, Unfit:
		w.Raw(token.Bytes)
	case List:
		w.ArrStart()
		t.renderMembers(w, at)
		w.ArrEnd()
	case Struct, Map:
		w.ObjStart()
		t.renderMembers(w, at)
		w.ObjEnd()
	}
}

func (t Tape) renderMembers(w *jx.Writer, at int) {
	for i := at + 1; i < int(t[at].End); i = int(t[i].End) {
		if i > at+1 {
			w.Comma()
		}
		switch t[at].Kind {
		case Struct:
			w.ByteStr(t[i].Key)
			w.RawStr(":")
		case Map:
			if t[i].Kind == String {
				w.ByteStr(t[i].Bytes)
			} else {
				w.ByteStr(t.AppendJSON(nil, i))
			}
			w.RawStr(":")
			i++
		}
		t.render(w, i)
	}
}
