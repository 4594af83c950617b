package mirror

import (
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

// Diverged says that the copy cannot go on as the source does, as when that has lost records which were copied. The
// partition then stops.
type Diverged string

func (d Diverged) Error() string { return string(d) }

// Shipment is what one answer of the source means for the copy. Its parts are to be done in the order of the fields.
type Shipment struct {
	// Overlap, unless nil, must be the same as the copy's last batch.
	Overlap batch.Batch
	// MayLackMarkers says that the source may have removed the marker of a transaction that is open in the copy.
	// It has, unless it still has that transaction's records: see KeepsTransaction.
	MayLackMarkers bool
	// Deleted has the offsets that the source deleted before they were copied. It may be empty.
	Deleted           metadata.Span
	MayLackTombstones bool
	// Batches, if any, follow the offset From.
	From    batch.Offset
	Batches []byte
	// Result is the copy's offsets afterwards. Trims says that its start has to move for that.
	Result metadata.Span
	Trims  bool

	// isFiller says that Batches is only a marker of the mirror's own.
	isFiller  bool
	fetchedAt time.Time
	sourceEnd batch.Offset
	newestMs  int64
}

// Take turns the answer to a fetch of Next into a shipment, or into nil if there is nothing to do.
func (c *Cursor) Take(now time.Time, source metadata.Span, records []byte, topic *settings.Topic) (*Shipment, error) {
	asked, behindFor := c.Next(), now.Sub(c.currentAt)
	c.Observe(now, source)
	s := &Shipment{From: c.Copy.End, Result: c.Copy, fetchedAt: now, sourceEnd: source.End}
	if !c.joined && source.End < c.Copy.End {
		return nil, c.errShort() // A new leader may not know yet how much is committed.
	}
	if c.shortened && asked >= c.Copy.End {
		return nil, Diverged(fmt.Sprintf("the source lost records before offset %d, and has since given their offsets to others", c.Copy.End))
	}
	sparse, err := s.add(records)
	switch {
	case err != nil:
		return nil, err
	case s.Overlap == nil && len(s.Batches) == 0 && asked < source.End:
		if c.joined {
			c.Succeed()
		}
		return nil, nil // The answer had no room for this partition.
	case asked < c.Copy.End && s.Overlap == nil && (!topic.Compact || c.shortened || endsGap(s.Batches)):
		return nil, Diverged(fmt.Sprintf("the source has lost the record at offset %d, which was copied", asked))
	}
	if asked > c.Copy.End {
		s.skipTo(asked, now)
	}
	tombstoneLife := time.Duration(min(topic.DeleteRetentionMs, time.Duration(1<<62).Milliseconds())) * time.Millisecond
	if topic.Compact && sparse && c.Copy.Start < c.Copy.End {
		s.MayLackTombstones = behindFor > max(tombstoneLife, leastTombstoneLife)
		s.MayLackMarkers = min(behindFor, now.Sub(c.shippedAt)) > tombstoneLife
	}
	s.Result.Start = max(c.Copy.Start, min(source.Start, s.Result.End))
	s.Trims = s.Result.Start > c.Copy.Start
	if s.Overlap == nil && len(s.Batches) == 0 && !s.Trims {
		c.Shipped(s)
		return nil, nil
	}
	return s, nil
}

// add takes the whole batches among some records. It reports whether any of their offsets has no record.
func (s *Shipment) add(records []byte) (sparse bool, _ error) {
	rest := records
	for {
		b, after, err := batch.Next(rest)
		switch {
		case errors.Is(err, batch.ErrPartial):
			s.Batches = records[:len(records)-len(rest)]
			return sparse, nil
		case err != nil && isLegacy(rest):
			return false, Diverged(fmt.Sprintf("the records from offset %d have the message format of before Kafka 0.11, which Tarn does not "+
				"store: stop the mirror, delete the topic here, and start it with --exclude", s.Result.End))
		case err != nil:
			return false, fmt.Errorf("the source's records after offset %d cannot be copied: %w", s.Result.End, err)
		case b.EndOffset() <= b.BaseOffset():
			return false, fmt.Errorf("the source sent a batch at offset %d that covers no offset", b.BaseOffset())
		case b.EndOffset() <= s.From && len(rest) == len(records):
			records = after
			if b.EndOffset() == s.From {
				s.Overlap = b
			}
		case b.BaseOffset() < s.Result.End:
			return false, Diverged(fmt.Sprintf("the source has a batch of the offsets %d to %d, but the copy has another that ends at %d",
				b.BaseOffset(), b.LastOffset(), s.Result.End-1))
		default:
			sparse = sparse || b.BaseOffset() > s.Result.End || b.HasGaps()
			s.Result.End = b.EndOffset()
		}
		s.newestMs, rest = max(s.newestMs, b.MaxTimestamp()), after
	}
}

// isLegacy reports whether records, which batch.Next has refused, have a message format from before batches.
func isLegacy(records []byte) bool {
	const magicAt, batchMagic = 16, 2 // The place is the same in every format.
	return records[magicAt] < batchMagic
}

// endsGap reports whether some batches begin with the marker that Tarn puts after records which a recovery has lost.
func endsGap(batches []byte) bool {
	return len(batches) > 0 && batch.Batch(batches).ProducerID() == batch.NoProducer
}

// skipTo passes over offsets that the source has deleted. If it has no record after them either, a marker takes the
// last of them, so that the copy comes to end where the source does.
func (s *Shipment) skipTo(start batch.Offset, now time.Time) {
	if len(s.Batches) > 0 { // The first may begin before the start, and arrives whole.
		s.Deleted = metadata.Span{Start: s.From, End: min(start, batch.Batch(s.Batches).BaseOffset())}
		return
	}
	filler := batch.Marker{ProducerID: batch.NoProducer}.Batch(now.UnixMilli())
	filler.Rebase(start-1, 0)
	s.Deleted, s.Batches, s.isFiller, s.Result.End = metadata.Span{Start: s.From, End: start}, filler, true, start
}

// Abort ends the transactions that are open in the copy, with markers at the last of the deleted offsets. Their own
// markers may have been among those, and their records are deleted with them.
func (s *Shipment) Abort(open []int64) error {
	first := s.Deleted.End - batch.Offset(len(open))
	if first < s.From {
		return Diverged(fmt.Sprintf("the source deleted the offsets %d to %d before they were copied, while %d transactions were open",
			s.Deleted.Start, s.Deleted.End-1, len(open)))
	}
	var markers []byte
	for i, id := range open {
		marker := batch.Marker{ProducerID: id}.Batch(s.fetchedAt.UnixMilli())
		marker.Rebase(first+batch.Offset(i), 0)
		markers = append(markers, marker...)
	}
	switch {
	case len(markers) == 0:
	case s.isFiller:
		s.Batches = markers
	default:
		s.Batches = append(markers, s.Batches...)
	}
	return nil
}

// KeepsTransaction takes the source's batches from the first offset of a transaction that is open in the copy. Log
// compaction removes a marker only after all its transaction's records, so it returns Diverged unless the first is there.
func KeepsTransaction(records []byte, producerID int64, first batch.Offset) error {
	b, _, err := batch.Next(records)
	if err != nil {
		return fmt.Errorf("the source's batch at offset %d cannot be read: %w", first, err)
	}
	if b.BaseOffset() != first || b.ProducerID() != producerID || b.Count() == 0 {
		return Diverged(fmt.Sprintf("the source has compacted the transaction at offset %d away, before its end was copied", first))
	}
	return nil
}

// Adopt gives the batches this cluster's leader epoch, which no checksum covers and which its replicas go by.
// With verify it checks their checksums.
func (s *Shipment) Adopt(epoch batch.LeaderEpoch, verify bool) error {
	for b := range batch.All(s.Batches) {
		if verify && !b.ChecksumHolds() {
			return fmt.Errorf("the source's batch at offset %d does not match its checksum", b.BaseOffset())
		}
		b.Rebase(b.BaseOffset(), epoch)
	}
	return nil
}

// Compare returns Diverged unless a batch of the copy and one of the source are the same, but for the records that
// log compaction has taken from either.
func Compare(copied, source batch.Batch) error {
	if err := source.Verify(); err != nil {
		return fmt.Errorf("the source's batch at offset %d: %w", source.BaseOffset(), err)
	}
	if copied.ProducerID() == batch.NoProducer && source.ProducerID() == batch.NoProducer {
		return nil
	}
	ours, err := digests(copied)
	if err != nil {
		return fmt.Errorf("the copy's batch at offset %d: %w", copied.BaseOffset(), err)
	}
	theirs, err := digests(source)
	if err != nil {
		return fmt.Errorf("the source's batch at offset %d: %w", source.BaseOffset(), err)
	}
	same := copied.BaseOffset() == source.BaseOffset() && copied.ProducerID() == source.ProducerID() &&
		copied.ProducerEpoch() == source.ProducerEpoch() && copied.BaseSequence() == source.BaseSequence()
	for offset, digest := range ours {
		if other, both := theirs[offset]; both && other != digest {
			same = false
		}
	}
	if !same {
		return Diverged(fmt.Sprintf("the source has other records at offset %d than were copied: it has lost some, and reused their offsets",
			copied.LastOffset()))
	}
	return nil
}

// digest stands for a record.
type digest struct {
	timestamp  int64
	key, value uint32
}

func digests(b batch.Batch) (map[batch.Offset]digest, error) {
	all := map[batch.Offset]digest{}
	err := b.Each(func(r batch.Record) bool {
		all[r.Offset] = digest{r.Timestamp, crc32.ChecksumIEEE(r.Key), crc32.ChecksumIEEE(r.Value)}
		return true
	})
	return all, err
}
