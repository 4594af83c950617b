package table

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/compaction/lake/current"
)

const (
	// indexBatch is how many entries are put in the index at a time. Each batch may pass over the whole file.
	indexBatch = 1 << 19
	// indexReadRows is how many rows' identities are read at a time.
	indexReadRows = 2048
)

// errIndex marks a failure of the index itself, after which it is built again.
var errIndex = errors.New("the index of the table's rows, in tarn.iceberg.index.dir")

// rowIndex knows where each identity's row is in a table of current state. It learns everything by reading the table,
// so Tarn's own commits, its merges, a competing writer's and an engine's are all the same to it: a row counts for as
// long as its file is listed and no delete file names it.
type rowIndex struct {
	*current.Index
	// owner names the table, its mode and the topic that the entries were made for.
	owner string
	// Data files and lists of deleted keys are numbered as they are read. No number is used twice.
	numbers map[string]uint32
	files   map[uint32]*indexedFile
	last    uint32
	// layout and lists are what the index last followed, so that the next time it looks only at what has changed.
	// unread has the data files that it then had to read, as it may not have got to them.
	layout *layout
	lists  []keyList
	unread map[string]bool
	// doubles has rows that an engine has left beside a newer row of their identity. The next commit deletes them.
	doubles []current.Place

	// unput has the entries that have been read and are not in the index yet, and unfinished their files.
	unput      []current.Entry
	unfinished []string
}

// indexedFile has neither field set for a list of deleted keys.
type indexedFile struct {
	*liveFile
	deleted *roaring.Bitmap
}

// indexFor returns the table's index, brought up to the draft's base. t.turn is held.
func (t *Table) indexFor(ctx context.Context, d *draft, lay *layout, source Source, lists []keyList) (*rowIndex, error) {
	owner := fmt.Sprint(d.base.TableUUID(), source.Settings.Identity(), source.ID)
	if t.index == nil || t.index.owner != owner || t.index.last > math.MaxInt32 {
		t.dropIndex()
		x := &rowIndex{owner: owner, numbers: map[string]uint32{}, files: map[uint32]*indexedFile{}, layout: new(layout)}
		x.Index = current.NewIndex(t.IndexDir, x.isLive)
		t.index = x
	}
	x := t.index
	defer x.forgetUnfinished() // After a panic too.
	x.forgetListsBesides(lists)
	err := x.readNewFiles(ctx, d, lay, source)
	if err == nil {
		err = x.readNewLists(ctx, d, lists)
	}
	if err == nil {
		err = x.put()
	}
	if err == nil {
		x.unread = nil
	}
	t.indexed.Store(err == nil)
	return x, err
}

// forgetUnfinished has the next attempt read again the files that this one did not get to the end of.
func (x *rowIndex) forgetUnfinished() {
	for _, location := range x.unfinished {
		x.forget(location)
	}
	x.unput, x.unfinished = nil, nil
}

// IsIndexed is false if the next append to a table of current state may have to read large files.
func (t *Table) IsIndexed() bool { return t.indexed.Load() }

func (t *Table) dropIndex() {
	if t.index != nil {
		t.index.Close()
		t.index = nil
	}
	t.indexed.Store(false)
}

func (x *rowIndex) isLive(p current.Place) bool {
	file := x.files[p.File]
	return file != nil && (file.deleted == nil || !file.deleted.Contains(p.Row))
}

func (x *rowIndex) forget(location string) {
	delete(x.files, x.numbers[location])
	delete(x.numbers, location)
}

// follow brings what the index has of some data files up to a layout, and returns those that it has yet to read.
func (x *rowIndex) follow(lay *layout, locations map[string]bool) (unread []*liveFile) {
	for location := range locations {
		indexed, now := x.files[x.numbers[location]], lay.data.Get(location)
		// After a rollback, deleted rows may be back.
		if indexed != nil && now != nil && isSubset(indexed.deleted, lay.deletedFrom(now)) {
			indexed.liveFile, indexed.deleted = now, lay.deletedFrom(now)
			continue
		}
		x.forget(location)
		if now != nil {
			unread = append(unread, now)
		}
	}
	slices.SortFunc(unread, compareAges)
	return unread
}

func (x *rowIndex) forgetListsBesides(lists []keyList) {
	listed := map[string]bool{}
	for _, list := range lists {
		listed[list.Name] = true
	}
	for _, list := range x.lists {
		if !listed[list.Name] {
			x.forget(list.Name)
		}
	}
	x.lists = slices.Clone(lists)
}

// begin numbers a file whose entries are about to be added.
func (x *rowIndex) begin(location string, file *indexedFile) uint32 {
	x.last++
	x.numbers[location], x.files[x.last] = x.last, file
	x.unfinished = append(x.unfinished, location)
	return x.last
}

func (x *rowIndex) add(e current.Entry) error {
	x.unput = append(x.unput, e)
	if len(x.unput) < indexBatch {
		return nil
	}
	reading := x.unfinished[len(x.unfinished)-1]
	err := x.put()
	x.unfinished = append(x.unfinished, reading)
	return err
}

func (x *rowIndex) put() error {
	if err := x.Put(x.unput, x.replaces); err != nil {
		return fmt.Errorf("%w: %w", errIndex, err)
	}
	x.unput, x.unfinished = x.unput[:0], nil
	return nil
}

// replaces chooses between two live entries of one identity. A row is the truth, and a deletion only a memory.
func (x *rowIndex) replaces(added, present current.Entry) bool {
	if added.IsRow() != present.IsRow() {
		return added.IsRow()
	}
	wins := added.Replaces(present.Origin)
	if added.Partition == present.Partition {
		wins = added.File > present.File || added.File == present.File && added.Row > present.Row
	}
	switch {
	case !added.IsRow():
	case wins:
		x.doubles = append(x.doubles, present.Place)
	default:
		x.doubles = append(x.doubles, added.Place)
	}
	return wins
}

func (x *rowIndex) readNewFiles(ctx context.Context, d *draft, lay *layout, source Source) error {
	touched := lay.touchedSince(x.layout)
	maps.Copy(touched, x.unread)
	unread := x.follow(lay, touched)
	x.layout, x.unread = lay, map[string]bool{}
	for _, file := range unread {
		x.unread[file.location] = true
	}
	if err := x.Reserve(lay.rows); err != nil {
		return fmt.Errorf("%w: %w", errIndex, err)
	}
	for _, file := range unread {
		if err := x.readFile(ctx, d, &indexedFile{file, lay.deletedFrom(file)}, source); err != nil {
			return fmt.Errorf("read the identities in %s: %w", file.location, err)
		}
	}
	return nil
}

func (x *rowIndex) readFile(ctx context.Context, d *draft, file *indexedFile, source Source) error {
	columns := []string{identityColumnOf(source.Settings), partitionColumn, topicIDColumn, timestampColumn}
	if source.Settings.Mode == settings.DebeziumMode {
		columns[3] = eventColumn
	}
	if _, has := d.now.CurrentSchema().FindFieldByName(partitionColumn); !has {
		columns[1] = oldPartitionColumn
	}
	for _, name := range columns {
		if _, has := d.now.CurrentSchema().FindFieldByName(name); !has {
			return fmt.Errorf("%w: the table %s has lost its column %s, without which its rows cannot be updated: "+
				"give the column its name back, or drop the table to have it rebuilt", ErrStopped, d.base.Name, name)
		}
	}
	number, topic := x.begin(file.location, file), source.ID.String()
	for rows, err := range d.readFile(ctx, file.liveFile, columns, indexReadRows) {
		if err != nil {
			return err
		}
		stored, err := storedOriginsIn(rows, columns)
		if err != nil {
			return fmt.Errorf("%w: %w", ErrStopped, err)
		}
		for i := range int(rows.NumRows()) {
			place := current.Place{File: number, Row: rows.first + uint32(i)}
			if stored.identities.IsNull(i) || file.deleted.Contains(place.Row) { // A row without an identity is an engine's own.
				continue
			}
			entry := current.Entry{Key: current.KeyOf(stored.identity(i)), Origin: stored.origin(i, topic), Place: place}
			if err := x.add(entry); err != nil {
				return err
			}
		}
	}
	return nil
}

// storedOrigins is the columns that say which record each of some rows came from.
type storedOrigins struct {
	identities array.BinaryLike
	partitions *array.Int32
	topics     array.StringLike
	// One of these is set.
	timestamps *array.Timestamp
	events     *array.Int64
}

// storedOriginsIn takes the names of the columns in the order of the fields.
func storedOriginsIn(rows placedRows, columns []string) (s storedOrigins, err error) {
	s.identities, _ = columnOf[array.BinaryLike](rows, columns[0])
	s.partitions, _ = columnOf[*array.Int32](rows, columns[1])
	s.topics, _ = columnOf[array.StringLike](rows, columns[2])
	s.timestamps, _ = columnOf[*array.Timestamp](rows, columns[3])
	s.events, _ = columnOf[*array.Int64](rows, columns[3])
	if s.identities == nil || s.partitions == nil || s.topics == nil || s.timestamps == nil && s.events == nil {
		return s, fmt.Errorf("one of the columns %q has had its type changed", columns)
	}
	return s, nil
}

func (s storedOrigins) identity(i int) []byte {
	first := s.identities.ValueOffset64(0)
	return s.identities.ValueBytes()[s.identities.ValueOffset64(i)-first:][:s.identities.ValueLen(i)]
}

func (s storedOrigins) origin(i int, topic string) current.Origin {
	origin := current.Origin{Partition: current.EarlierTopic, Version: noTimestamp}
	if s.partitions.IsValid(i) && s.topics.Value(i) == topic {
		origin.Partition = s.partitions.Value(i)
	}
	if s.events != nil && s.events.IsValid(i) {
		origin.Version = s.events.Value(i)
	} else if s.timestamps != nil && s.timestamps.IsValid(i) {
		origin.Version = int64(s.timestamps.Value(i)) / 1000
	}
	return origin
}
