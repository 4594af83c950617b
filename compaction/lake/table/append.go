package table

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/compaction/lake/decode"
	"github.com/tarnlog/tarn/storage/batch"
)

// Span is the offsets of a partition that can be read.
type Span struct {
	Start, End batch.Offset
	// Undecided says that records follow End, which wait for a transaction.
	Undecided bool
}

// Source is a topic as of one moment.
type Source struct {
	Topic      string
	ID         metadata.TopicID
	Settings   settings.Table
	Partitions []Span
	// Notes, unless empty, has an entry for each partition. They tell which deleted offsets had no record.
	Notes []*metadata.RetentionNotes
	// Read visits some records of a partition, from an offset before its End, until visit returns false.
	// It returns the offset that it got to: that of the record which visit refused, if any.
	Read func(ctx context.Context, partition int32, from batch.Offset, visit func(batch.Record) bool) (batch.Offset, error)

	// Owed is where the partitions started when the table was turned on, or any later cursor.
	Owed []batch.Offset
	// Era is the raft index of the last recovery. Rewind, if set, is where it found the partitions to end.
	Era    uint64
	Rewind []batch.Offset
	// Deleted says that the topic is gone. Partitions has what is kept of it, which may be nothing.
	Deleted bool
	// Undecided says that records follow Partitions, which wait for a transaction to end.
	Undecided bool
	// Follows says that the table has yet to finish with an earlier topic, which has been deleted.
	Follows bool
	// Patience is how long an attempt reads before it commits what it has. 0 means no limit.
	Patience time.Duration

	retry *retryStep // Set if the records are dead letters.
}

// Outcome is where an append left a table.
type Outcome struct {
	Cursor
	// Current says that the table holds the whole source.
	Current bool
	// Waits says that the records which are left cannot be taken yet, though nothing has failed.
	Waits bool
	// Fill is the share of a commit's room that a table of current state has used, and 0 for any other.
	Fill float64
	// Unpartitioned says why the files are not partitioned as the topic's configs ask.
	Unpartitioned string
	// Committed says that the append added a snapshot.
	Committed bool
	// Letters is nil if the dead letters could not be counted.
	Letters *Letters
	// Widening is set while new rows wait for the table's files to be rewritten.
	Widening *Widening
	// Displaced names the fields whose columns have a number after their name.
	Displaced []string
	// Resumes says that the append worked on the schema, and left the cursors as the table has them.
	Resumes bool
}

// Append commits the records past the table's cursors, or as many as one commit should take. It
// creates the table if it must. If it got as far as reading the cursors, it returns an outcome even
// with an error: what could be read is committed, though a partition or the registry fails.
func (t *Table) Append(ctx context.Context, source Source) (outcome *Outcome, err error) {
	t.turn.Lock()
	defer t.turn.Unlock()
	for {
		err = afterConflicts(func() (err error) {
			outcome, err = t.appendOnce(ctx, source)
			return err
		})
		if err != nil || !outcome.Resumes || source.Patience > 0 {
			break
		}
	}
	if err != nil {
		t.pace.noteFailure()
	}
	t.behind.Store(err == nil && !outcome.Current && !outcome.Waits)
	if outcome != nil {
		var uncounted error
		outcome.Letters, uncounted = t.countLetters(ctx, source, outcome.Cursor)
		err = cmp.Or(err, uncounted)
	}
	return outcome, err
}

// lostFrom counts the offsets of a partition that were deleted, from one on, and may have had records.
func (s Source) lostFrom(partition int, offset batch.Offset) int64 {
	start := s.Partitions[partition].Start
	lost := int64(start - offset)
	if len(s.Notes) > 0 {
		lost -= s.Notes[partition].BlankOffsets(offset, start)
	}
	return lost
}

func (t *Table) appendOnce(ctx context.Context, source Source) (*Outcome, error) {
	table, err := t.openFor(ctx, source)
	if err != nil {
		return nil, err
	}
	begin, err := cursorOf(table, source)
	if err != nil {
		return nil, err
	}
	cursor := begin
	cursor.Offsets = slices.Clone(begin.Offsets)
	for p, span := range source.Partitions {
		if span.Start > cursor.Offsets[p] {
			cursor.Lost += source.lostFrom(p, cursor.Offsets[p])
			cursor.Offsets[p] = span.Start
		}
	}
	if table == nil {
		return &Outcome{Cursor: cursor, Current: true}, nil
	}
	unmoved := &Outcome{Cursor: begin, Displaced: displacedFields(table.CurrentSchema())}
	if err := t.settleLetters(ctx, table, source); err != nil {
		return unmoved, err
	}

	late, err := t.findLate(ctx, table)
	if err != nil {
		return unmoved, err
	}
	if needsWidening(table) || len(late) > 0 {
		return unmoved, t.widen(ctx, table, late, source, unmoved)
	}
	t.widening.Store(false)
	t.journal = nil

	d, err := t.draftFor(ctx, table, source)
	if err != nil {
		return unmoved, err
	}
	in := &intake{table: t, draft: d, source: source, cursor: &cursor}
	delay, err := in.run(ctx)
	if narrow, ok := errors.AsType[*tooNarrow](err); ok {
		unmoved.Resumes = true
		return unmoved, t.beginWidening(ctx, d, narrow)
	}
	if errors.Is(err, errUndeclared) {
		unmoved.Resumes = true
		_, err = d.commit(ctx)
		return unmoved, err
	}
	if errors.Is(delay, decode.ErrFull) { // The next append begins with that record.
		delay = nil
	}
	if err != nil {
		return unmoved, err
	}
	outcome := &Outcome{Cursor: cursor, Current: len(in.behind()) == 0, Waits: in.waits, Displaced: displacedFields(d.now.CurrentSchema())}
	outcome.Fill = in.fill
	if cursor.Rows > 0 { // Until then, no field has a column.
		outcome.Unpartitioned = d.unpartitioned
	}
	stored := storedOffsets(table, source.ID)
	rewound := !slices.Equal(stored, begin.Offsets[:len(stored)])
	if slices.Equal(cursor.Offsets, begin.Offsets) && !rewound && len(d.updates) == 0 {
		return outcome, delay
	}
	if err := in.seal(ctx); err != nil {
		return unmoved, err
	}
	if table, err = d.commit(ctx); err != nil {
		return unmoved, err
	}
	outcome.Committed = true
	return outcome, errors.Join(delay, t.forwardLetters(ctx, table))
}

// draftFor begins a commit with what the topic's configs change in the table.
func (t *Table) draftFor(ctx context.Context, table *catalog.Table, source Source) (*draft, error) {
	d := t.draft(table)
	if source.Read == nil { // Nothing is left of the topic, not even its configs.
		return d, nil
	}
	if err := t.followMode(ctx, d, source.Settings); err != nil {
		return nil, err
	}
	if !source.Deleted {
		d.partitioning = new(partitioningOf(source.Settings.PartitionBy))
	}
	return d, d.followPartitioning(ctx)
}

// openFor makes no table for a deleted topic that has nothing left to read.
func (t *Table) openFor(ctx context.Context, source Source) (*catalog.Table, error) {
	hasRecords := slices.ContainsFunc(source.Partitions, func(span Span) bool { return span.Start < span.End })
	if !source.Deleted || hasRecords {
		return t.openOrCreate(ctx, t.Name, recordsFormat, func() (catalog.Definition, error) {
			return defineRecords(source.Settings)
		})
	}
	table, err := t.open(ctx, t.Name, recordsFormat)
	if errors.Is(err, catalog.ErrNoTable) {
		return nil, nil
	}
	return table, err
}

// seal completes the draft with a snapshot of the new files, and the properties that go with it.
func (in *intake) seal(ctx context.Context) error {
	d := in.draft
	if in.source.retry != nil {
		if err := in.source.retry.seal(ctx, in); err != nil {
			return err
		}
	}
	if err := in.addSnapshot(ctx); err != nil {
		return err
	}
	head := d.now.CurrentSnapshot()
	values := map[string]any{
		cursorKey + in.source.ID.String(): in.cursor,
		anchorKey:                         anchor{Snapshot: head.SnapshotID, Sequence: head.SequenceNumber},
	}
	if len(in.named.Files) > 0 || in.named.Moved != "" {
		in.named.Sequence = head.SequenceNumber
		values[lettersKey] = in.named
	} else if _, named := d.now.Properties()[lettersKey]; named {
		if err := d.apply(ice.NewRemovePropertiesUpdate([]string{lettersKey})); err != nil {
			return err
		}
	}
	return d.set(values)
}

func (in *intake) addSnapshot(ctx context.Context) error {
	if keepsCurrentState(in.draft.now) {
		return in.addCurrentSnapshot(ctx)
	}
	return in.draft.append(ctx, in.files)
}
