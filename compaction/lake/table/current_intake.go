package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/compaction/lake/current"
	"github.com/tarnlog/tarn/compaction/lake/decode"
	"github.com/tarnlog/tarn/storage/batch"
)

const (
	// changeBytes is about what a change takes in memory until its commit, and stringBytes what a string does beside its text.
	changeBytes, stringBytes = 120, 16
	// shortestTurn is how many records a partition gives in an even round, however large they are.
	shortestTurn = 8
)

// changes gathers what the records of one commit do to a table of current state. Such a commit takes a single bufferful,
// since its rows can replace each other only while they are in memory.
type changes struct {
	all   []current.Change
	bytes int
	// fields is the last list of a record's fields, which the next ones usually share.
	fields []string
	// These hold the two columns that only such tables have. Either is nil if the mode has no use for it.
	identities *array.StringBuilder
	events     *array.Int64Builder
}

func newChanges(s settings.Table) *changes {
	c := new(changes)
	if !s.IsKeyedByBytes() {
		c.identities = array.NewStringBuilder(memory.DefaultAllocator)
	}
	if s.Mode == settings.DebeziumMode {
		c.events = array.NewInt64Builder(memory.DefaultAllocator)
	}
	return c
}

// add takes the number that the record's row has among the commit's, if it has one.
func (c *changes) add(partition int32, r batch.Record, decoded decode.Change, row int) {
	change := current.Change{
		Key: current.KeyOf(decoded.Identity), Origin: current.Origin{Partition: partition, Version: r.Timestamp}, Row: int32(row),
		Offset: int64(r.Offset), TimestampMs: r.Timestamp, Move: decoded.Move, Unavailable: slices.Clone(decoded.Unavailable),
		Fields: decoded.Fields,
	}
	if len(decoded.Fields) > 0 && !slices.Equal(decoded.Fields, c.fields) {
		c.fields = decoded.Fields
		for _, field := range c.fields {
			c.bytes += stringBytes + len(field)
		}
	}
	if c.events != nil {
		const mostMs = math.MaxInt64 / int64(time.Millisecond)
		change.Version = cmp.Or(decoded.EventNs, max(min(r.Timestamp, mostMs), -mostMs)*int64(time.Millisecond))
	}
	switch decoded.Op {
	case decode.Skip:
		return
	case decode.Delete:
		change.Op = current.Delete
		if decoded.IsTombstone {
			change.Op, change.Version = current.Tombstone, math.MinInt64
		}
	case decode.Truncate:
		change.Op = current.Truncate
	case decode.Put:
		c.addColumns(decoded.Identity, change.Version)
	}
	if decoded.Former != nil { // The one record is both halves of a changed key.
		change.Move = rand.Uint64() | 1
		leaving := change
		leaving.Op, leaving.Key, leaving.Unavailable = current.Delete, current.KeyOf(decoded.Former), nil
		c.all = append(c.all, leaving)
	}
	c.all = append(c.all, change)
	c.bytes += changeBytes
}

func (c *changes) addColumns(identity []byte, version int64) {
	if c.identities != nil {
		c.identities.BinaryBuilder.Append(identity)
		c.bytes += len(identity)
	}
	if c.events != nil {
		c.events.Append(version)
	}
}

func (c *changes) finish() (fields []arrow.Field, arrays []arrow.Array) {
	if c.identities != nil {
		fields, arrays = append(fields, optional(identityColumn, arrow.BinaryTypes.String)), append(arrays, c.identities.NewArray())
	}
	if c.events != nil {
		fields, arrays = append(fields, optional(eventColumn, arrow.PrimitiveTypes.Int64)), append(arrays, c.events.NewArray())
	}
	return fields, arrays
}

// runCurrent is run for a table of current state.
func (in *intake) runCurrent(ctx context.Context) (delay, err error) {
	if len(in.behind()) == 0 {
		return nil, nil
	}
	if in.source.Follows {
		in.waits = true
		return nil, nil
	}
	start := *in.cursor
	start.Offsets = slices.Clone(start.Offsets)
	if err := in.begin(); err != nil {
		return nil, err
	}
	delay = in.readOldestFirst(ctx)
	if ends, lowered := in.settle(start.Offsets, delay); lowered {
		*in.cursor = start
		if err := in.readAgainUpTo(ctx, ends); err != nil {
			return nil, err
		}
	}
	in.fill = float64(in.bufferedBytes()) / maxBufferedBytes
	if in.letters.rows > 0 {
		if err := in.table.writeLetters(ctx, in.letters, &in.named); err != nil {
			return nil, err
		}
	}
	err = in.applyChanges(ctx)
	if errors.Is(err, errIndex) {
		in.table.dropIndex()
	}
	return delay, err
}

// readOldestFirst gives each turn to the partition that is furthest back in time. So even in a backlog, the records of a
// key that has changed partitions come nearly in their order.
func (in *intake) readOldestFirst(ctx context.Context) (delay error) {
	pace := &in.table.pace
	byTime := func(a, b int32) int { return cmp.Compare(in.reachedMs(a), in.reachedMs(b)) }
	waiting := slices.SortedFunc(slices.Values(in.behind()), byTime)
	share, taken := maxBufferedBytes/len(waiting), map[int32]int{}
	for began := time.Now(); len(waiting) > 0; {
		p := waiting[0]
		waiting = waiting[1:]
		records, others := 0, in.bufferedBytes()-taken[p]
		outage, unreadable := in.readTurn(ctx, p, func(batch.Record) bool {
			records++
			if pace.even {
				return records <= shortestTurn || in.bufferedBytes()-others < share
			}
			return !in.full()
		})
		taken[p] = in.bufferedBytes() - others
		switch {
		case outage != nil && !in.isStrayRecord(ctx, outage):
			return fmt.Errorf("decode offset %d of partition %d: %w", in.cursor.Offsets[p], p, outage)
		case unreadable != nil:
			delay = cmp.Or(delay, fmt.Errorf("read partition %d at offset %d: %w", p, in.cursor.Offsets[p], unreadable))
		case in.cursor.Offsets[p] < in.source.Partitions[p].End && (!pace.even || taken[p] < share):
			at, _ := slices.BinarySearchFunc(waiting, p, byTime)
			waiting = slices.Insert(waiting, at, p)
		}
		impatient := in.source.Patience > 0 && time.Since(began) > in.source.Patience
		if in.bufferedBytes() >= 2*maxBufferedBytes || !pace.even && (in.full() || impatient) {
			break
		}
	}
	return delay
}

// readTurn takes a partition's next records while they are wanted, and moves its cursor.
func (in *intake) readTurn(ctx context.Context, p int32, wanted func(batch.Record) bool) (outage, unreadable error) {
	last := lastRead{offset: in.cursor.Offsets[p], timestampMs: in.reachedMs(p)}
	in.cursor.Offsets[p], unreadable = in.source.Read(ctx, p, in.cursor.Offsets[p], func(r batch.Record) bool {
		if !wanted(r) {
			return false
		}
		last = lastRead{offset: r.Offset, timestampMs: r.Timestamp}
		outage = in.add(ctx, p, r)
		return outage == nil
	})
	in.table.pace.noteRead(p, last)
	return outage, unreadable
}

func (in *intake) reachedMs(p int32) int64 { return in.table.pace.reachedMs(p, in.cursor.Offsets[p]) }

// settle returns how far each partition can be committed without parting the halves of a changed key.
func (in *intake) settle(start []batch.Offset, delay error) (ends []batch.Offset, lowered bool) {
	reaches := make([]current.Reach, len(in.source.Partitions))
	for p, span := range in.source.Partitions {
		reaches[p] = current.Reach{
			End: int64(in.cursor.Offsets[p]), Exhausted: in.cursor.Offsets[p] >= span.End && !span.Undecided,
			Overdue: int64(in.table.pace.overdueBefore(p)),
		}
		if in.source.Deleted { // Nothing more will come.
			reaches[p].Overdue = math.MaxInt64
		}
	}
	lowered = current.Settle(in.changes.all, reaches)
	ends = slices.Clone(in.cursor.Offsets)
	for p, reach := range reaches {
		ends[p] = batch.Offset(reach.End)
	}
	backlog, wasEven := len(in.behind()) > 0, in.table.pace.even
	// Only made-up versions can keep an even round from getting anywhere. The table must not wait for ever on those.
	isStuck := wasEven && slices.Equal(ends, start)
	if isStuck && backlog && delay == nil && !slices.ContainsFunc(in.changes.all, in.mayYetPair(reaches)) {
		lowered = false
	}
	in.table.pace.even, in.waits = lowered && backlog, lowered && (!backlog || isStuck)
	in.table.pace.noteWaiting(lowered, in.source.Partitions)
	return ends, lowered
}

// mayYetPair matches the halves that wait at the start of their partitions, and have not waited long enough.
func (in *intake) mayYetPair(reaches []current.Reach) func(current.Change) bool {
	return func(c current.Change) bool {
		reach := reaches[c.Partition]
		return c.Move != 0 && c.Offset == reach.End && (c.Offset >= reach.Overdue || in.source.Undecided)
	}
}

// readAgainUpTo starts afresh from the cursor, and takes exactly the records before some offsets.
func (in *intake) readAgainUpTo(ctx context.Context, ends []batch.Offset) error {
	in.discard()
	in.changes = newChanges(in.source.Settings)
	for p, end := range ends {
		for in.cursor.Offsets[p] < end {
			outage, unreadable := in.readTurn(ctx, int32(p), func(r batch.Record) bool { return r.Offset < end })
			if err := cmp.Or(outage, unreadable); err != nil {
				return fmt.Errorf("read partition %d at offset %d again: %w", p, in.cursor.Offsets[p], err)
			}
		}
		in.cursor.Offsets[p] = end
	}
	return nil
}
