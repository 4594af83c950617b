package tape

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-faster/jx"
)

// ErrTooDeep is the reason to refuse a record that passes MaxNesting.
var ErrTooDeep = fmt.Errorf("it nests more than %d deep", MaxNesting)

// ErrTooMany is the reason to refuse a record that passes MaxTokens.
var ErrTooMany = errors.New("it holds over two million values")

// AddJSON appends a JSON document, which may follow a byte order mark.
func (t *Tape) AddJSON(text []byte) error {
	if !utf8.Valid(text) {
		return errors.New("it is not UTF-8")
	}
	text = withoutLoneSurrogates(bytes.TrimPrefix(text, []byte("\uFEFF")))
	d := jx.GetDecoder()
	defer jx.PutDecoder(d)
	d.ResetBytes(text)
	if err := t.addJSON(d, nil, 0); err != nil {
		return err
	}
	if err := d.Skip(); err != io.EOF { //nolint:errorlint // A wrapped EOF is a value cut short.
		return errors.New("there is more after the first value")
	}
	return nil
}

func (t *Tape) addJSON(d *jx.Decoder, key []byte, depth int) (err error) {
	at := len(*t)
	*t = append(*t, Token{})
	token := &(*t)[at]
	token.Key, token.End = key, int32(at+1)
	switch d.Next() {
	case jx.String:
		token.Kind = String
		token.Bytes, err = d.StrBytes()
	case jx.Number:
		token.Kind = Number
		token.Bytes, err = d.Raw()
	case jx.Bool:
		var truth bool
		token.Kind = Bool
		if truth, err = d.Bool(); truth {
			token.Int = 1
		}
	case jx.Null:
		token.Blank = true
		err = d.Null()
	case jx.Object:
		token.Kind, token.Blank = Struct, true
		err = d.ObjBytes(func(d *jx.Decoder, key []byte) error { return t.addMember(d, at, key, depth) })
	case jx.Array:
		token.Kind, token.Blank = List, true
		err = d.Arr(func(d *jx.Decoder) error { return t.addMember(d, at, nil, depth) })
	default:
		if err = d.Skip(); err == nil || errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
	}
	if err != nil {
		return rootCause(err)
	}
	return nil
}

func (t *Tape) addMember(d *jx.Decoder, parent int, key []byte, depth int) error {
	if depth >= MaxNesting {
		return ErrTooDeep
	}
	at := len(*t)
	if at >= MaxTokens {
		return ErrTooMany
	}
	if err := t.addJSON(d, key, depth+1); err != nil {
		return err
	}
	container := &(*t)[parent]
	container.Len++
	container.End = int32(len(*t))
	container.Blank = container.Blank && (*t)[at].Blank
	return nil
}

// rootCause drops what the tokenizer adds to an error at each level of nesting.
func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// withoutLoneSurrogates puts U+FFFD for each escape that is half of a surrogate pair, as JavaScript
// writes when it cuts an emoji in two. The tokenizer would also spoil a whole pair that follows one.
func withoutLoneSurrogates(text []byte) []byte {
	const escapeBytes = len(`\ufffd`)
	for at, copied := 0, false; ; {
		next := bytes.IndexByte(text[at:], '\\')
		if next < 0 || at+next+escapeBytes > len(text) {
			return text
		}
		at += next
		switch first := escapedRune(text[at:]); {
		case !utf16.IsSurrogate(first):
			at += 2
		case utf16.DecodeRune(first, escapedRune(text[at+escapeBytes:])) != utf8.RuneError:
			at += 2 * escapeBytes
		default:
			if !copied {
				text, copied = bytes.Clone(text), true
			}
			at += copy(text[at:], `\ufffd`)
		}
	}
}

// escapedRune returns the value of the \u escape that the text starts with, or 0.
func escapedRune(text []byte) rune {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0
	}
	value, _ := strconv.ParseUint(string(text[2:6]), 16, 16)
	return rune(value)
}
