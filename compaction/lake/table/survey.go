package table

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tarnlog/tarn/storage/batch"
)

const (
	// A survey ends at this many bytes of records, which bounds how often each is read again.
	maxSurveyedBytes = 16 * maxBufferedBytes
	// It also ends at this many spans, which is over seven years of hours.
	maxSurveyedSpans = 1 << 16
	// surveyPatience is how many times the source's patience a survey may take.
	surveyPatience = 8
	// recordOverheadBytes is about what a record takes in memory beside its contents.
	recordOverheadBytes = 128
)

// survey says where in time some records of a topic lie, and keeps none of them.
type survey struct {
	stretches   []stretch
	bytesBySpan map[int64]int
	bytes       int
}

// stretch is consecutive records of one partition of the topic.
type stretch struct {
	partition int32
	from, to  batch.Offset
	spans     spanRange
}

// spanRange is the spans from first to last, both included.
type spanRange struct{ first, last int64 }

func (r spanRange) has(span int64) bool { return r.first <= span && span <= r.last }

func (r spanRange) overlaps(other spanRange) bool {
	return r.first <= other.last && other.first <= r.last
}

// spanOf numbers the hour, day, month or year of a record. Months and years are taken at their shortest.
func (in *intake) spanOf(r batch.Record) int64 {
	if !inRange(r.Timestamp) {
		return math.MinInt64
	}
	return r.Timestamp / in.spanLength.Milliseconds()
}

func memoryOf(r batch.Record) int {
	bytes := recordOverheadBytes + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		bytes += recordOverheadBytes/2 + len(h.Key) + len(h.Value)
	}
	return bytes
}

func (s *survey) full() bool {
	return s.bytes >= maxSurveyedBytes || len(s.bytesBySpan) >= maxSurveyedSpans
}

// survey reads the records that the commit will take, and moves the cursor's offsets past them. It
// leaves rows and counts in the intake that must be thrown away. delay is as for run.
func (in *intake) survey(ctx context.Context) (s *survey, delay error) {
	s = &survey{bytesBySpan: map[int64]int{}}
	began, waiting := time.Now(), in.behind()
	for len(waiting) > 0 && !s.full() {
		p := waiting[0]
		waiting = waiting[1:]
		read := stretch{partition: p, from: in.cursor.Offsets[p], spans: spanRange{math.MaxInt64, math.MinInt64}}
		var outage, unreadable error
		read.to, unreadable = in.source.Read(ctx, p, read.from, func(r batch.Record) bool {
			if s.full() {
				return false
			}
			outage = in.rehearse(ctx, p, r)
			if outage != nil {
				return false
			}
			span := in.spanOf(r)
			read.spans = spanRange{min(read.spans.first, span), max(read.spans.last, span)}
			s.bytesBySpan[span] += memoryOf(r)
			s.bytes += memoryOf(r)
			return true
		})
		s.stretches = append(s.stretches, read)
		in.cursor.Offsets[p] = read.to
		switch {
		case outage != nil && !in.isStrayRecord(ctx, outage):
			return s, fmt.Errorf("decode offset %d of partition %d: %w", read.to, p, outage)
		case unreadable != nil:
			delay = cmp.Or(delay, fmt.Errorf("read partition %d at offset %d: %w", p, read.to, unreadable))
		case read.to < in.source.Partitions[p].End:
			waiting = append(waiting, p)
		}
		if in.source.Patience > 0 && time.Since(began) > surveyPatience*in.source.Patience {
			break
		}
	}
	return s, delay
}

// rehearse fails for a record whose schema cannot be had now. The survey must end before that one,
// since a commit whose records are taken out of order cannot stop half way.
func (in *intake) rehearse(ctx context.Context, partition int32, r batch.Record) error {
	if !in.source.Settings.UsesRegistry() {
		return nil
	}
	if in.bufferedBytes() >= maxBufferedBytes {
		in.discard()
	}
	return in.add(ctx, partition, r)
}

// passes divides the spans into ranges whose records fit in memory. Only a single span may exceed that.
func (s *survey) passes() (ranges []spanRange) {
	bytes := 0
	for _, span := range slices.Sorted(maps.Keys(s.bytesBySpan)) {
		if len(ranges) == 0 || bytes+s.bytesBySpan[span] > maxBufferedBytes {
			ranges = append(ranges, spanRange{first: span})
			bytes = 0
		}
		ranges[len(ranges)-1].last = span
		bytes += s.bytesBySpan[span]
	}
	return ranges
}
