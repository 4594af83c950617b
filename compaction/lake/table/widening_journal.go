package table

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/storage/object"
)

// A page of the journal is stored at the end of each slice, or once it has this many entries, or
// bytes of statistics.
const pageEntries, pageBytes = 256, 4 << 20

// journal is the work that has been done towards one schema, so that a crash or a competing commit costs
// only the files that it touches. It is stored in pages, and only an index of those is kept in memory.
type journal struct {
	warehouse     *catalog.Warehouse
	table, folder string

	pages        map[string]bool
	places       map[fileKey]journalPlace
	unsaved      []journalEntry
	unsavedBytes int
	// spoilt says that a page, or the work that it lists, is damaged or gone.
	spoilt bool
	// listing is how long the last slice took to go through the table's files, without the work on them.
	listing time.Duration
}

// journalEntry says what has become of a data file.
type journalEntry struct {
	Key fileKey `json:"key"`
	// Stays says that it has none of the columns that change. Otherwise Files replace it, in Avro as
	// manifests have them. There are none if all its rows were deleted.
	Stays      bool     `json:"stays,omitempty"`
	Files      [][]byte `json:"files,omitempty"`
	Spec       int      `json:"spec"`
	RestValues int64    `json:"rest-values,omitempty"`
}

// journalPlace is the page that has a file's entry. Two nodes may each have made one, and only this counts.
type journalPlace struct {
	page  string
	stays bool
}

// openJournal returns the journal of the work towards a schema. It reads only the pages that known lacks.
func (l Lake) openJournal(
	ctx context.Context, table *catalog.Table, r *reshaping, known *journal,
) (*journal, error) {
	// The schemas' ids are left out, as they also depend on schemas that upkeep removes.
	from, ruledOut := table.CurrentSchema().Fields(), table.Properties()[ruledOutKey]
	parts := []any{table.TableUUID(), from, r.target.Fields(), ruledOut}
	if len(r.touched) == 0 { // Late files may be rewritten many times under one schema.
		parts = append(parts, table.Properties()[anchorKey])
	}
	goal, err := json.Marshal(parts)
	if err != nil {
		return nil, err
	}
	j, folder := known, fmt.Sprintf("%s/metadata/widening-%s", strings.TrimSuffix(table.Location(), "/"), digest(goal))
	if j == nil || j.folder != folder {
		j = &journal{
			warehouse: l.Warehouse, table: table.Location(), folder: folder,
			pages: map[string]bool{}, places: map[fileKey]journalPlace{},
		}
	}
	var unread []string
	err = l.Warehouse.List(ctx, folder, func(file object.Info) error {
		if page := path.Base(file.Key); !j.pages[page] {
			unread = append(unread, page)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, page := range unread {
		entries, err := j.read(ctx, page)
		if err != nil {
			return nil, err
		}
		j.index(page, entries)
	}
	return j, nil
}

func (j *journal) has(key fileKey) bool {
	_, found := j.places[key]
	return found
}

func (j *journal) index(page string, entries []journalEntry) {
	j.pages[page] = true
	for _, entry := range entries {
		j.places[entry.Key] = journalPlace{page: page, stays: entry.Stays}
	}
}

// read returns a page's entries. A page is named for its checksum, and a damaged one is discarded.
func (j *journal) read(ctx context.Context, page string) (entries []journalEntry, err error) {
	data, err := j.warehouse.Read(ctx, j.folder+"/"+page, 0)
	if err != nil {
		j.spoilt = j.spoilt || errors.Is(err, object.ErrNotFound)
		return nil, fmt.Errorf("read the journal of a widening: %w", err)
	}
	if digest(data)+".json" != page || json.Unmarshal(data, &entries) != nil {
		return nil, j.discard(ctx, page)
	}
	return entries, nil
}

// discard deletes a page, and returns an error that has the work start again without it.
func (j *journal) discard(ctx context.Context, page string) error {
	j.spoilt = true
	cause := fmt.Errorf("%w: the work that %s/%s lists is damaged or gone", catalog.ErrConflict, j.folder, page)
	return errors.Join(cause, j.warehouse.Delete(ctx, j.table, j.folder+"/"+page))
}

func (j *journal) add(ctx context.Context, entry journalEntry) error {
	j.unsaved = append(j.unsaved, entry)
	j.places[entry.Key] = journalPlace{}
	for _, file := range entry.Files {
		j.unsavedBytes += len(file)
	}
	if len(j.unsaved) < pageEntries && j.unsavedBytes < pageBytes {
		return nil
	}
	return j.save(ctx)
}

// save stores the entries that have been added. If it fails, they wait for the next call.
func (j *journal) save(ctx context.Context) error {
	if len(j.unsaved) == 0 {
		return nil
	}
	data, err := json.Marshal(j.unsaved)
	if err != nil {
		return err
	}
	page := digest(data) + ".json"
	if err := j.warehouse.Write(ctx, j.folder+"/"+page, data); err != nil {
		return fmt.Errorf("write the journal of a widening: %w", err)
	}
	j.index(page, j.unsaved)
	j.unsaved, j.unsavedBytes = nil, 0
	return nil
}
