package table

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/codec"
	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

// fileKey stands for a data file together with the delete files that apply to it, and so for its rows.
type fileKey string

func keyOf(task ice.FileScanTask) fileKey {
	var deletes []string
	for _, file := range slices.Concat(task.DeleteFiles, task.EqualityDeleteFiles) {
		deletes = append(deletes, file.FilePath())
	}
	slices.Sort(deletes)
	return fileKey(digest(fmt.Appendf(nil, "%q %q", task.File.FilePath(), deletes)))
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

// eachTask visits the data files of the current snapshot, each with its deletes. Unlike a scan's plan,
// it holds only the delete files in memory.
func (l Lake) eachTask(ctx context.Context, table *catalog.Table, visit func(ice.FileScanTask)) error {
	if table.CurrentSnapshot() == nil {
		return nil
	}
	deletes, err := l.deletesOf(ctx, table)
	if err != nil {
		return err
	}
	return l.eachLiveFile(ctx, table, func(entry iceberg.ManifestEntry) {
		if entry.DataFile().ContentType() == iceberg.EntryContentData {
			visit(deletes.taskFor(entry))
		}
	})
}

// deleteIndex has a snapshot's delete files by partition. Those that apply to every partition are under "".
type deleteIndex map[string][]iceberg.ManifestEntry

// partitionOf names a file's partition. Texts are quoted, or one could pass for a null or for several values.
func partitionOf(file iceberg.DataFile) string {
	values := maps.Clone(file.Partition())
	for id, value := range values {
		if text, isText := value.(string); isText {
			values[id] = strconv.Quote(text)
		}
	}
	return fmt.Sprint(file.SpecID(), values)
}

func (l Lake) deletesOf(ctx context.Context, table *catalog.Table) (deleteIndex, error) {
	index := deleteIndex{}
	listsDeletes := func(m iceberg.ManifestFile) bool { return m.ManifestContent() == iceberg.ManifestContentDeletes }
	err := l.Warehouse.EachFile(ctx, table, table.CurrentSnapshot(), listsDeletes, func(entry iceberg.ManifestEntry) error {
		partition := partitionOf(entry.DataFile())
		if len(entry.DataFile().Partition()) == 0 {
			partition = ""
		}
		index[partition] = append(index[partition], entry)
		return nil
	})
	return index, err
}

func (index deleteIndex) taskFor(data iceberg.ManifestEntry) ice.FileScanTask {
	file := data.DataFile()
	task := ice.FileScanTask{File: file, Length: file.FileSizeBytes(), DataSequenceNumber: new(data.SequenceNum())}
	for _, entry := range slices.Concat(index[""], index[partitionOf(file)]) {
		switch deletes := entry.DataFile(); {
		case deletes.ContentType() == iceberg.EntryContentEqDeletes && entry.SequenceNum() > data.SequenceNum():
			task.EqualityDeleteFiles = append(task.EqualityDeleteFiles, deletes)
		case deletes.ContentType() == iceberg.EntryContentPosDeletes && entry.SequenceNum() >= data.SequenceNum():
			if mayDeleteFrom(deletes, file.FilePath()) {
				task.DeleteFiles = append(task.DeleteFiles, deletes)
			}
		}
	}
	return readable(task)
}

func mayDeleteFrom(deletes iceberg.DataFile, path string) bool {
	if only := deletes.ReferencedDataFile(); only != nil {
		return *only == path
	}
	lower, upper := deletes.LowerBoundValues()[deletedFileField], deletes.UpperBoundValues()[deletedFileField]
	return len(upper) == 0 || bytes.Compare(lower, []byte(path)) <= 0 && bytes.Compare([]byte(path), upper) <= 0
}

func hasDeletes(task ice.FileScanTask) bool {
	return len(task.DeleteFiles)+len(task.EqualityDeleteFiles) > 0
}

// mayStay reports whether a file reads the same with the new schema. If a field goes, a file that has
// deleted rows never stays, so that no delete file outlives the swap: it might name that field.
func (r *rewriting) mayStay(ctx context.Context, task ice.FileScanTask) (bool, error) {
	isLate := r.late[task.File.FilePath()]
	if len(r.touched) == 0 {
		return !isLate, nil
	}
	if format := task.File.FileFormat(); format != iceberg.ParquetFile {
		return false, fmt.Errorf("%w: %s is %s, and only Parquet can be rewritten: have an engine compact the table",
			ErrStopped, task.File.FilePath(), format)
	}
	if isLate || hasDeletes(task) {
		return false, nil
	}
	ids, err := r.Warehouse.FieldIDs(ctx, task.File.FilePath(), task.File.FileSizeBytes())
	return ids != nil && !slices.ContainsFunc(r.touched, func(id int) bool { return ids[id] }), err
}

// rewriteFile writes a file's rows with the new schema, unless it may stay, and notes that in the journal.
func (r *rewriting) rewriteFile(ctx context.Context, task ice.FileScanTask) error {
	done := journalEntry{Key: keyOf(task), Spec: int(task.File.SpecID())}
	stays, err := r.mayStay(ctx, task)
	if err != nil {
		return err
	}
	if stays {
		done.Stays = true
		return r.journal.add(ctx, done)
	}
	d := r.draft(r.table)
	if err := d.useSchema(r.reshaping); err != nil {
		return err
	}
	// With the spec that it had, the file's rows are all in one partition.
	if err := d.apply(ice.NewSetDefaultSpecUpdate(done.Spec)); err != nil {
		return err
	}
	c := &conversion{refills: r.refills}
	files, err := r.convertFile(ctx, d, task, c)
	if err != nil {
		return fmt.Errorf("rewrite %s: %w", task.File.FilePath(), err)
	}
	for _, file := range files {
		encoded, err := codec.EncodeDataFile(file, d.now.PartitionSpec(), d.now.CurrentSchema(), d.now.Version())
		if err != nil {
			return err
		}
		done.Files = append(done.Files, encoded)
	}
	done.RestValues = c.restValues
	return r.journal.add(ctx, done)
}

// convertFile writes the rows of a file into a draft that has the new schema, a few at a time.
func (r *rewriting) convertFile(
	ctx context.Context, d *draft, task ice.FileScanTask, c *conversion,
) ([]iceberg.DataFile, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	tasks := []ice.FileScanTask{task}
	reader := r.draft(r.table)
	if err := reader.apply(reader.schemaUpdates(r.stored)...); err != nil {
		return nil, err
	}
	scan := reader.table().Scan(ice.WithMaxConcurrency(1), ice.WithArrowBatchSize(batchRows(scanFile(tasks))))
	_, batches, err := scan.ReadTasks(ctx, tasks)
	if err != nil {
		return nil, err
	}
	return d.rewriteRows(ctx, r.converted(batches, c), ice.WithTargetFileSize(2*groupBytes))
}

func (r *rewriting) converted(
	batches iter.Seq2[arrow.RecordBatch, error], c *conversion,
) iter.Seq2[arrow.RecordBatch, error] {
	old, target := r.stored.Fields(), r.target.Fields()
	return func(yield func(arrow.RecordBatch, error) bool) {
		for stored, err := range batches {
			var arrays []arrow.Array
			if err == nil {
				arrays, err = c.members(old, target, stored.Columns(), int(stored.NumRows()))
			}
			if err != nil {
				yield(nil, err)
				return
			}
			rows := array.NewRecordBatch(arrow.NewSchema(fieldsOf(target, arrays), nil), arrays, stored.NumRows())
			if rows.NumRows() > 0 && !yield(rows, nil) {
				return
			}
		}
	}
}
