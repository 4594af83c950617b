package identity

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"math"
	"slices"
	"strconv"

	"github.com/go-faster/jx"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// maxPadding is how many zeros a number's text may gain from its exponent. With more, it keeps an exponent.
const maxPadding = 100

// appendText appends a scalar as bare text, and a container as JSON in which every scalar is a string.
func (s *Speller) appendText(dst []byte, value tape.Value) []byte {
	token := value.Meant(&s.scratch)
	if token.Kind < tape.Struct {
		return appendScalar(dst, &token)
	}
	w := jx.Writer{Buf: dst}
	s.writeNested(&w, value)
	return w.Buf
}

func (s *Speller) writeNested(w *jx.Writer, value tape.Value) {
	if value.IsNull() {
		w.Null()
		return
	}
	switch token := value.Meant(&s.scratch); token.Kind {
	case tape.Struct:
		s.writeObject(w, appendMembers(nil, value))
	case tape.Map:
		var entries []part
		for key := value.At + 1; key < int(token.End); key = int(value.Tokens[key+1].End) {
			entries = append(entries, part{name: appendScalar(nil, &value.Tokens[key]), value: value.Inner(key + 1)})
		}
		slices.SortStableFunc(entries, func(a, b part) int { return bytes.Compare(a.name, b.name) })
		s.writeObject(w, entries)
	case tape.List:
		w.ArrStart()
		for at := value.At + 1; at < int(token.End); at = int(value.Tokens[at].End) {
			if at > value.At+1 {
				w.Comma()
			}
			s.writeNested(w, value.Inner(at))
		}
		w.ArrEnd()
	default:
		w.ByteStr(s.scratch.Keep(appendScalar(s.scratch, &token)))
	}
}

// writeObject leaves out nulls, which are the same as missing fields.
func (s *Speller) writeObject(w *jx.Writer, members []part) {
	w.ObjStart()
	for i, member := range slices.DeleteFunc(members, func(p part) bool { return p.value.IsNull() }) {
		if i > 0 {
			w.Comma()
		}
		w.ByteStr(member.name)
		w.RawStr(":")
		s.writeNested(w, member.value)
	}
	w.ObjEnd()
}

func appendScalar(dst []byte, token *tape.Token) []byte {
	var buffer [64]byte
	switch token.Kind {
	case tape.Bool:
		return strconv.AppendBool(dst, token.Int != 0)
	case tape.Int, tape.Long:
		return strconv.AppendInt(dst, token.Int, 10)
	case tape.Float:
		return appendFloat(dst, token, 32)
	case tape.Double:
		return appendFloat(dst, token, 64)
	case tape.Decimal:
		return appendNumber(dst, token.AppendDecimal(buffer[:0]))
	case tape.Number:
		return appendNumber(dst, token.Bytes)
	case tape.Date, tape.Time, tape.Timestamp, tape.TimestampTz:
		return token.AppendTemporal(dst)
	case tape.UUID:
		for _, group := range [...][2]int{{0, 4}, {4, 6}, {6, 8}, {8, 10}} {
			dst = append(hex.AppendEncode(dst, token.Bytes[group[0]:group[1]]), '-')
		}
		return hex.AppendEncode(dst, token.Bytes[10:])
	case tape.Binary:
		return base64.StdEncoding.AppendEncode(dst, token.Bytes)
	}
	return append(dst, token.Bytes...)
}

func appendFloat(dst []byte, token *tape.Token, bits int) []byte {
	value := math.Float64frombits(uint64(token.Int))
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return strconv.AppendFloat(dst, value, 'g', -1, bits)
	}
	var buffer [32]byte
	return appendNumber(dst, strconv.AppendFloat(buffer[:0], value, 'e', -1, bits))
}

// appendNumber appends a JSON number without an exponent, or zeros that do not count.
func appendNumber(dst, text []byte) []byte {
	var buffer [64]byte
	digits := tape.SignificantDigits(buffer[:0], text)
	if len(digits) == 0 {
		return append(dst, '0')
	}
	exponent, ok := tape.LastDigitExponent(text)
	if !ok {
		return append(dst, text...)
	}
	if text[0] == '-' {
		dst = append(dst, '-')
	}
	wholeDigits := int64(len(digits)) + exponent
	switch {
	case exponent > maxPadding || wholeDigits < -maxPadding:
		return strconv.AppendInt(append(append(dst, digits...), 'e'), exponent, 10)
	case exponent >= 0:
		return appendZeros(append(dst, digits...), exponent)
	case wholeDigits > 0:
		dst = append(dst, digits[:wholeDigits]...)
		return append(append(dst, '.'), digits[wholeDigits:]...)
	}
	return append(appendZeros(append(dst, "0."...), -wholeDigits), digits...)
}

func appendZeros(dst []byte, count int64) []byte {
	for range count {
		dst = append(dst, '0')
	}
	return dst
}
