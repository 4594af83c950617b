package settings

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// groupConfig is a config that a group can set.
type groupConfig interface {
	name() string
	// checkText checks a value by itself.
	checkText(text string) error
	// checkBounds checks the value that a group with these overrides would have. With none, it checks the broker's.
	checkBounds(v *Values, overrides map[string]string) error
	describe(v *Values, overrides map[string]string) Description
}

// boundedKey is a groupConfig that overrides the broker key of the same name after "group.", within that key's bounds.
type boundedKey[T time.Duration | int32] struct{ inherited, least, most *Key[T] }

// groupKey is a boundedKey for a time in milliseconds.
type groupKey = boundedKey[time.Duration]

func (k boundedKey[T]) name() string { return strings.TrimPrefix(k.inherited.Name(), "group.") }

// given returns the value that applies to a group, bounds aside, and the key that it comes from.
func (k boundedKey[T]) given(v *Values, overrides map[string]string) (value T, from string) {
	if text, set := overrides[k.name()]; set {
		if own, err := k.inherited.entry.syntax.parse(text); err == nil {
			return own.(T), k.name()
		}
	}
	return k.inherited.Of(v), k.inherited.Name()
}

// of is given within the bounds, which may have changed since the value was set.
func (k boundedKey[T]) of(v *Values, overrides map[string]string) T {
	value, _ := k.given(v, overrides)
	return min(max(value, k.least.Of(v)), k.most.Of(v))
}

func (k boundedKey[T]) checkText(text string) error {
	own := definition{name: k.name(), syntax: k.inherited.entry.syntax}
	return own.check(text)
}

func (k boundedKey[T]) checkBounds(v *Values, overrides map[string]string) error {
	value, from := k.given(v, overrides)
	least, most := k.least.Of(v), k.most.Of(v)
	if inherits := from != k.name() && overrides != nil; inherits || least <= value && value <= most {
		return nil
	}
	return fmt.Errorf("%s is %d, but must be from %s (%d) to %s (%d)",
		from, asWritten(value), k.least.Name(), asWritten(least), k.most.Name(), asWritten(most))
}

// asWritten returns a value in the unit of its key.
func asWritten[T time.Duration | int32](value T) int64 {
	if duration, isTime := any(value).(time.Duration); isTime {
		return duration.Milliseconds()
	}
	return int64(value)
}

func (k boundedKey[T]) describe(v *Values, overrides map[string]string) Description {
	return describeForGroup(k.name(), &k.inherited.entry.definition, v.layers(k.inherited.entry), overrides)
}

// ownKey is a groupConfig that no broker key stands behind.
type ownKey[T any] struct{ definition }

func defineForGroups[T any](name string, f format[T], fallback, doc string) *ownKey[T] {
	return &ownKey[T]{definition{name: name, syntax: f.syntax(), fallback: &fallback, doc: doc}}
}

func (k *ownKey[T]) name() string { return k.definition.name }

func (k *ownKey[T]) of(overrides map[string]string) T {
	if text, set := overrides[k.name()]; set {
		if own, err := k.syntax.parse(text); err == nil {
			return own.(T)
		}
	}
	fallback, _ := k.syntax.parse(*k.fallback) // A default is always valid.
	return fallback.(T)
}

func (k *ownKey[T]) checkText(text string) error { return k.check(text) }

func (k *ownKey[T]) checkBounds(*Values, map[string]string) error { return nil }

func (k *ownKey[T]) describe(_ *Values, overrides map[string]string) Description {
	fallback := Synonym{Name: k.name(), Value: new(*k.fallback), Source: kmsg.ConfigSourceDefaultConfig}
	return describeForGroup(k.name(), &k.definition, []Synonym{fallback}, overrides)
}

// describeForGroup describes a group's config, given the values that it would have without the group's own.
func describeForGroup(name string, d *definition, synonyms []Synonym, overrides map[string]string) Description {
	if own, set := overrides[name]; set {
		synonyms = slices.Insert(synonyms, 0, Synonym{Name: name, Value: &own, Source: kmsg.ConfigSourceGroupConfig})
	}
	description := d.describe(synonyms[0].Value, synonyms[0].Source, synonyms)
	description.Name = name
	return description
}
