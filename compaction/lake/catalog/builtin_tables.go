package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"path"
	"slices"
	"strconv"
	"strings"

	ice "github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/object"
)

const (
	maxMetadataBytes = 64 << 20
	maxLocationBytes = 900
)

// MetadataVersion returns the number that a metadata file's name starts with.
func MetadataVersion(location string) (version int, ok bool) {
	digits, _, _ := strings.Cut(path.Base(location), "-")
	version, err := strconv.Atoi(digits)
	return version, err == nil && strings.HasSuffix(location, ".metadata.json")
}

func invalid(err error) error { return fmt.Errorf("%w: %w", ErrInvalid, err) }

// Stage returns the table that Create would make, for a commit to create later.
func (b *Builtin) Stage(ctx context.Context, name Name, d Definition) (*Table, error) {
	if err := errors.Join(name.check(2), b.warehouse.Usable()); err != nil {
		return nil, invalid(err)
	}
	now, err := b.current(ctx)
	if err == nil {
		err = checkVacant(now, name)
	}
	if err != nil {
		return nil, err
	}
	if d.Order.Len() == 0 {
		d.Order = ice.UnsortedSortOrder
	}
	location := cmp.Or(strings.TrimSuffix(d.Location, "/"), b.warehouse.newLocation(name))
	if _, err := b.warehouse.Path(location); err != nil {
		return nil, invalid(err)
	}
	staged, err := ice.NewMetadata(d.Schema, d.Spec, d.Order, location, d.Properties)
	if err != nil {
		return nil, invalid(err)
	}
	return &Table{Metadata: staged, Name: name}, b.warehouse.makeFolders(location)
}

func checkVacant(now metadata.Catalog, name Name) error {
	if _, taken := now.Tables.Lookup(name.key()); taken {
		return fmt.Errorf("%w: %s", ErrTableExists, name)
	}
	_, err := namespaceIn(now, name[:len(name)-1])
	return err
}

// Create makes a table.
func (b *Builtin) Create(ctx context.Context, name Name, definition Definition) (*Table, error) {
	table, err := b.Stage(ctx, name, definition)
	if err != nil {
		return nil, err
	}
	pointer, err := b.write(ctx, table, 0)
	if err != nil {
		return nil, err
	}
	return table, b.enter(ctx, name, pointer)
}

func (b *Builtin) enter(ctx context.Context, name Name, pointer metadata.TablePointer) error {
	return b.change(ctx, func(now metadata.Catalog) (state.Record, error) {
		return &metadata.SwapTables{Swaps: []metadata.TableSwap{{Name: name.key(), To: pointer}}}, checkVacant(now, name)
	})
}

// Register lists a table whose metadata file is in the warehouse already. With overwrite, it takes
// the place of any table of that name, whose files stay.
func (b *Builtin) Register(ctx context.Context, name Name, file string, overwrite bool) (*Table, error) {
	if err := name.check(2); err != nil {
		return nil, err
	}
	data, err := b.warehouse.Read(ctx, file, 0)
	if errors.Is(err, ErrOutside) || errors.Is(err, object.ErrNotFound) {
		return nil, invalid(err)
	} else if err != nil {
		return nil, err
	}
	parsed, err := ice.ParseMetadataBytes(data)
	if err != nil {
		return nil, invalid(fmt.Errorf("%s is not uncompressed table metadata", file))
	}
	table := &Table{Metadata: parsed, Name: name, File: file}
	pointer, err := b.pointTo(table, data)
	if err != nil {
		return nil, err
	}
	if !overwrite {
		return table, b.enter(ctx, name, pointer)
	}
	return table, b.change(ctx, func(now metadata.Catalog) (state.Record, error) {
		swap := metadata.TableSwap{Name: name.key(), From: now.Tables.Get(name.key()).Metadata, To: pointer}
		_, err := namespaceIn(now, name[:len(name)-1])
		return &metadata.SwapTables{Swaps: []metadata.TableSwap{swap}}, err
	})
}

// write stores a version of a table, and sets its File.
func (b *Builtin) write(ctx context.Context, table *Table, version int) (metadata.TablePointer, error) {
	data, err := json.Marshal(table.Metadata)
	if err != nil {
		return metadata.TablePointer{}, invalid(err)
	}
	return b.writeText(ctx, table, version, data)
}

func (b *Builtin) writeText(ctx context.Context, table *Table, version int, data []byte) (metadata.TablePointer, error) {
	table.File = fmt.Sprintf("%s/metadata/%05d-%s.metadata.json", strings.TrimSuffix(table.Location(), "/"), version, uuid.New())
	pointer, err := b.pointTo(table, data)
	if err != nil {
		return pointer, err
	}
	return pointer, b.warehouse.Write(ctx, table.File, data)
}

func (b *Builtin) pointTo(table *Table, data []byte) (metadata.TablePointer, error) {
	folder, err := b.warehouse.Path(table.Location())
	for _, snapshot := range table.Snapshots() {
		if err == nil && snapshot.ManifestList != "" {
			_, err = b.warehouse.Path(snapshot.ManifestList)
		}
	}
	switch {
	case err != nil:
		err = invalid(err)
	case len(data) > maxMetadataBytes:
		err = invalid(fmt.Errorf("a table's metadata takes at most %d bytes, not %d", maxMetadataBytes, len(data)))
	case len(table.File) > maxLocationBytes || len(folder) > maxLocationBytes:
		err = invalid(fmt.Errorf("the location of a table's metadata has at most %d bytes", maxLocationBytes))
	}
	return metadata.TablePointer{Metadata: table.File, Bytes: int64(len(data)), Checksum: crc32.Checksum(data, castagnoli), Folder: folder + "/"}, err
}

// Commit changes a table, or creates one that was staged.
func (b *Builtin) Commit(ctx context.Context, change Change) (*Table, error) {
	if change.Abridged && len(change.Updates) > 0 && !slices.ContainsFunc(change.Updates, needsHistory) {
		return b.commitAbridged(ctx, change)
	}
	tables, err := b.CommitAll(ctx, []Change{change})
	if err != nil {
		return nil, err
	}
	return tables[0], nil
}

// CommitAll changes several tables, all or none.
func (b *Builtin) CommitAll(ctx context.Context, changes []Change) (tables []*Table, err error) {
	err = b.change(ctx, func(now metadata.Catalog) (state.Record, error) {
		record := &metadata.SwapTables{}
		tables = nil
		for i, change := range changes {
			if slices.ContainsFunc(changes[:i], func(other Change) bool { return slices.Equal(other.Name, change.Name) }) {
				return nil, invalid(fmt.Errorf("%s is changed twice in one transaction", change.Name))
			}
			from := now.Tables.Get(change.Name.key())
			table, err := b.apply(ctx, from, change)
			if err != nil {
				return nil, err
			}
			swap := metadata.TableSwap{Name: change.Name.key(), From: from.Metadata, To: from}
			if table.File == "" {
				version, _ := MetadataVersion(from.Metadata)
				if swap.To, err = b.write(ctx, table, version+1); err != nil {
					return nil, err
				}
			}
			tables, record.Swaps = append(tables, table), append(record.Swaps, swap)
		}
		return record, nil
	})
	if err != nil {
		return nil, err
	}
	return tables, nil
}

// apply returns the table after a change. It has no File unless it is unchanged.
func (b *Builtin) apply(ctx context.Context, from metadata.TablePointer, change Change) (*Table, error) {
	if err := change.Name.check(2); err != nil {
		return nil, err
	}
	base, err := &Table{}, error(nil)
	if from.Metadata != "" {
		base, err = b.read(ctx, change.Name, from)
	} else if !change.Creates() {
		err = fmt.Errorf("%w: %s", ErrNoTable, change.Name)
	}
	if err != nil {
		return nil, err
	}
	next, err := applyTo(base, change)
	if err != nil || change.ByWriter || base.Metadata == nil {
		return next, err
	}
	return next, b.checkNotLate(ctx, base, next)
}

func applyTo(base *Table, change Change) (*Table, error) {
	for _, requirement := range change.Requirements {
		if err := requirement.Validate(base.Metadata); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrConflict, err)
		}
	}
	if base.Metadata != nil && len(change.Updates) == 0 {
		return base, nil
	}
	if base.Metadata != nil {
		if err := checkFresh(base.Metadata, change.Updates); err != nil {
			return nil, err
		}
	}
	next, err := updated(base, change.Updates)
	if err != nil {
		return nil, invalid(err)
	}
	if change.ByWriter && base.Metadata != nil {
		if err := checkNoNewBranch(base, next); err != nil {
			return nil, err
		}
	}
	return &Table{Metadata: next, Name: change.Name}, nil
}

func updated(base *Table, updates []ice.Update) (ice.Metadata, error) {
	if base.Metadata != nil {
		return ice.UpdateTableMetadata(base.Metadata, updates, base.File)
	}
	format := struct {
		Version int `json:"format-version"`
	}{ice.DefaultFormatVersion}
	if at := slices.IndexFunc(updates, func(u ice.Update) bool { return u.Action() == ice.UpdateUpgradeFormatVersion }); at >= 0 {
		if err := DecodeUpdate(updates[at], &format); err != nil {
			return nil, err
		}
	}
	builder, err := ice.NewMetadataBuilder(format.Version)
	if err != nil {
		return nil, err
	}
	// DuckDB sends the partition spec before it makes a schema current, which iceberg-go refuses.
	later := func(u ice.Update) int {
		if u.Action() == ice.UpdateAddSchema || u.Action() == ice.UpdateSetCurrentSchema {
			return 0
		}
		return 1
	}
	for _, update := range slices.SortedStableFunc(slices.Values(updates), func(a, b ice.Update) int { return later(a) - later(b) }) {
		if err := update.Apply(builder); err != nil {
			return nil, err
		}
	}
	return builder.Build()
}

// Rename moves a table to another name. Its files stay where they are.
func (b *Builtin) Rename(ctx context.Context, from, to Name) error {
	if err := to.check(2); err != nil {
		return err
	}
	return b.change(ctx, func(now metadata.Catalog) (state.Record, error) {
		pointer, err := pointerIn(now, from)
		swaps := []metadata.TableSwap{{Name: from.key(), From: pointer.Metadata}, {Name: to.key(), To: pointer}}
		return &metadata.SwapTables{Swaps: swaps}, cmp.Or(err, checkVacant(now, to))
	})
}
