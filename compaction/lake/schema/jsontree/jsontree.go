// Package jsontree holds JSON with its objects' order and its numbers' digits kept.
//
// A value is nil, a bool, a json.Number, a string, a []any or an *Object.
package jsontree

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-faster/jx"
)

const (
	// MaxDepth is how deeply arrays and objects may nest.
	MaxDepth = 500
	// Exact arithmetic on a number costs time and memory that grow with its digits and its exponent.
	maxDigits = 1000
)

// ErrTooDeep is the error for JSON that nests more deeply than MaxDepth.
var ErrTooDeep = fmt.Errorf("it nests more than %d levels deep", MaxDepth)

// Object is a JSON object. Of members that share a key, the last one counts.
type Object struct {
	Keys     []string // In the order of the text.
	Values   map[string]any
	Repeated []string // The keys that the text has more than once.
}

// Set adds a member, or replaces it.
func (o *Object) Set(key string, value any) {
	if o.Values == nil {
		o.Values = map[string]any{}
	}
	if !o.Has(key) {
		o.Keys = append(o.Keys, key)
	}
	o.Values[key] = value
}

// Has says whether there is a member of that name, even a null one.
func (o *Object) Has(key string) bool {
	_, has := o.Values[key]
	return has
}

// Text returns a member if it is a string.
func (o *Object) Text(key string) (string, bool) {
	text, ok := o.Values[key].(string)
	return text, ok
}

// Parse reads one JSON value.
func Parse(text []byte) (any, error) {
	if !utf8.Valid(text) {
		return nil, errors.New("it is not valid JSON: it is not UTF-8")
	}
	// The standard library's errors are the clearer ones, and it also refuses text after the value.
	if err := json.Unmarshal(text, new(json.RawMessage)); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, fmt.Errorf("it is not valid JSON: %w, at byte %d", err, syntax.Offset)
		}
		return nil, fmt.Errorf("it is not valid JSON: %w", err)
	}
	return read(jx.DecodeBytes(text), 0)
}

func read(d *jx.Decoder, depth int) (any, error) {
	if depth > MaxDepth {
		return nil, ErrTooDeep
	}
	switch d.Next() {
	case jx.String:
		return d.Str()
	case jx.Bool:
		return d.Bool()
	case jx.Number:
		return readNumber(d)
	case jx.Array:
		return readArray(d, depth)
	case jx.Object:
		return readObject(d, depth)
	}
	return nil, d.Null()
}

func readNumber(d *jx.Decoder) (any, error) {
	raw, err := d.Raw()
	if err != nil {
		return nil, err
	}
	number := strings.TrimSpace(string(raw))
	exponent := 0
	if at := strings.IndexAny(number, "eE"); at >= 0 {
		exponent, _ = strconv.Atoi(number[at+1:]) // One that is out of range comes back as the nearest int.
	}
	if len(number) > maxDigits || exponent > maxDigits || exponent < -maxDigits {
		return nil, fmt.Errorf("the number %.20s has more than %d digits", number, maxDigits)
	}
	return json.Number(number), nil
}

func readArray(d *jx.Decoder, depth int) (any, error) {
	elements, err := d.ArrIter()
	if err != nil {
		return nil, err
	}
	list := []any{}
	for elements.Next() {
		element, err := read(d, depth+1)
		if err != nil {
			return nil, err
		}
		list = append(list, element)
	}
	return list, elements.Err()
}

func readObject(d *jx.Decoder, depth int) (any, error) {
	members, err := d.ObjIter()
	if err != nil {
		return nil, err
	}
	object := new(Object)
	for members.Next() {
		key := string(members.Key())
		value, err := read(d, depth+1)
		if err != nil {
			return nil, err
		}
		if object.Has(key) {
			object.Repeated = append(object.Repeated, key)
		}
		object.Set(key, value)
	}
	return object, members.Err()
}

// Compact returns a value's text without white space.
func Compact(value any) string {
	var w jx.Writer
	write(&w, value, false)
	return string(w.Buf)
}

// Sorted is like Compact, with every object's members in the order of their keys.
func Sorted(value any) string {
	var w jx.Writer
	write(&w, value, true)
	return string(w.Buf)
}

func write(w *jx.Writer, value any, sorted bool) {
	switch value := value.(type) {
	case string:
		w.Str(value)
	case bool:
		w.Bool(value)
	case json.Number:
		w.RawStr(string(value))
	case []any:
		w.ArrStart()
		for i, element := range value {
			if i > 0 {
				w.Comma()
			}
			write(w, element, sorted)
		}
		w.ArrEnd()
	case *Object:
		keys := value.Keys
		if sorted {
			keys = slices.Sorted(slices.Values(keys))
		}
		w.ObjStart()
		for i, key := range keys {
			if i > 0 {
				w.Comma()
			}
			w.FieldStart(key)
			write(w, value.Values[key], sorted)
		}
		w.ObjEnd()
	default:
		w.Null()
	}
}

// Rebuild returns a copy of a value, in which each object is what the function makes of its copied members.
func Rebuild(value any, object func(members map[string]any) any) any {
	switch value := value.(type) {
	case []any:
		list := make([]any, len(value))
		for i, element := range value {
			list[i] = Rebuild(element, object)
		}
		return list
	case *Object:
		members := make(map[string]any, len(value.Keys))
		for key, member := range value.Values {
			members[key] = Rebuild(member, object)
		}
		return object(members)
	}
	return value
}

// Describe names a value for an error message, briefly.
func Describe(value any) string {
	switch value.(type) {
	case []any:
		return "an array"
	case *Object:
		return "an object"
	}
	const maxRunes = 60
	text := Compact(value)
	if utf8.RuneCountInString(text) > maxRunes {
		return fmt.Sprintf("%.*s...", maxRunes, text)
	}
	return text
}

// Strings returns the elements of an array, if it is one and they are all strings.
func Strings(value any) ([]string, bool) {
	list, ok := value.([]any)
	texts := make([]string, len(list))
	for i, element := range list {
		text, isText := element.(string)
		if !isText {
			return nil, false
		}
		texts[i] = text
	}
	return texts, ok
}
