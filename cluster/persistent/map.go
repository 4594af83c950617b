// Package persistent has sorted maps whose versions share structure. A new version costs the logarithm
// of the map's size, and whoever holds an old one can go on reading it without a lock.
package persistent

import "iter"

// Rank is a key's place in a map. Ranks sort by their numbers, in turn, and then by their text.
type Rank struct {
	Numbers [4]uint64
	Text    string
}

// Order says how keys sort. Its zero value must work, so that the zero value of a map does.
type Order[K any] interface {
	// Rank returns a different rank for each key.
	Rank(key K) Rank
}

// Alphabetical is the order of strings.
type Alphabetical struct{}

// Rank implements Order.
func (Alphabetical) Rank(key string) Rank { return Rank{Text: key} }

// ByName is a Map whose keys are strings.
type ByName[V any] = Map[string, V, Alphabetical]

// Map never changes. Its zero value is empty. Two maps are == only if one is a plain copy of the other.
type Map[K comparable, V any, O Order[K]] struct {
	contents[K, V, O]
}

// Collect returns a map of the entries. Of those with the same key, the last counts.
func Collect[O Order[K], K comparable, V any](entries iter.Seq2[K, V]) Map[K, V, O] {
	var editor Editor[K, V, O]
	for key, value := range entries {
		editor.Set(key, value)
	}
	return editor.Snapshot()
}

// With returns a map in which key has value.
func (m Map[K, V, O]) With(key K, value V) Map[K, V, O] {
	editor := m.Edit()
	editor.Set(key, value)
	return Map[K, V, O](editor)
}

// Without returns a map that lacks key.
func (m Map[K, V, O]) Without(key K) Map[K, V, O] {
	if !m.Has(key) {
		return m
	}
	editor := m.Edit()
	editor.Delete(key)
	return Map[K, V, O](editor)
}

// Edit returns an editor that begins with the map's entries. For many changes it is cheaper than With.
func (m Map[K, V, O]) Edit() Editor[K, V, O] {
	if m.tree == nil {
		return Editor[K, V, O]{}
	}
	return Editor[K, V, O]{contents[K, V, O]{m.tree.branch()}}
}

// Editor is a map that changes in place, and copies only the nodes that a snapshot shares. Its zero value
// is empty. Only its reading methods are safe for concurrent use, and it must not be copied.
type Editor[K comparable, V any, O Order[K]] struct {
	contents[K, V, O]
}

// Set gives key a value.
func (e *Editor[K, V, O]) Set(key K, value V) {
	if e.tree == nil {
		e.tree = newTree()
	}
	var order O
	e.tree.set(order.Rank(key), &entry[K, V]{key, value})
}

// Delete removes key, if it is there.
func (e *Editor[K, V, O]) Delete(key K) {
	if e.tree != nil {
		var order O
		e.tree.delete(order.Rank(key))
	}
}

// Snapshot returns the map as it is now, in constant time. It counts as a change of the editor.
func (e *Editor[K, V, O]) Snapshot() Map[K, V, O] {
	if e.tree == nil {
		return Map[K, V, O]{}
	}
	return Map[K, V, O]{contents[K, V, O]{e.tree.snapshot()}}
}

type entry[K comparable, V any] struct {
	key   K
	value V
}

// contents has the methods that read a Map or an Editor.
type contents[K comparable, V any, O Order[K]] struct {
	tree tree // Its items are of type *entry[K, V]. It is nil until the first.
}

// Len returns the number of keys.
func (c contents[K, V, O]) Len() int {
	if c.tree == nil {
		return 0
	}
	return c.tree.size()
}

// Lookup returns a key's value, and whether it has one.
func (c contents[K, V, O]) Lookup(key K) (value V, found bool) {
	if c.tree == nil {
		return value, false
	}
	var order O
	match, found := c.tree.get(order.Rank(key)).(*entry[K, V])
	if !found {
		return value, false
	}
	return match.value, true
}

// Get returns a key's value, or else the zero value.
func (c contents[K, V, O]) Get(key K) V {
	value, _ := c.Lookup(key)
	return value
}

// Has reports whether a key has a value.
func (c contents[K, V, O]) Has(key K) bool {
	_, found := c.Lookup(key)
	return found
}

// All yields the entries in the order of their keys.
func (c contents[K, V, O]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		if c.tree != nil {
			c.tree.scan(func(item any) bool {
				e := item.(*entry[K, V])
				return yield(e.key, e.value)
			})
		}
	}
}

// Keys yields the keys in order.
func (c contents[K, V, O]) Keys() iter.Seq[K] {
	return func(yield func(K) bool) {
		for key := range c.All() {
			if !yield(key) {
				return
			}
		}
	}
}

// Values yields the values in the order of their keys.
func (c contents[K, V, O]) Values() iter.Seq[V] {
	return func(yield func(V) bool) {
		for _, value := range c.All() {
			if !yield(value) {
				return
			}
		}
	}
}
