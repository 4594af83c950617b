package catalog

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// A table's metadata is mostly its history: hundreds of snapshots, which an append never looks at.
// Parsing, copying and encoding them would be most of a commit's cost, and keeping them most of a
// table's memory. So the built-in catalog keeps tables abridged, and a commit that only adds to the
// history copies it from one file to the next as text.

// The members of a metadata file that hold the history.
const snapshotsMember, snapshotLogMember = "snapshots", "snapshot-log"

// abridgedAncestry is how many snapshots of the main branch an abridged table has, the current one included.
const abridgedAncestry = 4

// LoadAbridged returns a table without its older snapshots.
func (b *Builtin) LoadAbridged(ctx context.Context, name Name) (*Table, error) {
	return b.load(ctx, name, b.readAbridged)
}

// LoadText returns a table without its older snapshots, and the whole of its metadata file.
func (b *Builtin) LoadText(ctx context.Context, name Name) (table *Table, text []byte, err error) {
	table, err = b.load(ctx, name, func(ctx context.Context, name Name, pointer metadata.TablePointer) (_ *Table, err error) {
		text, err = b.readText(ctx, name, pointer)
		if err != nil {
			return nil, err
		}
		return b.readAbridged(ctx, name, pointer)
	})
	return table, text, err
}

func (b *Builtin) readAbridged(ctx context.Context, name Name, pointer metadata.TablePointer) (*Table, error) {
	if table := b.abridged.get(name); table != nil && table.File == pointer.Metadata {
		return table, nil
	}
	text, err := b.readText(ctx, name, pointer)
	if err != nil {
		return nil, err
	}
	table, err := parse(name, pointer.Metadata, text)
	if err != nil {
		return nil, err
	}
	return b.abridge(table, text)
}

// abridge returns and caches a table's abridged form. text is the table as JSON.
//
// What is cached must come from the parser. A snapshot that iceberg-go has made points into the
// transaction that made it, which holds the version before, and so on back to the first.
func (b *Builtin) abridge(table *Table, text []byte) (*Table, error) {
	members, err := membersOf(text)
	if err != nil {
		return nil, err
	}
	log := slices.Collect(table.SnapshotLogs())
	members[snapshotLogMember], err = json.Marshal(log[max(len(log)-1, 0):])
	if err != nil {
		return nil, err
	}
	members[snapshotsMember], err = json.Marshal(latestSnapshots(table))
	if err != nil {
		return nil, err
	}
	text, err = json.Marshal(members)
	if err != nil {
		return nil, err
	}
	parsed, err := ice.ParseMetadataBytes(text)
	if err != nil {
		return nil, fmt.Errorf("abridge %s: %w", table.File, err)
	}
	abridged := &Table{Metadata: parsed, Name: table.Name, File: table.File, Abridged: true}
	b.abridged.put(abridged, len(text))
	return abridged, nil
}

// latestSnapshots returns the end of the main branch, and the snapshot of every other branch and tag.
func latestSnapshots(table ice.Metadata) (snapshots []*ice.Snapshot) {
	kept := map[int64]bool{}
	keep := func(s *ice.Snapshot) {
		if s != nil && !kept[s.SnapshotID] {
			kept[s.SnapshotID] = true
			snapshots = append(snapshots, s)
		}
	}
	s := table.CurrentSnapshot()
	for range abridgedAncestry {
		keep(s)
		if s == nil || s.ParentSnapshotID == nil {
			break
		}
		s = table.SnapshotByID(*s.ParentSnapshotID)
	}
	for _, ref := range table.Refs() {
		keep(table.SnapshotByID(ref.SnapshotID))
	}
	slices.Reverse(snapshots)
	return snapshots
}

// needsHistory reports whether an update might read, change or remove one of the older snapshots.
func needsHistory(update ice.Update) bool {
	switch update.Action() {
	case ice.UpdateAddSnapshot, ice.UpdateSetSnapshotRef, ice.UpdateSetProperties, ice.UpdateRemoveProperties,
		ice.UpdateAddSchema, ice.UpdateSetCurrentSchema:
		return false
	}
	return true
}

// commitAbridged makes a change none of whose updates needs the history.
func (b *Builtin) commitAbridged(ctx context.Context, change Change) (*Table, error) {
	var next *Table
	var nextText []byte
	err := b.change(ctx, func(now metadata.Catalog) (state.Record, error) {
		from, err := pointerIn(now, change.Name)
		if err != nil {
			return nil, err
		}
		base, err := b.readAbridged(ctx, change.Name, from)
		if err != nil {
			return nil, err
		}
		next, err = applyTo(base, change)
		if err != nil {
			return nil, err
		}
		nextText, err = json.Marshal(next.Metadata)
		if err != nil {
			return nil, invalid(err)
		}
		baseFile, err := b.readText(ctx, change.Name, from)
		if err != nil {
			return nil, err
		}
		nextFile, err := withHistory(nextText, baseFile, base, next)
		if err != nil {
			return nil, err
		}
		version, _ := MetadataVersion(from.Metadata)
		to, err := b.writeText(ctx, next, version+1, nextFile)
		return &metadata.SwapTables{Swaps: []metadata.TableSwap{{Name: change.Name.key(), From: from.Metadata, To: to}}}, err
	})
	if err != nil {
		return nil, err
	}
	return b.abridge(next, nextText)
}

// withHistory returns the metadata file of next, whose abridged JSON is nextText. Its history is that
// in baseFile, followed by what next has added to base.
func withHistory(nextText, baseFile []byte, base, next ice.Metadata) ([]byte, error) {
	history, err := membersOf(baseFile)
	if err != nil {
		return nil, err
	}
	members, err := membersOf(nextText)
	if err != nil {
		return nil, err
	}
	delete(members, snapshotsMember)
	delete(members, snapshotLogMember)
	rest, err := json.Marshal(members)
	if err != nil {
		return nil, err
	}

	file := make([]byte, 0, len(baseFile)+len(nextText))
	file = append(file, bytes.TrimSuffix(rest, []byte("}"))...)
	snapshots := next.Snapshots()[len(base.Snapshots()):]
	file, err = appendArrayMember(file, snapshotsMember, history[snapshotsMember], snapshots)
	if err != nil {
		return nil, err
	}
	log := slices.Collect(next.SnapshotLogs())[len(slices.Collect(base.SnapshotLogs())):]
	file, err = appendArrayMember(file, snapshotLogMember, history[snapshotLogMember], log)
	return append(file, '}'), err
}

// appendArrayMember adds a member to an open JSON object. It has the elements of old, which is an
// array, null or missing, and then those added.
func appendArrayMember[T any](object []byte, name string, old json.RawMessage, added []T) ([]byte, error) {
	var elements []byte
	if bytes.HasPrefix(old, []byte("[")) {
		elements = bytes.TrimSpace(old[1 : len(old)-1])
	}
	object = fmt.Appendf(object, ",%q:[", name)
	object = append(object, elements...)
	for i, element := range added {
		text, err := json.Marshal(element)
		if err != nil {
			return nil, err
		}
		if i > 0 || len(elements) > 0 {
			object = append(object, ',')
		}
		object = append(object, text...)
	}
	return append(object, ']'), nil
}

func membersOf(object []byte) (members map[string]json.RawMessage, err error) {
	err = json.Unmarshal(object, &members)
	return members, err
}
