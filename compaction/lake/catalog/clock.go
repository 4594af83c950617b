package catalog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/object"
)

// Now returns the time by the store's clock, which dates all files and is the same for every node. It
// writes a file in a table's folder to learn it, and deletes that again.
func (w *Warehouse) Now(ctx context.Context, table string) (now time.Time, err error) {
	probe := fmt.Sprintf("%s/metadata/clock-%s", strings.TrimSuffix(table, "/"), uuid.New())
	path, err := w.Path(probe)
	if err != nil {
		return now, err
	}
	if err := w.Write(ctx, probe, []byte{0}); err != nil {
		return now, err
	}
	listing, cancel := w.patient(ctx, 0)
	defer cancel()
	err = w.store.List(listing, w.prefix+path, func(info object.Info) error {
		now = info.Modified
		return nil
	})
	if err == nil && now.IsZero() {
		err = fmt.Errorf("the store does not say when %s was written", probe)
	}
	return now, errors.Join(err, w.Delete(ctx, table, probe))
}

// IsAhead reports whether the table's last change is dated so far after now that Iceberg refuses another.
func (t *Table) IsAhead(now time.Time) bool {
	return t.LastUpdatedMillis() > now.Add(maxSnapshotLag).UnixMilli()
}

// SetBack lets a table be changed again after a writer whose clock was ahead has dated it in the future.
// The store's clock decides whether the table is wrong, or this node, which must not rewrite its history.
func (b *Builtin) SetBack(ctx context.Context, name Name) error {
	return b.change(ctx, func(current metadata.Catalog) (state.Record, error) {
		from, err := pointerIn(current, name)
		if err != nil {
			return nil, err
		}
		text, err := b.readText(ctx, name, from)
		if err != nil {
			return nil, err
		}
		table, err := parse(name, from.Metadata, text)
		if err != nil || !table.IsAhead(time.Now()) {
			return nil, err
		}
		now, err := b.warehouse.Now(ctx, table.Location())
		if err != nil {
			return nil, err
		}
		if !table.IsAhead(now) {
			return nil, fmt.Errorf("%s cannot be changed from this node, whose clock is %v behind the object store's",
				name, time.Until(now).Round(time.Second))
		}
		text, err = datedBy(text, now.UnixMilli())
		if err != nil {
			return nil, fmt.Errorf("set back the times in %s: %w", from.Metadata, err)
		}
		table, err = parse(name, "", text)
		if err != nil {
			return nil, err
		}
		version, _ := MetadataVersion(from.Metadata)
		to, err := b.writeText(ctx, table, version+1, text)
		swap := metadata.TableSwap{Name: name.key(), From: from.Metadata, To: to}
		return &metadata.SwapTables{Swaps: []metadata.TableSwap{swap}}, err
	})
}

// datedBy returns a metadata file in which nothing has happened after nowMs.
func datedBy(text []byte, nowMs int64) ([]byte, error) {
	const timeMember = "timestamp-ms"
	members, err := membersOf(text)
	if err != nil {
		return nil, err
	}
	now := strconv.AppendInt(nil, nowMs, 10)
	members["last-updated-ms"] = now
	for _, list := range []string{snapshotsMember, snapshotLogMember, "metadata-log"} {
		if !bytes.HasPrefix(members[list], []byte("[")) {
			continue
		}
		var entries []map[string]json.RawMessage
		if err := json.Unmarshal(members[list], &entries); err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if timeMs, _ := strconv.ParseInt(string(entry[timeMember]), 10, 64); timeMs > nowMs {
				entry[timeMember] = now
			}
		}
		members[list], err = json.Marshal(entries)
		if err != nil {
			return nil, err
		}
	}
	return json.Marshal(members)
}
