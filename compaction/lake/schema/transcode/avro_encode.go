package transcode

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tarnlog/tarn/compaction/lake/schema/avro"
	"github.com/tarnlog/tarn/compaction/lake/schema/jsontree"
)

func (c avroCodec) encode(record, text []byte) ([]byte, error) {
	value, err := jsontree.Parse(text)
	if err != nil {
		return nil, err
	}
	w := avroWriter{out: record, steps: maxSteps(text), maxBytes: MaxJSONBytes(len(text))}
	err = w.value(c.root, value, 0)
	if w.steps < 0 {
		return nil, errTooManySteps
	}
	if err != nil {
		return nil, err
	}
	return w.out, nil
}

// avroWriter turns JSON into Avro's binary encoding.
type avroWriter struct {
	out      []byte
	steps    int
	maxBytes int
	// inDefault says that the value comes from the schema, where Avro has its own way to write bytes and unions.
	inDefault bool
}

func (w *avroWriter) long(number int64) { w.out = binary.AppendVarint(w.out, number) }

func (w *avroWriter) text(text string) {
	w.long(int64(len(text)))
	w.out = append(w.out, text...)
}

func mismatch(expected string, value any) error {
	return fmt.Errorf("expected %s, and got %s", expected, jsontree.Describe(value))
}

func (w *avroWriter) value(t *avro.Type, value any, depth int) error {
	w.steps--
	if text, ok := value.(string); ok {
		w.steps -= len(text) / 16
	}
	switch {
	case w.steps < 0:
		return errTooManySteps
	case len(w.out) > w.maxBytes:
		return errors.New("with its defaults it would be too large")
	case depth > jsontree.MaxDepth: // A default can hold a record that has the same default.
		return jsontree.ErrTooDeep
	}
	switch t.Kind {
	case avro.Union:
		return w.union(t, value, depth)
	case avro.Array:
		return w.array(t, value, depth)
	case avro.Record, avro.Map:
		object, ok := value.(*jsontree.Object)
		if !ok {
			return mismatch("an object", value)
		}
		if len(object.Repeated) > 0 {
			return inField(object.Repeated[0], errors.New("it is given twice"))
		}
		if t.Kind == avro.Map {
			return w.entries(t, object, depth)
		}
		return w.record(t, object, depth)
	}
	return w.scalar(t, value)
}

func (w *avroWriter) record(t *avro.Type, object *jsontree.Object, depth int) error {
	w.steps -= len(object.Keys)
	for _, key := range object.Keys {
		if _, known := t.Position(key); !known && !w.inDefault {
			return inField(key, fmt.Errorf("the record %s has no such field", t.Name))
		}
	}
	for _, field := range t.Fields {
		var err error
		if value, given := object.Values[field.Name]; given {
			err = w.value(field.Type, value, depth+1)
		} else {
			err = w.missing(field, depth+1)
		}
		if err != nil {
			return inField(field.Name, err)
		}
	}
	return nil
}

// missing writes a field's default, or else null if the field can be null.
func (w *avroWriter) missing(field *avro.Field, depth int) error {
	value, hasDefault := field.Default()
	if !hasDefault && !isNullable(field.Type) {
		return errors.New("it is missing, and has no default")
	}
	if w.inDefault {
		return w.value(field.Type, value, depth)
	}
	w.inDefault = true
	defer func() { w.inDefault = false }()
	if err := w.value(field.Type, value, depth); err != nil {
		return errors.New("it is missing, and its default does not suit its type")
	}
	return nil
}

func (w *avroWriter) array(t *avro.Type, value any, depth int) error {
	list, ok := value.([]any)
	if !ok {
		return mismatch("an array", value)
	}
	if len(list) > 0 {
		w.long(int64(len(list)))
	}
	for i, element := range list {
		if err := w.value(t.Element, element, depth+1); err != nil {
			return inElement(i, err)
		}
	}
	w.long(0)
	return nil
}

func (w *avroWriter) entries(t *avro.Type, object *jsontree.Object, depth int) error {
	if len(object.Keys) > 0 {
		w.long(int64(len(object.Keys)))
	}
	for _, key := range object.Keys {
		w.text(key)
		if err := w.value(t.Element, object.Values[key], depth+1); err != nil {
			return inField(key, err)
		}
	}
	w.long(0)
	return nil
}

// union takes a value bare or labelled with its branch. It first tries the form in which the union is decoded.
func (w *avroWriter) union(t *avro.Type, value any, depth int) error {
	w.steps -= len(t.Branches) / 8
	index, inner := labelled(t, value)
	if index < 0 || w.inDefault {
		return w.bare(t, value, depth)
	}
	if !needsLabels(t) && w.bare(t, value, depth) == nil {
		return nil
	}
	return w.branch(t, index, inner, depth)
}

// labelled returns the branch that an object's only key names, with the key's value, or else -1.
func labelled(union *avro.Type, value any) (index int, inner any) {
	object, ok := value.(*jsontree.Object)
	if !ok || len(object.Keys) != 1 || len(object.Repeated) > 0 {
		return -1, nil
	}
	label := object.Keys[0]
	index = slices.IndexFunc(union.Branches, func(branch *avro.Type) bool { return branch.Label() == label })
	if index >= 0 && union.Branches[index].Kind == avro.Null && object.Values[label] != nil {
		return -1, nil
	}
	return index, object.Values[label]
}

// branch writes a value as one of a union's branches. If it fails, it has written nothing.
func (w *avroWriter) branch(union *avro.Type, index int, value any, depth int) error {
	start := len(w.out)
	w.long(int64(index))
	err := w.value(union.Branches[index], value, depth)
	if err != nil {
		w.out = w.out[:start]
	}
	return err
}

// bare writes a value as the one branch that it suits. A default takes the first.
func (w *avroWriter) bare(union *avro.Type, value any, depth int) error {
	start := len(w.out)
	var suited, labels []string
	var failure error
	for index, branch := range union.Branches {
		if (branch.Kind == avro.Null) != (value == nil) {
			continue
		}
		labels = append(labels, branch.Label())
		failure = w.branch(union, index, value, depth)
		if failure == nil {
			suited = append(suited, branch.Label())
		}
		if len(suited) > 1 || (len(suited) == 1 && w.inDefault) || w.steps < 0 {
			break
		}
	}
	switch {
	case len(suited) == 1:
		return nil
	case len(suited) > 1:
		w.out = w.out[:start]
		return fmt.Errorf(`%s suits both %s and %s: choose one, as in {%q: ...}`,
			jsontree.Describe(value), suited[0], suited[1], suited[0])
	case len(labels) == 0:
		return fmt.Errorf("the union has no branch for %s", jsontree.Describe(value))
	case len(labels) == 1:
		return failure
	}
	return fmt.Errorf(`%s suits none of %.300s: name one, as in {%q: ...}, to see why`,
		jsontree.Describe(value), strings.Join(labels, ", "), labels[0])
}
