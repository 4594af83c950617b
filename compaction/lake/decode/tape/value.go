package tape

import "slices"

// Value is a place on a tape, and the type that a schema declares for it.
type Value struct {
	Tokens Tape
	At     int
	Type   *Type // Nil if no schema declares one.
}

// Token returns the value's first token.
func (v Value) Token() *Token { return &v.Tokens[v.At] }

// IsNull is also true of the zero Value, which stands for one that is missing.
func (v Value) IsNull() bool { return len(v.Tokens) == 0 || v.Token().Kind == Null }

// IsStruct reports whether the value has members with names.
func (v Value) IsStruct() bool { return len(v.Tokens) > 0 && v.Token().Kind == Struct }

// Member returns a struct's member, or the zero Value. Of a key that JSON repeats, the last counts.
func (v Value) Member(name string) Value {
	if !v.IsStruct() {
		return Value{}
	}
	found := 0
	for i := v.At + 1; i < int(v.Token().End); i = int(v.Tokens[i].End) {
		if string(v.Tokens[i].Key) == name {
			found = i
		}
	}
	if found == 0 {
		return Value{}
	}
	return v.Inner(found)
}

// Inner returns the member, the element or the map's value at an index of the tape.
func (v Value) Inner(at int) Value {
	inner := Value{Tokens: v.Tokens, At: at}
	if v.Type == nil {
		return inner
	}
	inner.Type = v.Type.Element
	for i := range v.Type.Fields {
		if v.Type.Fields[i].Name == string(v.Tokens[at].Key) {
			inner.Type = v.Type.Fields[i].Type
			break
		}
	}
	return inner
}

// Meant returns the token for what a value of a logical type stands for, and otherwise the value's own token.
func (v Value) Meant(scratch *Scratch) Token {
	if v.Type != nil && v.Type.Logical != nil && !v.IsNull() {
		if token, ok := v.Type.Logical.Read(v, scratch); ok {
			return token
		}
	}
	return *v.Token()
}

// Cut returns a tape that has only this value. It reuses the tokens, which spoils the tape that they were on.
func (v Value) Cut() Tape {
	tokens := v.Tokens[v.At:v.Token().End]
	if v.At > 0 {
		for i := range tokens {
			tokens[i].End -= int32(v.At)
		}
	}
	return tokens
}

// Scratch holds bytes that are made for a record's tokens.
type Scratch []byte

// Keep takes the result of appending to the scratch, and returns what was appended.
func (s *Scratch) Keep(grown []byte) []byte {
	added := slices.Clip(grown[len(*s):])
	*s = grown
	return added
}

// WholeValue names the one column of a schema that is not a struct.
const WholeValue = "value"

// WrapType returns the type of a row whose one field is a whole value.
func WrapType(whole *Type) *Type {
	return &Type{Kind: Struct, IsWrapper: true, Fields: []Field{{Name: WholeValue, Type: whole}}}
}

// Wrap appends a struct of WrapType, whose member is what parse appends.
func (t *Tape) Wrap(parse func() error) error {
	at := t.Add(Token{Kind: Struct, IsWrapper: true})
	if err := parse(); err != nil {
		return err
	}
	(*t)[at+1].Key = []byte(WholeValue)
	t.Close(at, 1)
	return nil
}
