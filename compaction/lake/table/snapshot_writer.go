package table

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
)

// manifestBytes is the size at which a manifest is stored, and the next begun.
const manifestBytes = 1 << 20

// snapshotWriter makes a snapshot that adds and removes files of any kind, from entries that it is given one at a time.
// iceberg-go's own needs all of them in memory at once, with the statistics of every column.
type snapshotWriter struct {
	draft     *draft
	id        int64
	operation ice.Operation
	manifests []iceberg.ManifestFile
	counts    map[string]int64 // For the summary.

	// Of the manifest that is being written, if any.
	writer  *iceberg.ManifestWriter
	buffer  *bytes.Buffer
	spec    int32
	content iceberg.ManifestContent
}

func newSnapshotWriter(d *draft, operation ice.Operation) *snapshotWriter {
	counts := map[string]int64{}
	totals := []string{"data-files", "records", "files-size", "delete-files", "position-deletes", "equality-deletes"}
	for _, total := range totals {
		counts["total-"+total] = 0
	}
	return &snapshotWriter{draft: d, id: rand.Int64(), operation: operation, counts: counts}
}

func (s *snapshotWriter) newLocation(prefix string) string {
	folder := strings.TrimSuffix(s.draft.now.Location(), "/")
	return fmt.Sprintf("%s/metadata/%s%s.avro", folder, prefix, uuid.NewString())
}

// put lists a file as added, existing or deleted.
func (s *snapshotWriter) put(
	ctx context.Context, status iceberg.ManifestEntryStatus, entry iceberg.ManifestEntry,
) error {
	file, content := entry.DataFile(), iceberg.ManifestContentData
	if file.ContentType() != iceberg.EntryContentData {
		content = iceberg.ManifestContentDeletes
	}
	if s.writer == nil || s.spec != file.SpecID() || s.content != content || s.buffer.Len() >= manifestBytes {
		if err := s.nextManifest(ctx, file.SpecID(), content); err != nil {
			return err
		}
	}
	one := fileTotals{files: 1, rows: file.Count(), bytes: file.FileSizeBytes()}
	count := func(change string) { s.count(change, file.ContentType(), one) }
	switch status {
	case iceberg.EntryStatusADDED:
		count("added")
		count("total")
		return s.writer.Add(entry)
	case iceberg.EntryStatusEXISTING:
		count("total")
		return s.writer.Existing(entry)
	default:
		count("removed")
		return s.writer.Delete(entry)
	}
}

// count adds a file to the summary's added, removed or total.
func (s *snapshotWriter) count(change string, content iceberg.ManifestEntryContent, totals fileTotals) {
	s.counts[change+"-files-size"] += totals.bytes
	files, contents := "-delete-files", "-position-deletes"
	switch content {
	case iceberg.EntryContentEqDeletes:
		contents = "-equality-deletes"
	case iceberg.EntryContentData:
		files, contents = "-data-files", "-records"
		if change == "removed" { // Iceberg has another word for these two.
			change = "deleted"
		}
	}
	s.counts[change+files] += totals.files
	s.counts[change+contents] += totals.rows
}

func (s *snapshotWriter) nextManifest(ctx context.Context, specID int32, content iceberg.ManifestContent) (err error) {
	if err := s.storeManifest(ctx); err != nil {
		return err
	}
	table := s.draft.now
	spec := table.PartitionSpecByID(int(specID))
	if spec == nil {
		return fmt.Errorf("a file has the partition spec %d, which its table lacks", specID)
	}
	s.buffer, s.spec, s.content = new(bytes.Buffer), specID, content
	s.writer, err = iceberg.NewManifestWriter(table.Version(), s.buffer, *spec, table.CurrentSchema(), s.id,
		iceberg.WithManifestWriterContent(content))
	return err
}

func (s *snapshotWriter) storeManifest(ctx context.Context) error {
	if s.writer == nil {
		return nil
	}
	if err := s.writer.Close(); err != nil {
		return err
	}
	manifest, err := s.writer.ToManifestFile(s.newLocation(""), int64(s.buffer.Len()))
	if err != nil {
		return err
	}
	s.manifests, s.writer = append(s.manifests, manifest), nil
	return s.draft.Warehouse.Write(ctx, manifest.FilePath(), s.buffer.Bytes())
}

// finish makes the snapshot the draft's current one.
func (s *snapshotWriter) finish(ctx context.Context) error {
	if err := s.storeManifest(ctx); err != nil {
		return err
	}
	table := s.draft.now
	snapshot := &ice.Snapshot{
		SnapshotID: s.id, SequenceNumber: table.LastSequenceNumber() + 1,
		TimestampMs:  max(time.Now().UnixMilli(), table.LastUpdatedMillis()),
		ManifestList: s.newLocation(fmt.Sprintf("snap-%d-", s.id)), SchemaID: new(table.CurrentSchema().ID),
		Summary: &ice.Summary{Operation: s.operation, Properties: onlyNewFiles()},
	}
	if parent := table.CurrentSnapshot(); parent != nil {
		snapshot.ParentSnapshotID = new(parent.SnapshotID)
	}
	for key, count := range s.counts {
		snapshot.Summary.Properties[key] = strconv.FormatInt(count, 10)
	}
	var list bytes.Buffer
	err := iceberg.WriteManifestList(table.Version(), &list, s.id,
		snapshot.ParentSnapshotID, &snapshot.SequenceNumber, 0, s.manifests)
	if err != nil {
		return err
	}
	if err := s.draft.Warehouse.Write(ctx, snapshot.ManifestList, list.Bytes()); err != nil {
		return err
	}
	builder, err := ice.MetadataBuilderFromBase(table, "")
	if err != nil {
		return err
	}
	moveMain := builder.NewRetainingSnapshotRefUpdate(ice.MainBranch, s.id, ice.BranchRef)
	return s.draft.apply(ice.NewAddSnapshotUpdate(snapshot), moveMain)
}
