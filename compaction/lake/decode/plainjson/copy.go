package plainjson

import (
	"bytes"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// copier copies JSON's tokens, and lays them out as their declared types are.
type copier struct {
	from tape.Tape
	to   *tape.Tape
}

// value appends the value at an index, under a key. Its shape is nil if none is declared.
func (c *copier) value(at int, sh *shape, key []byte) {
	first := len(*c.to)
	switch {
	case sh == nil || c.from[at].Kind == tape.Null:
		c.verbatim(at, nil)
	case c.namesBranch(at, sh):
		c.value(at+1, sh, key)
	case sh.declared.IsChoice:
		c.choice(at, sh)
	case sh.declared.Kind == tape.Map && c.hasEntries(at, sh):
		c.entries(at, sh)
	default:
		c.verbatim(at, sh)
	}
	(*c.to)[first].Key = key
}

// verbatim appends a scalar, or a container whose members are fitted in their turn.
func (c *copier) verbatim(at int, sh *shape) {
	token := &c.from[at]
	first := c.to.Add(*token)
	for i := at + 1; i < int(token.End); i = int(c.from[i].End) {
		inner := member{name: c.from[i].Key}
		if sh != nil {
			inner.shape = sh.element
			if declared, ok := sh.members[string(inner.name)]; ok && token.Kind == tape.Struct {
				inner = declared
			}
		}
		c.value(i, inner.shape, inner.name)
	}
	c.to.Close(first, int(token.Len))
}

// soleKey returns the key of an object that has one member, without any namespace.
func (c *copier) soleKey(at int) ([]byte, bool) {
	if c.from[at].Kind != tape.Struct || c.from[at].Len != 1 {
		return nil, false
	}
	key := c.from[at+1].Key
	return key[bytes.LastIndexByte(key, '.')+1:], true
}

// namesBranch reports whether a value is Avro's JSON for an optional one, such as {"string": "a"}.
func (c *copier) namesBranch(at int, sh *shape) bool {
	name, ok := c.soleKey(at)
	if !ok || sh.declared.Branch == "" || string(name) != sh.declared.Branch {
		return false
	}
	switch sh.declared.Kind {
	case tape.Struct:
		_, isField := sh.members[string(c.from[at+1].Key)]
		return !isField && c.from[at+1].Kind == tape.Struct
	case tape.Map:
		return c.from[at+1].Kind == tape.Struct && sh.element.declared.Kind < tape.Struct
	}
	return true
}

// choice appends a struct with one member: the branch that the value names, or else the first that suits it.
func (c *copier) choice(at int, sh *shape) {
	if name, ok := c.soleKey(at); ok {
		if branch, isNamed := sh.members[string(name)]; isNamed {
			c.branch(at+1, branch)
			return
		}
	}
	for _, field := range sh.declared.Fields {
		if !field.Rare && suits(&c.from[at], field.Type.Kind) {
			c.branch(at, sh.members[field.Name])
			return
		}
	}
	c.verbatim(at, nil)
}

func (c *copier) branch(at int, branch member) {
	first := c.to.Add(tape.Token{Kind: tape.Struct})
	c.value(at, branch.shape, branch.name)
	c.to.Close(first, 1)
}

// suits reports whether a JSON value looks like one of a kind.
func suits(token *tape.Token, kind tape.Kind) bool {
	switch token.Kind {
	case tape.Number:
		_, isInteger := token.Integer()
		return tape.Float <= kind && kind <= tape.Decimal || isInteger && tape.Int <= kind && kind <= tape.TimestampTz
	case tape.String:
		return tape.Date <= kind && kind <= tape.Binary
	case tape.Struct:
		return kind == tape.Struct || kind == tape.Map
	}
	return token.Kind == kind
}

// hasEntries reports whether a value is a map whose keys are not strings. Connect writes one as an array of
// pairs, and Protobuf as an object with its keys in quotes.
func (c *copier) hasEntries(at int, sh *shape) bool {
	token := &c.from[at]
	if sh.declared.Key.Kind == tape.String || token.Kind < tape.Struct {
		return false
	}
	for i := at + 1; i < int(token.End) && token.Kind == tape.List; i = int(c.from[i].End) {
		pair := &c.from[i]
		if pair.Kind != tape.List || pair.Len != 2 || c.from[i+1].Kind == tape.Null || c.from[i+1].Kind >= tape.Struct {
			return false
		}
	}
	return true
}

func (c *copier) entries(at int, sh *shape) {
	first := c.to.Add(tape.Token{Kind: tape.Map})
	for i := at + 1; i < int(c.from[at].End); i = int(c.from[i].End) {
		if c.from[at].Kind == tape.List {
			c.to.Add(c.from[i+1])
			c.value(i+2, sh.element, nil)
		} else {
			c.to.Add(unquoted(c.from[i].Key))
			c.value(i, sh.element, nil)
		}
	}
	c.to.CloseMap(first)
}

func unquoted(key []byte) tape.Token {
	switch {
	case string(key) == "true":
		return tape.Token{Kind: tape.Bool, Int: 1}
	case string(key) == "false":
		return tape.Token{Kind: tape.Bool}
	case tape.IsNumberText(key):
		return tape.Token{Kind: tape.Number, Bytes: key}
	}
	return tape.Token{Kind: tape.String, Bytes: key}
}
