package conn

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// layout is the shape of a request, or of a part of one, on the wire. It serves to count a request's
// elements before it is decoded: the decoder allocates for whatever count fits the frame, which can
// be dozens of times the frame's size.
type layout []wireField

// maxStringBytes is what older versions can carry, and Kafka's limit in newer ones. A name is looked up
// again for each partition under it.
const maxStringBytes = math.MaxInt16

type wireField struct {
	kind  wireKind
	bytes int    // Of a fixed field.
	of    layout // The elements of a list, or an optional structure.
}

type wireKind int8

const (
	fixedField wireKind = iota
	stringField
	bytesField
	listField
	optionalField
	taggedFields
)

// layoutsOf returns the layout of each version of a request, made on first use.
func layoutsOf(key kmsg.Key, maxVersion int16) (layouts []func() layout) {
	for version := range maxVersion + 1 {
		layouts = append(layouts, sync.OnceValue(func() layout {
			request := key.Request()
			request.SetVersion(version)
			return prober{request}.value(reflect.ValueOf(request).Elem())
		}))
	}
	return layouts
}

// prober learns a layout from kmsg, which does not publish them, by changing one field of a request
// at a time. A field that this version lacks leaves the encoding as it is, and a tagged one lengthens
// it by more than its own size.
type prober struct{ request kmsg.Request }

func (p prober) encodeWith(field, value reflect.Value) []byte {
	defer field.Set(reflect.ValueOf(field.Interface()))
	field.Set(value)
	return p.request.AppendTo(nil)
}

func (p prober) value(v reflect.Value) layout {
	before := p.request.AppendTo(nil)
	growth := func(value reflect.Value) int { return len(p.encodeWith(v, value)) - len(before) }
	only := func(present bool, field wireField) layout {
		if !present {
			return nil
		}
		return layout{field}
	}
	switch present := v.Interface().(type) {
	case string:
		return only(growth(reflect.ValueOf(present+"a")) == 1, wireField{kind: stringField})
	case *string:
		return only(growth(reflect.ValueOf(new("a"))) == 1, wireField{kind: stringField})
	case []byte:
		return only(growth(reflect.ValueOf([]byte("a"))) == 1, wireField{kind: bytesField})
	}
	switch v.Kind() {
	case reflect.Struct:
		return p.structure(v)
	case reflect.Pointer:
		if growth(newDefault(v.Type().Elem())) == 0 {
			return nil
		}
		defer v.SetZero()
		v.Set(newDefault(v.Type().Elem()))
		return layout{{kind: optionalField, of: p.value(v.Elem())}}
	case reflect.Slice:
		element := newDefault(v.Type().Elem()).Elem()
		one := reflect.Append(v, element)
		if each := growth(one); each == 0 || growth(reflect.Append(one, element)) != 2*each {
			return nil
		}
		defer v.SetZero()
		v.Set(one)
		return layout{{kind: listField, of: p.value(v.Index(0))}}
	}
	after := p.encodeWith(v, otherThan(v))
	return only(len(after) == len(before) && !bytes.Equal(after, before), wireField{bytes: int(v.Type().Size())})
}

func (p prober) structure(v reflect.Value) (l layout) {
	root := v.Addr().Interface() == any(p.request)
	for field, value := range v.Fields() {
		if field.Name != "UnknownTags" && (field.Name != "Version" || !root) {
			l = append(l, p.value(value)...)
		}
	}
	if p.request.IsFlexible() && (root || len(l) > 0) {
		l = append(l, wireField{kind: taggedFields})
	}
	return l
}

func newDefault(of reflect.Type) reflect.Value {
	pointer := reflect.New(of)
	if structure, ok := pointer.Interface().(interface{ Default() }); ok {
		structure.Default()
	}
	return pointer
}

func otherThan(v reflect.Value) reflect.Value {
	other := reflect.New(v.Type()).Elem()
	switch {
	case v.CanInt():
		other.SetInt(v.Int() ^ 1)
	case v.CanUint():
		other.SetUint(v.Uint() ^ 1)
	case v.CanFloat():
		other.SetFloat(v.Float() + 1)
	case v.Kind() == reflect.Bool:
		other.SetBool(!v.Bool())
	default: // An id.
		other.Index(0).SetUint(1)
	}
	return other
}

// count returns how many elements a request's body holds, and refuses one with more than limit, or
// with too long a string.
func (l layout) count(body []byte, flexible bool, limit int) (int, error) {
	c := counter{Reader: kbin.Reader{Src: body}, flexible: flexible, limit: limit}
	c.walk(l)
	if c.elements > limit {
		return 0, fmt.Errorf("it lists more than %d topics, partitions and other elements, which is tarn.request.max.elements", limit)
	}
	if c.longest > maxStringBytes {
		return 0, fmt.Errorf("it has a string of %d bytes, and the limit is %d", c.longest, maxStringBytes)
	}
	return c.elements, c.Complete()
}

type counter struct {
	kbin.Reader
	flexible        bool
	elements, limit int
	longest         int // Of the strings.
}

func (c *counter) going() bool { return c.elements <= c.limit && c.Ok() }

func (c *counter) walk(l layout) {
	for i := 0; i < len(l) && c.going(); i++ {
		switch field := &l[i]; field.kind {
		case fixedField:
			c.Span(field.bytes)
		case stringField:
			c.longest = max(c.longest, len(c.Span(c.length(stringField))))
		case bytesField:
			c.Span(c.length(bytesField))
		case listField:
			length := c.length(listField)
			for c.elements += length; length > 0 && c.going(); length-- {
				c.walk(field.of)
			}
		case optionalField:
			if c.Int8() != -1 {
				c.walk(field.of)
			}
		case taggedFields:
			for tags := c.Uvarint(); tags > 0 && c.going(); tags-- {
				c.Uvarint()
				c.elements += 1 + len(c.Span(int(c.Uvarint())))/2 // It may hold tags of its own.
			}
		}
	}
}

func (c *counter) length(kind wireKind) int {
	switch {
	case c.flexible:
		return max(int(c.Uvarint())-1, 0)
	case kind == stringField:
		return max(int(c.Int16()), 0)
	}
	return max(int(c.Int32()), 0)
}
