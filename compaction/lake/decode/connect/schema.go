package connect

import (
	"bytes"

	"github.com/tarnlog/tarn/compaction/lake/decode/logical"
	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// kinds has Connect's types by the names that its JSON gives them.
var kinds = map[string]tape.Kind{
	"boolean": tape.Bool, "int8": tape.Int, "int16": tape.Int, "int32": tape.Int, "int64": tape.Long,
	"float": tape.Float, "double": tape.Double, "string": tape.String, "bytes": tape.Binary,
	"array": tape.List, "map": tape.Map, "struct": tape.Struct,
	// These are the names in Connect's Java API, which producers outside Connect also write.
	"float32": tape.Float, "float64": tape.Double,
}

// parseSchema returns the type of a row, or nil if the text is not one of Connect's schemas.
// A default does not stand in for a null, which is to stay null.
func parseSchema(text []byte) *tape.Type {
	var tokens tape.Tape
	if tokens.AddJSON(text) != nil {
		return nil
	}
	schema := tape.Value{Tokens: tokens}
	if _, isKnown := kinds[textOf(schema.Member("type"))]; !isKnown {
		return nil
	}
	typ := typeOf(schema)
	if typ.Kind != tape.Struct {
		return tape.WrapType(typ)
	}
	return typ
}

// typeOf returns JSON text for what it does not understand, so that the rest of the row keeps its types.
func typeOf(schema tape.Value) *tape.Type {
	kind, isKnown := kinds[textOf(schema.Member("type"))]
	if !isKnown {
		return &tape.Type{Kind: tape.JSON}
	}
	typ := &tape.Type{Kind: kind}
	switch kind {
	case tape.Struct:
		typ.Name, typ.Fields = textOf(schema.Member("name")), fieldsOf(schema.Member("fields"))
	case tape.List:
		typ.Element = typeOf(schema.Member("items"))
	case tape.Map:
		typ.Key, typ.Element = typeOf(schema.Member("keys")), typeOf(schema.Member("values"))
		if typ.Key.Kind > tape.String { // JSON has no such keys, and engines do not agree on them.
			return &tape.Type{Kind: tape.JSON}
		}
	}
	typ.Logical = logical.Named(textOf(schema.Member("name")), logical.Parameters(schema.Member("parameters")), kind)
	return typ
}

func fieldsOf(list tape.Value) (fields []tape.Field) {
	if list.IsNull() {
		return nil
	}
	taken := map[string]bool{}
	for at := list.At + 1; at < int(list.Token().End); at = int(list.Tokens[at].End) {
		schema := list.Inner(at)
		name := textOf(schema.Member("field"))
		if !taken[name] {
			taken[name] = true
			fields = append(fields, tape.Field{Name: name, Type: typeOf(schema), Default: defaultOf(schema)})
		}
	}
	return fields
}

// defaultOf copies a field's default, if that is a scalar.
func defaultOf(schema tape.Value) (tokens tape.Tape) {
	if given := schema.Member("default"); !given.IsNull() && given.Token().Kind < tape.Struct {
		token := given.Token()
		tokens.Add(tape.Token{Kind: token.Kind, Int: token.Int, Bytes: bytes.Clone(token.Bytes)})
	}
	return tokens
}

func textOf(v tape.Value) string {
	if v.IsNull() {
		return ""
	}
	return string(v.Token().Bytes)
}
