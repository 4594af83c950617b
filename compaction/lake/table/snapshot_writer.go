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

// snapshotWriter makes a snapshot that replaces files, from entries that it is given one at a time.
// iceberg-go's own needs all of them in memory at once, with the statistics of every column.
type snapshotWriter struct {
	draft     *draft
	id        int64
	manifests []iceberg.ManifestFile
	counts    map[string]int64 // For the summary.

	// Of the manifest that is being written, if any.
	writer  *iceberg.ManifestWriter
	buffer  *bytes.Buffer
	spec    int32
	content iceberg.ManifestContent
}

func newSnapshotWriter(d *draft) *snapshotWriter {
	counts := map[string]int64{}
	totals := []string{"data-files", "records", "files-size", "delete-files", "position-deletes", "equality-deletes"}
	for _, total := range totals {
		counts["total-"+total] = 0
	}
	return &snapshotWriter{draft: d, id: rand.Int64(), counts: counts}
}

func (s *snapshotWriter) newLocation(prefix string) string {
	folder := strings.TrimSuffix(s.draft.now.Location(), "/")
	return fmt.Sprintf("%s/metadata/%s%s.avro", folder, prefix, uuid.NewString())
}

// put lists a file as added, existing or deleted. A delete file cannot be added.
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
	switch {
	case status == iceberg.EntryStatusADDED:
		s.count(file, "added", "added")
		s.count(file, "total", "total")
		return s.writer.Add(entry)
	case status == iceberg.EntryStatusEXISTING && content == iceberg.ManifestContentDeletes:
		s.countKeptDeletes(file)
		return s.writer.Existing(entry)
	case status == iceberg.EntryStatusEXISTING:
		s.count(file, "total", "total")
		return s.writer.Existing(entry)
	case content == iceberg.ManifestContentData:
		s.count(file, "deleted", "removed")
	default:
		s.counts["removed-delete-files"]++
	}
	return s.writer.Delete(entry)
}

// count adds a data file to the summary, whose keys have another word for sizes than for counts.
func (s *snapshotWriter) count(file iceberg.DataFile, counted, sized string) {
	s.counts[counted+"-data-files"]++
	s.counts[counted+"-records"] += file.Count()
	s.counts[sized+"-files-size"] += file.FileSizeBytes()
}

func (s *snapshotWriter) countKeptDeletes(file iceberg.DataFile) {
	s.counts["total-delete-files"]++
	s.counts["total-files-size"] += file.FileSizeBytes()
	if file.ContentType() == iceberg.EntryContentEqDeletes {
		s.counts["total-equality-deletes"] += file.Count()
	} else {
		s.counts["total-position-deletes"] += file.Count()
	}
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
		SnapshotID: s.id, ParentSnapshotID: new(table.CurrentSnapshot().SnapshotID),
		SequenceNumber: table.LastSequenceNumber() + 1,
		TimestampMs:    max(time.Now().UnixMilli(), table.LastUpdatedMillis()),
		ManifestList:   s.newLocation(fmt.Sprintf("snap-%d-", s.id)), SchemaID: new(table.CurrentSchema().ID),
		Summary: &ice.Summary{Operation: ice.OpReplace, Properties: onlyNewFiles()},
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
