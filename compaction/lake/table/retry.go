package table

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/storage/batch"
)

// Retry decodes the dead letters again, and moves those that succeed into the table, a step at a time.
//
// A step's commit adds the rows and names the letters that they came from. Those are removed from the
// dead-letter table as new letters are added to it: before the table takes another commit. So any number
// of retries may run or stop at any point, and a Retry remembers only what saves it work.
type Retry struct {
	Table *Table
	done  examined
}

// Step does a bounded part of the work, and reports whether every letter has been tried.
func (r *Retry) Step(ctx context.Context, source Source) (finished bool, err error) {
	r.Table.turn.Lock()
	defer r.Table.turn.Unlock()
	if r.done == nil {
		r.done = examined{}
	}
	err = afterConflicts(func() (err error) {
		finished, err = r.stepOnce(ctx, source)
		return err
	})
	r.Table.tally.at = time.Time{} // The next append counts what stays.
	return finished, err
}

func (r *Retry) stepOnce(ctx context.Context, source Source) (finished bool, err error) {
	t := r.Table
	table, err := t.openFor(ctx, source)
	// In a table of current state, an old record might replace a newer row. The request is refused, but may predate the mode.
	if err != nil || table == nil || keepsCurrentState(table) || source.Settings.Identity() != "" {
		return err == nil, err
	}
	if err := t.settleLetters(ctx, table, source); err != nil {
		return false, err
	}
	stored, err := t.openLetters(ctx)
	if err != nil || stored == nil {
		return err == nil, err
	}
	letters, last, err := t.readLetters(ctx, stored, r.done)
	if err != nil || len(letters) == 0 {
		return err == nil, err
	}
	if servedAnother(stored, table) {
		if removed, err := t.removeRowsOf(ctx, table, stored, letters); err != nil || removed {
			return false, err
		}
	}
	cursor, err := cursorOf(table, source)
	if err != nil {
		return false, err
	}

	step := &retryStep{table: table, stored: stored, letters: letters, first: cursor.Offsets[0]}
	step.moved = make([]bool, len(letters))
	outcome, err := t.appendOnce(ctx, step.disguise(source, cursor))
	if outcome == nil || !outcome.Committed {
		return false, err
	}
	// If letters have left a file, the one that replaces it is examined from its start.
	for _, tried := range letters[:step.tried] {
		r.done[tried.file] = tried.row + 1
	}
	// New letters may keep coming, so the retry does not wait to find none.
	return err == nil && last && step.tried == len(letters), err
}

// removeRowsOf removes those of some letters whose records are rows of the table, and reports whether there
// were any. Tarn's first release left them behind when it rebuilt a table that could decode them.
func (t *Table) removeRowsOf(
	ctx context.Context, table, stored *catalog.Table, letters []letter,
) (removed bool, err error) {
	var positions, present []position
	for _, l := range letters {
		positions = append(positions, l.position)
	}
	wanted := selectionOf(positions)
	files, err := t.planScan(ctx, table, wanted.mayBeIn(table))
	if err != nil {
		return false, err
	}
	for _, file := range files {
		err := t.eachPosition(ctx, table, file, func(at position) {
			if wanted.has(at) {
				at.TopicID = strings.Clone(at.TopicID)
				present = append(present, at)
			}
		})
		if err != nil {
			return false, fmt.Errorf("read %s: %w", file.path(), err)
		}
	}
	if len(present) == 0 {
		return false, nil
	}
	d := t.draft(stored)
	if err := d.removeRows(ctx, selectionOf(present)); err != nil {
		return false, err
	}
	_, err = d.commit(ctx)
	return true, err
}

// retryStep passes some letters through the intake as if they were the next records of partition 0, so
// that they become rows by the same rules as any record.
type retryStep struct {
	// table and stored are the table and its dead-letter table, as they were when the letters were read.
	table, stored *catalog.Table
	letters       []letter
	// first is the cursor of partition 0, and so the offset that the first letter goes by.
	first batch.Offset
	// moved says which letters became rows, among the first tried.
	moved []bool
	tried int
}

// disguise returns a source that has only the step's letters past a cursor.
func (s *retryStep) disguise(source Source, cursor Cursor) Source {
	source.retry, source.Partitions, source.Notes = s, nil, nil
	for _, offset := range cursor.Offsets {
		source.Partitions = append(source.Partitions, Span{Start: offset, End: offset})
	}
	end := s.first + batch.Offset(len(s.letters))
	source.Partitions[0].End = end
	source.Read = func(
		_ context.Context, _ int32, from batch.Offset, visit func(batch.Record) bool,
	) (batch.Offset, error) {
		for ; from < end; from++ {
			record := s.letters[from-s.first].record
			record.Offset = from
			if !visit(record) {
				break
			}
		}
		return from, nil
	}
	return source
}

// addRow adds the fixed columns of the letter that a record of the disguised source stands for.
func (s *retryStep) addRow(fixed *columns, r batch.Record) {
	l := s.letters[r.Offset-s.first]
	s.moved[r.Offset-s.first] = true
	fixed.topicID = l.TopicID
	fixed.add(l.Partition, l.record)
}

// refuse leaves a letter where it is. Another topic's reasons are not for this topic's readers.
func (s *retryStep) refuse(in *intake, r batch.Record, reason string) {
	s.moved[r.Offset-s.first] = false
	if s.letters[r.Offset-s.first].TopicID == in.source.ID.String() {
		in.cursor.Reason = reason
	}
}

// seal puts the cursor back, and has the commit name the letters that it turns into rows.
func (s *retryStep) seal(ctx context.Context, in *intake) error {
	base := in.draft.base
	if base.TableUUID() != s.table.TableUUID() || base.LastSequenceNumber() != s.table.LastSequenceNumber() {
		return fmt.Errorf("%w: %s changed while its dead letters were read", catalog.ErrConflict, base.Name)
	}
	s.tried = int(in.cursor.Offsets[0] - s.first)
	in.cursor.Offsets[0] = s.first
	var moved []position
	for i, l := range s.letters[:s.tried] {
		if s.moved[i] {
			moved = append(moved, l.position)
		}
	}
	if len(moved) == 0 {
		return nil
	}
	in.cursor.Moved += int64(len(moved))
	list, err := json.Marshal(moved)
	if err != nil {
		return err
	}
	folder := strings.TrimSuffix(s.stored.Location(), "/")
	location := fmt.Sprintf("%s/metadata/moved-%s%s", folder, uuid.NewString(), movedSuffix(list))
	in.named = namedLetters{Table: s.stored.TableUUID(), Moved: location}
	return in.table.Warehouse.Write(ctx, location, list)
}

// movedSuffix ends the name of a list of retried letters with its checksum. A wrong digit in the list would
// remove a letter that has not become a row.
func movedSuffix(list []byte) string { return fmt.Sprintf("-%08x.json", crc32.ChecksumIEEE(list)) }

// removeMoved removes from a draft of the dead-letter table the letters that a list names.
func (d *draft) removeMoved(ctx context.Context, location string) error {
	var moved []position
	list, err := d.Warehouse.Read(ctx, location, 0)
	if err == nil && !strings.HasSuffix(location, movedSuffix(list)) {
		err = fmt.Errorf("it %w", catalog.ErrDamaged)
	}
	if err == nil {
		err = json.Unmarshal(list, &moved)
	}
	if err != nil {
		return fmt.Errorf("read the list of retried dead letters, %s: %w", location, err)
	}
	return d.removeRows(ctx, selectionOf(moved))
}
