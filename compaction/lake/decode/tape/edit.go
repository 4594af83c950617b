package tape

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"unicode/utf8"
)

// UnfitToken returns the token for a value that its declared type cannot hold. The format gives JSON text.
func UnfitToken(format string, values ...any) Token {
	return Token{Kind: Unfit, Bytes: fmt.Appendf(nil, format, values...)}
}

// UnfitBytes returns the token for bytes that do not make a value of their declared type.
func UnfitBytes(raw []byte) Token {
	return UnfitToken(`{"base64":"%s"}`, base64.StdEncoding.EncodeToString(raw))
}

// TextToken returns the token for bytes that are declared to be a string.
func TextToken(text []byte) Token {
	if !utf8.Valid(text) {
		return UnfitBytes(text)
	}
	return Token{Kind: String, Bytes: text}
}

// CloseMap ends the map at an index. It sorts the entries by key, and of those with the same key it keeps
// the last, as Avro's and Protobuf's readers do.
func (t *Tape) CloseMap(at int) {
	count, ordered := 0, true
	for key, previous := at+1, 0; key < len(*t); key = int((*t)[key+1].End) {
		ordered = ordered && (count == 0 || t.compareKeys(previous, key) < 0)
		count++
		previous = key
	}
	if !ordered {
		count = t.sortEntries(at)
	}
	t.Close(at, count)
}

func (t Tape) compareKeys(a, b int) int {
	x, y := &t[a], &t[b]
	return cmp.Or(bytes.Compare(x.Bytes, y.Bytes), cmp.Compare(x.Int, y.Int), cmp.Compare(x.Kind, y.Kind))
}

// sortEntries rewrites the entries of the open map at an index, and returns how many are left.
func (t *Tape) sortEntries(at int) int {
	var keys []int
	for key := at + 1; key < len(*t); key = int((*t)[key+1].End) {
		keys = append(keys, key)
	}
	slices.Reverse(keys) // Compacting keeps the first of each run.
	slices.SortStableFunc(keys, t.compareKeys)
	keys = slices.CompactFunc(keys, func(a, b int) bool { return t.compareKeys(a, b) == 0 })

	sorted := make(Tape, 0, len(*t)-at)
	for _, key := range keys {
		shift := int32(at + 1 + len(sorted) - key)
		for _, token := range (*t)[key:(*t)[key+1].End] {
			token.End += shift
			sorted = append(sorted, token)
		}
	}
	*t = append((*t)[:at+1], sorted...)
	return len(keys)
}
