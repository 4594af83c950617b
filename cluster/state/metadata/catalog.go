package metadata

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tarnlog/tarn/cluster/persistent"
)

// NameSeparator joins the levels of a namespace, and a namespace to a table's name.
const NameSeparator = "\x1f"

// MaxCatalogEntries bounds the catalog's namespaces, and its tables.
const MaxCatalogEntries = 20_000

// The catalog's rejections, besides ErrConflict.
var (
	ErrNoNamespace       = errors.New("no such namespace")
	ErrNamespaceNotEmpty = errors.New("the namespace is not empty")
	ErrLocationTaken     = errors.New("the location overlaps that of another table")
	ErrCatalogFull       = fmt.Errorf("the catalog holds at most %d namespaces and as many tables", MaxCatalogEntries)
)

// Catalog is the built-in Iceberg catalog. All else about a table is in the file that it points to.
type Catalog struct {
	Namespaces map[string]*Namespace
	Tables     persistent.ByName[TablePointer]
	// Changed is the raft index of the last change.
	Changed uint64
}

// Namespace holds tables and other namespaces.
type Namespace struct {
	Properties map[string]string `cbor:"1,keyasint,omitempty"`
}

// TablePointer names a table's current metadata file. The zero value stands for no table.
type TablePointer struct {
	Metadata string `cbor:"1,keyasint,omitempty"`
	Bytes    int64  `cbor:"2,keyasint,omitempty"`
	Checksum uint32 `cbor:"3,keyasint,omitempty"` // CRC-32C.
	// Folder is the table's location within the warehouse, ending in a slash.
	Folder string `cbor:"4,keyasint,omitempty"`
}

// Parent returns the namespace that holds a table or namespace, or "".
func Parent(name string) string { return name[:max(strings.LastIndex(name, NameSeparator), 0)] }

// SetNamespace creates, changes or drops a namespace, if it is still From. Nil stands for none.
type SetNamespace struct {
	Name string     `cbor:"1,keyasint"`
	From *Namespace `cbor:"2,keyasint"`
	To   *Namespace `cbor:"3,keyasint"`
}

func (s *SetNamespace) applyTo(d *draft) (any, error) {
	now := d.Catalog.Namespaces[s.Name]
	if (now == nil) != (s.From == nil) || (now != nil && !maps.Equal(now.Properties, s.From.Properties)) {
		return nil, ErrConflict
	}
	inside := func(name string) bool { return Parent(name) == s.Name }
	switch parent := Parent(s.Name); {
	case s.To == nil && (slices.ContainsFunc(slices.Collect(d.Catalog.Tables.Keys()), inside) ||
		slices.ContainsFunc(slices.Collect(maps.Keys(d.Catalog.Namespaces)), inside)):
		return nil, ErrNamespaceNotEmpty
	case parent != "" && d.Catalog.Namespaces[parent] == nil:
		return nil, ErrNoNamespace
	case now == nil && len(d.Catalog.Namespaces) >= MaxCatalogEntries:
		return nil, ErrCatalogFull
	}
	d.Catalog.Namespaces, d.Catalog.Changed = withEntry(d.Catalog.Namespaces, s.Name, s.To, s.To != nil), d.raftIndex
	return nil, nil
}

// SwapTables moves tables' pointers, in order, and all or none.
type SwapTables struct {
	Swaps []TableSwap `cbor:"1,keyasint"`
}

// TableSwap moves one pointer, if its metadata file is still From.
type TableSwap struct {
	Name string       `cbor:"1,keyasint"`
	From string       `cbor:"2,keyasint,omitempty"`
	To   TablePointer `cbor:"3,keyasint"`
}

func (s *SwapTables) applyTo(d *draft) (any, error) {
	tables := d.Catalog.Tables
	for _, swap := range s.Swaps {
		now := tables.Get(swap.Name)
		if now.Metadata != swap.From {
			return nil, ErrConflict
		}
		tables = tables.Without(swap.Name)
		if swap.To.Metadata == "" {
			continue
		}
		switch {
		case d.Catalog.Namespaces[Parent(swap.Name)] == nil:
			return nil, ErrNoNamespace
		case tables.Len() >= MaxCatalogEntries:
			return nil, ErrCatalogFull
		case swap.To.Folder != now.Folder && overlaps(tables, swap.To.Folder):
			return nil, ErrLocationTaken // Upkeep of one would take the other's files for orphans.
		}
		tables = tables.With(swap.Name, swap.To)
	}
	d.Catalog.Tables, d.Catalog.Changed = tables, d.raftIndex
	return nil, nil
}

func overlaps(tables persistent.ByName[TablePointer], folder string) bool {
	for other := range tables.Values() {
		if strings.HasPrefix(other.Folder, folder) || strings.HasPrefix(folder, other.Folder) {
			return true
		}
	}
	return false
}

// withEntry returns a copy of a map in which a key is set, or is absent.
func withEntry[K comparable, V any](m map[K]V, key K, value V, present bool) map[K]V {
	edited := make(map[K]V, len(m)+1)
	maps.Copy(edited, m)
	if edited[key] = value; !present {
		delete(edited, key)
	}
	return edited
}
