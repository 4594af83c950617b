package catalog

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	ice "github.com/apache/iceberg-go/table"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/object"
)

const (
	maxLevels, maxNameBytes = 8, 255
	maxPropertyBytes        = 16 << 10
	// maxAttempts is how often a change starts again because another got in between.
	maxAttempts = 16
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Raft is the built-in catalog's way to the replicated state.
type Raft struct {
	Image   func() *metadata.Image
	Barrier func(context.Context) error
	Propose func(context.Context, state.Record) (any, error)
	// Copy returns nil once the bucket's copy, which a recovery starts from, has the record at an index.
	Copy func(ctx context.Context, index uint64) error
	// Held reports whether a recovery awaits its confirmation, before which nothing is deleted.
	Held func() bool
}

// Builtin is the catalog whose pointers are in raft. Every node has the same one.
type Builtin struct {
	raft      Raft
	warehouse *Warehouse
	timeout   time.Duration
	abridged  *tableCache
}

// NewBuiltin returns the built-in catalog. It waits for the quorum for at most timeout at a time.
func NewBuiltin(raft Raft, warehouse *Warehouse, timeout time.Duration) *Builtin {
	return &Builtin{raft: raft, warehouse: warehouse, timeout: timeout, abridged: newTableCache()}
}

func (n Name) key() string { return strings.Join(n, metadata.NameSeparator) }

// check refuses a name that has too few levels, or could be mistaken for another.
func (n Name) check(leastLevels int) error {
	bad := func(level string) bool {
		return level == "" || len(level) > maxNameBytes || !utf8.ValidString(level) || strings.ContainsFunc(level, unicode.IsControl)
	}
	if len(n) < leastLevels || len(n) > maxLevels || slices.ContainsFunc(n, bad) {
		return fmt.Errorf("%w: a name has %d to %d levels, each of 1 to %d bytes of text, unlike %.300q", ErrInvalid, leastLevels, maxLevels, maxNameBytes, n.String())
	}
	return nil
}

// current returns the catalog with every change that was acknowledged before the call.
func (b *Builtin) current(ctx context.Context) (metadata.Catalog, error) {
	ctx, cancel := context.WithTimeout(ctx, b.timeout)
	defer cancel()
	if err := b.raft.Barrier(ctx); err != nil {
		return metadata.Catalog{}, fmt.Errorf("reach the metadata quorum: %w", err)
	}
	return b.raft.Image().Catalog, nil
}

// change proposes the record that plan makes from the catalog, and plans again after a conflict.
func (b *Builtin) change(ctx context.Context, plan func(metadata.Catalog) (state.Record, error)) error {
	for range maxAttempts {
		now, err := b.current(ctx)
		if err != nil {
			return err
		}
		record, err := plan(now)
		if err != nil || record == nil {
			return err
		}
		proposing, cancel := context.WithTimeout(ctx, b.timeout)
		_, err = b.raft.Propose(proposing, record)
		cancel()
		full := errors.Is(err, metadata.ErrCatalogFull) || errors.Is(err, kerr.PolicyViolation)
		if full || errors.Is(err, metadata.ErrLocationTaken) {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		} else if !errors.Is(err, metadata.ErrConflict) {
			return err
		}
	}
	return fmt.Errorf("%w: others keep changing the same thing", ErrConflict)
}

func namespaceIn(now metadata.Catalog, name Name) (*metadata.Namespace, error) {
	if namespace := now.Namespaces[name.key()]; namespace != nil {
		return namespace, nil
	}
	return nil, fmt.Errorf("%w: %.300s", ErrNoNamespace, name)
}

func pointerIn(now metadata.Catalog, name Name) (metadata.TablePointer, error) {
	pointer, exists := now.Tables.Lookup(name.key())
	if !exists {
		return pointer, fmt.Errorf("%w: %.300s", ErrNoTable, name)
	}
	return pointer, nil
}

// Namespaces lists the namespaces in another, or with no name those at the top.
func (b *Builtin) Namespaces(ctx context.Context, parent Name) ([]Name, error) {
	now, err := b.current(ctx)
	if err == nil && len(parent) > 0 {
		_, err = namespaceIn(now, parent)
	}
	return namesIn(parent, maps.Keys(now.Namespaces)), err
}

// Tables lists the tables in a namespace.
func (b *Builtin) Tables(ctx context.Context, namespace Name) ([]Name, error) {
	now, err := b.current(ctx)
	if err == nil {
		_, err = namespaceIn(now, namespace)
	}
	return namesIn(namespace, now.Tables.Keys()), err
}

func namesIn(parent Name, keys iter.Seq[string]) []Name {
	names := []Name{}
	for _, key := range slices.Sorted(keys) {
		if metadata.Parent(key) == parent.key() {
			names = append(names, strings.Split(key, metadata.NameSeparator))
		}
	}
	return names
}

// Namespace returns a namespace's properties, which the caller must not change. The namespace of a topic's
// table is found from the moment that the topic asks for the table.
func (b *Builtin) Namespace(ctx context.Context, name Name) (map[string]string, error) {
	properties, err := b.namespaceProperties(ctx, name)
	if !errors.Is(err, ErrNoNamespace) || !b.isAwaited(name) {
		return properties, err
	}
	if err := b.createAwaited(ctx, name); err != nil {
		return nil, err
	}
	return b.namespaceProperties(ctx, name)
}

func (b *Builtin) namespaceProperties(ctx context.Context, name Name) (map[string]string, error) {
	now, err := b.current(ctx)
	if err != nil {
		return nil, err
	}
	namespace, err := namespaceIn(now, name)
	if err != nil {
		return nil, err
	}
	return namespace.Properties, nil
}

// CreateNamespace makes a namespace. The one that holds it must exist.
func (b *Builtin) CreateNamespace(ctx context.Context, name Name, properties map[string]string) error {
	if err := errors.Join(name.check(1), checkProperties(properties)); err != nil {
		return err
	}
	return b.change(ctx, func(now metadata.Catalog) (state.Record, error) {
		if now.Namespaces[name.key()] != nil {
			return nil, fmt.Errorf("%w: %s", ErrNamespaceExists, name)
		}
		return &metadata.SetNamespace{Name: name.key(), To: &metadata.Namespace{Properties: properties}}, nil
	})
}

// EditNamespace lets edit change a namespace's properties. It may be called more than once.
func (b *Builtin) EditNamespace(ctx context.Context, name Name, edit func(properties map[string]string)) error {
	return b.change(ctx, func(now metadata.Catalog) (state.Record, error) {
		from, err := namespaceIn(now, name)
		if err != nil {
			return nil, err
		}
		to := &metadata.Namespace{Properties: map[string]string{}}
		maps.Copy(to.Properties, from.Properties)
		edit(to.Properties)
		return &metadata.SetNamespace{Name: name.key(), From: from, To: to}, checkProperties(to.Properties)
	})
}

// DropNamespace removes an empty namespace.
func (b *Builtin) DropNamespace(ctx context.Context, name Name) error {
	return b.change(ctx, func(now metadata.Catalog) (state.Record, error) {
		from, err := namespaceIn(now, name)
		return &metadata.SetNamespace{Name: name.key(), From: from}, err
	})
}

func checkProperties(properties map[string]string) error {
	var bytes int
	for key, value := range properties {
		bytes += len(key) + len(value)
	}
	if bytes > maxPropertyBytes {
		return fmt.Errorf("%w: a namespace's properties take at most %d bytes, not %d", ErrInvalid, maxPropertyBytes, bytes)
	}
	return nil
}

// Load returns a table.
func (b *Builtin) Load(ctx context.Context, name Name) (*Table, error) {
	return b.load(ctx, name, b.read)
}

// versionReader returns the version of a table that a pointer names.
type versionReader func(context.Context, Name, metadata.TablePointer) (*Table, error)

func (b *Builtin) load(ctx context.Context, name Name, read versionReader) (*Table, error) {
	var missing metadata.TablePointer
	for {
		now, err := b.current(ctx)
		if err != nil {
			return nil, err
		}
		pointer, err := pointerIn(now, name)
		if err != nil {
			return nil, err
		}
		table, err := read(ctx, name, pointer)
		if !errors.Is(err, object.ErrNotFound) || pointer == missing {
			return table, err
		}
		missing = pointer // The table may have moved on, and upkeep have deleted this version.
	}
}

func (b *Builtin) read(ctx context.Context, name Name, pointer metadata.TablePointer) (*Table, error) {
	text, err := b.readText(ctx, name, pointer)
	if err != nil {
		return nil, err
	}
	return parse(name, pointer.Metadata, text)
}

func (b *Builtin) readText(ctx context.Context, name Name, pointer metadata.TablePointer) ([]byte, error) {
	data, err := b.warehouse.Read(ctx, pointer.Metadata, pointer.Bytes)
	if err != nil {
		return nil, fmt.Errorf("read the metadata of %s: %w", name, err)
	}
	if crc32.Checksum(data, castagnoli) != pointer.Checksum {
		return nil, fmt.Errorf("%s is damaged: its checksum is not the one in the catalog", pointer.Metadata)
	}
	return data, nil
}

// parse checks all of a metadata file, and decodes its older snapshots only when they are asked for.
func parse(name Name, file string, text []byte) (*Table, error) {
	parsed, err := ice.ParseMetadataBytesDeferredSnapshots(text)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", file, err)
	}
	return &Table{Metadata: parsed, Name: name, File: file}, nil
}
