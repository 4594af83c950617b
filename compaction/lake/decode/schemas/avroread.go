package schemas

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

func (s *avroSchema) IsJSON() bool { return false }

func (s *avroSchema) Row() *tape.Type { return s.row }

func (s *avroSchema) Parse(frame Frame, tokens *tape.Tape) (*tape.Type, error) {
	r := avroReader{rest: frame.Body, tokens: tokens, maxTokens: maxTokens(frame.Body)}
	at := len(*tokens)
	read := func() error {
		if s.root.wire == avroBytes && s.root.typ.Kind == tape.Binary {
			// Confluent's serializers write the schema "bytes" without a length.
			tokens.Add(tape.Token{Kind: tape.Binary, Bytes: r.take(int64(len(r.rest)))})
		} else {
			r.value(s.root, 0)
		}
		return r.err
	}
	var err error
	if s.row == s.root.typ {
		err = read()
	} else {
		err = tokens.Wrap(read)
	}
	if err != nil {
		return nil, err
	}
	(*tokens)[at].Kind = tape.Struct // A union's null is a row with no fields.

	// Avro's readers pass over what follows a value. It may be padding, or a sign of the wrong schema, so it is kept.
	if len(r.rest) > 0 {
		trailing := tape.UnfitBytes(r.rest)
		trailing.Key, trailing.Field = []byte(trailingField), int32(len(s.row.Fields)-1)
		tokens.Add(trailing)
		tokens.Close(at, int((*tokens)[at].Len)+1)
	}
	return s.row, nil
}

// avroReader reads Avro's binary encoding. The library's decoder would build a Go value for each
// field, and forget which branch a union took. After an error every read gives zeros.
type avroReader struct {
	rest      []byte
	err       error
	tokens    *tape.Tape
	maxTokens int
}

func (r *avroReader) fail(err error) {
	if r.err == nil {
		r.err, r.rest = err, nil
	}
}

func (r *avroReader) long() int64 {
	value, size := binary.Varint(r.rest)
	if size <= 0 {
		r.fail(errors.New("an integer is cut short or too long"))
		return 0
	}
	r.rest = r.rest[size:]
	return value
}

func (r *avroReader) take(size int64) []byte {
	if size < 0 || size > int64(len(r.rest)) {
		r.fail(io.ErrUnexpectedEOF)
		return make([]byte, 8)
	}
	taken := r.rest[:size]
	r.rest = r.rest[size:]
	return taken
}

// choice reads the index of a symbol or a branch.
func (r *avroReader) choice(count int) (int, bool) {
	index := r.long()
	if index < 0 || index >= int64(count) {
		r.fail(fmt.Errorf("an enum or union of %d has the index %d", count, index))
	}
	return int(index), r.err == nil
}

// value appends one value, or fails.
func (r *avroReader) value(n *avroNode, depth int) {
	switch {
	case depth > tape.MaxNesting:
		r.fail(tape.ErrTooDeep)
	case len(*r.tokens) >= tape.MaxTokens:
		r.fail(tape.ErrTooMany)
	case len(*r.tokens) > r.maxTokens:
		r.fail(errTooManyValues)
	case n.wire == avroOptional || n.wire == avroUnion:
		r.union(n, depth)
	case n.wire == avroRecord:
		at := r.tokens.Add(tape.Token{Kind: tape.Struct})
		for i := 0; i < len(n.children) && r.err == nil; i++ {
			r.member(n, i, depth)
		}
		r.tokens.Close(at, len(n.children))
	case n.wire == avroArray || n.wire == avroMap:
		r.blocks(n, depth)
	default:
		r.tokens.Add(r.scalar(n))
	}
}

func (r *avroReader) member(n *avroNode, i, depth int) {
	at := len(*r.tokens)
	if r.value(n.children[i], depth+1); r.err == nil {
		(*r.tokens)[at].Key, (*r.tokens)[at].Field = n.labels[i], int32(i)
	}
}

func (r *avroReader) union(n *avroNode, depth int) {
	i, ok := r.choice(len(n.children))
	switch {
	case !ok:
	case n.wire == avroOptional || n.children[i].wire == avroNull:
		r.value(n.children[i], depth)
	default:
		at := r.tokens.Add(tape.Token{Kind: tape.Struct})
		r.member(n, i, depth)
		r.tokens.Close(at, 1)
	}
}

func (r *avroReader) blocks(n *avroNode, depth int) {
	at, total := r.tokens.Add(tape.Token{Kind: n.typ.Kind}), 0
	for count := r.long(); count != 0; count = r.long() {
		if count < 0 {
			count = -count
			r.long() // The block's size.
		}
		for ; count != 0 && r.err == nil; count-- {
			if n.wire == avroMap {
				r.tokens.Add(tape.TextToken(r.take(r.long())))
			}
			r.value(n.children[0], depth+1)
			total++
		}
	}
	if n.wire == avroMap && r.err == nil {
		r.tokens.CloseMap(at)
	} else {
		r.tokens.Close(at, total)
	}
}

func (r *avroReader) scalar(n *avroNode) tape.Token {
	token := tape.Token{Kind: n.typ.Kind}
	switch n.wire {
	case avroBoolean:
		token.Int = int64(r.take(1)[0])
		if token.Int > 1 {
			return tape.UnfitToken("%d", token.Int)
		}
	case avroInt, avroLong:
		return n.integerToken(r.long())
	case avroFloat:
		token.Int = int64(math.Float64bits(float64(math.Float32frombits(binary.LittleEndian.Uint32(r.take(4))))))
	case avroDouble:
		token.Int = int64(binary.LittleEndian.Uint64(r.take(8)))
	case avroEnum:
		if i, ok := r.choice(len(n.labels)); ok {
			token.Bytes = n.labels[i]
		}
	case avroFixed:
		return n.bytesToken(r.take(int64(n.size)))
	case avroBytes:
		return n.bytesToken(r.take(r.long()))
	}
	return token
}
