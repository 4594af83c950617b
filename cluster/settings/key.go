// Package settings holds every key's type, default and description, and resolves what files,
// variables, flags and admin requests say into typed values.
//
// broker_keys.go and topic_keys.go are the tables. Loading, checking, DescribeConfigs and
// docs/reference/settings.md all follow from them, so a new key is one new entry. The tables are filled while
// the package initialises and never change afterwards. Text is parsed once, when Values are built.
package settings

import "runtime"

// definition is what every key has, whatever its Go type.
type definition struct {
	name     string
	syntax   syntax
	fallback *string // The default, as text. Nil when there is none.
	doc      string
	inert    bool // Accepted, but nothing acts on it yet.
}

// brokerKey is a key of server.properties.
type brokerKey struct {
	definition
	slot        int // Position in brokerKeys and in Values.resolved.
	section     string
	alias       string // An older name, used when the key itself is not set.
	dynamic     bool
	clusterOnly bool // A dynamic value cannot be given to one broker alone.
	// Where define was called. Slots are in another order: Go initialises a key after its format.
	file string
	line int
}

var (
	brokerKeys       []*brokerKey
	brokerKeysByName = map[string]*brokerKey{}
)

// trait sets what only a few broker keys have.
type trait func(*brokerKey)

func dynamic(k *brokerKey)     { k.dynamic = true }
func clusterOnly(k *brokerKey) { k.clusterOnly = true }

// emptyByDefault is for a key whose default Kafka shows as empty, not as null.
func emptyByDefault(k *brokerKey) { k.fallback = new("") }

func alias(name string) trait { return func(k *brokerKey) { k.alias = name } }

func register(section string, d definition, traits ...trait) *brokerKey {
	key := &brokerKey{definition: d, slot: len(brokerKeys), section: section}
	for _, apply := range traits {
		apply(key)
	}
	if brokerKeysByName[key.name] != nil {
		panic("settings: " + key.name + " is defined twice")
	}
	brokerKeys = append(brokerKeys, key)
	brokerKeysByName[key.name] = key
	if key.alias != "" {
		brokerKeysByName[key.alias] = key
	}
	return key
}

// Key is a broker setting whose value has type T.
type Key[T any] struct {
	entry *brokerKey
}

// define adds a broker key to the table. An empty fallback means that it has no default.
func define[T any](section, name string, f format[T], fallback, doc string, traits ...trait) *Key[T] {
	d := definition{name: name, syntax: f.syntax(), fallback: optional(fallback), doc: doc}
	key := register(section, d, traits...)
	_, key.file, key.line, _ = runtime.Caller(1)
	return &Key[T]{entry: key}
}

// Name returns the key as it is written in server.properties.
func (k *Key[T]) Name() string { return k.entry.name }

// Of returns the key's value: the zero value if it is neither set nor has a default. It neither
// parses nor allocates. A slice is shared and must not be changed.
func (k *Key[T]) Of(v *Values) T {
	value, _ := v.resolved[k.entry.slot].value.(T)
	return value
}

// IsSet reports whether the value comes from anywhere but the key's built-in default.
func (k *Key[T]) IsSet(v *Values) bool { return v.resolved[k.entry.slot].set }

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
