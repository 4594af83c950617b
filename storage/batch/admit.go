package batch

import (
	"cmp"
	"errors"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/refusal"
)

// Rules are a topic's demands on what producers send. Zero is a limit like any other: use
// math.MaxInt64 for no limit on time, and KeepCodec for no change of compression.
type Rules struct {
	MaxBytes      int  // Of the batch as sent, and as stored.
	RequireKeys   bool // The topic is compacted.
	LogAppendTime bool // Records get the broker's time, and theirs is not checked.
	MaxBeforeMs   int64
	MaxAfterMs    int64
	Codec         Codec

	// Levels, as in Kafka's settings, for when the codec changes. Zero picks the usual one.
	GzipLevel, LZ4Level, ZstdLevel int

	// CheckRecord, if set, returns why a record is refused. It must not wait, or keep the record.
	CheckRecord func(Record) error
}

// maxRecordFaults bounds the records that a refusal names.
const maxRecordFaults = 100

// RecordsError is the refusal of a batch for some of its records.
type RecordsError struct {
	error
	Faults []RecordFault
}

func (e *RecordsError) Unwrap() error { return e.error }

// RecordFault is why the record at an index of its batch was refused.
type RecordFault struct {
	Index int32
	Cause error
}

// Admit validates one partition's bytes from a Produce request and returns the batch to store, or
// a refusal. It corrects timestamps in place, and the result is a new buffer only if the rules ask
// for another codec. It works within the workspace's memory, and may wait for some.
//
// It is stricter than Kafka in refusing bytes after the batch, which Kafka drops without a word, and
// offset deltas that do not count up from 0.
func (w *Workspace) Admit(records []byte, rules Rules, nowMs int64) (Batch, error) {
	b, err := soleBatch(records)
	if err != nil {
		return nil, err
	}
	if err := rules.checkHeader(b); err != nil {
		return nil, err
	}
	expansion, err := w.expand(b.Codec(), b[HeaderBytes:])
	if err != nil {
		return nil, refuseCoding(err)
	}
	defer expansion.release()
	plain := expansion.plain
	maxTimestamp, err := rules.checkRecords(b, plain, nowMs)
	if err != nil {
		return nil, err
	}

	if rules.CheckRecord != nil {
		if err := rules.checkEach(b, plain); err != nil {
			return nil, err
		}
	}

	flags := b.flags() &^ (logAppendTimeBit | deleteHorizonBit) // The broker decides these, not the producer.
	if rules.LogAppendTime {
		flags, maxTimestamp = flags|logAppendTimeBit, nowMs
	}
	if flags != b.flags() || maxTimestamp != b.MaxTimestamp() {
		b.setFlags(flags)
		b.putInt64(maxTimestampAt, maxTimestamp)
		b.seal()
	}
	if rules.Codec == KeepCodec || rules.Codec == b.Codec() {
		return b, nil
	}
	if b, err = assemble(b, plain, rules.Codec, rules.level()); err != nil {
		return nil, refuseCoding(err)
	}
	if len(b) > rules.MaxBytes {
		return nil, refusal.New(kerr.MessageTooLarge,
			"the batch takes %d bytes with the topic's compression.type (%v), and max.message.bytes is %d",
			len(b), rules.Codec, rules.MaxBytes)
	}
	return b, nil
}

func soleBatch(records []byte) (Batch, error) {
	b, rest, err := Next(records)
	switch {
	case errors.Is(err, ErrPartial):
		return nil, invalid("the partition's %d bytes hold no whole record batch", len(records))
	case err != nil && records[magicAt] < magic:
		return nil, invalid("%v", err)
	case err != nil:
		return nil, refusal.New(kerr.CorruptMessage, "%v", err)
	case len(rest) > 0:
		return nil, invalid("a partition takes one record batch per request, but %d bytes follow it", len(rest))
	}
	return b, nil
}

func (r *Rules) checkHeader(b Batch) error {
	if b.BaseOffset() != 0 {
		return invalid("the batch starts at offset %d, not 0", b.BaseOffset())
	}
	if len(b) > r.MaxBytes {
		return refusal.New(kerr.MessageTooLarge, "the batch takes %d bytes, and max.message.bytes is %d", len(b), r.MaxBytes)
	}
	if err := b.Verify(); err != nil {
		return refusal.New(kerr.CorruptMessage, "%v", err)
	}
	switch {
	case b.Count() <= 0:
		return invalid("the batch claims %d records", b.Count())
	case Offset(b.Count()) != b.EndOffset():
		return invalid("the batch claims %d records but %d offsets", b.Count(), b.EndOffset())
	case b.Control():
		return invalid("only a broker may write a control batch")
	case b.Transactional() && (b.ProducerID() < 0 || b.ProducerEpoch() < 0):
		return invalid("the batch is transactional, but has no producer")
	case b.ProducerID() >= 0 && b.BaseSequence() < 0:
		return invalid("producer %d sent the negative sequence %d", b.ProducerID(), b.BaseSequence())
	}
	return nil
}

// checkRecords returns the latest timestamp. As in Kafka, a bad time outranks a missing key in
// another record.
func (r *Rules) checkRecords(b Batch, plain []byte, nowMs int64) (maxTimestamp int64, err error) {
	earliest, latest := r.timeWindow(nowMs)
	maxTimestamp = NoTimestamp
	var untimely, keyless error
	var faults []RecordFault
	var record Record
	reader := newRecordReader(b, plain, nil)
	for i := Offset(0); reader.next(&record); i++ {
		switch t := record.Timestamp; {
		case record.Offset != i:
			return 0, invalid("record %d of the batch has offset delta %d", i, record.Offset)
		case r.RequireKeys && record.Key == nil:
			if keyless == nil || len(faults) < maxRecordFaults {
				fault := invalid("record %d of the batch has no key, which a compacted topic requires", i)
				keyless, faults = cmp.Or(keyless, fault), append(faults, RecordFault{int32(i), fault})
			}
		case (t < earliest || t > latest) && t != NoTimestamp && (untimely == nil || len(faults) < maxRecordFaults):
			fault := refusal.New(kerr.InvalidTimestamp,
				"record %d of the batch has timestamp %d, outside the topic's range of %d to %d", i, t, earliest, latest)
			untimely, faults = cmp.Or(untimely, fault), append(faults, RecordFault{int32(i), fault})
		}
		maxTimestamp = max(maxTimestamp, record.Timestamp)
	}
	switch {
	case reader.err != nil:
		return 0, invalid("%v", reader.err)
	case len(faults) > 0:
		return 0, &RecordsError{cmp.Or(untimely, keyless), faults}
	}
	return maxTimestamp, nil
}

// checkEach puts the records of a sound batch to CheckRecord.
func (r *Rules) checkEach(b Batch, plain []byte) error {
	var faults []RecordFault
	var record Record
	reader := newRecordReader(b, plain, new([]Header))
	for i := int32(0); len(faults) < maxRecordFaults && reader.next(&record); i++ {
		if cause := r.CheckRecord(record); cause != nil {
			faults = append(faults, RecordFault{i, invalid("record %d of the batch is refused: %v", i, cause)})
		}
	}
	if len(faults) > 0 {
		return &RecordsError{faults[0].Cause, faults}
	}
	return nil
}

// timeWindow returns the range of acceptable timestamps, both ends included.
func (r *Rules) timeWindow(nowMs int64) (earliest, latest int64) {
	if r.LogAppendTime {
		return math.MinInt64, math.MaxInt64
	}
	return nowMs - r.MaxBeforeMs, nowMs + min(r.MaxAfterMs, math.MaxInt64-nowMs)
}

func (r *Rules) level() int {
	switch r.Codec {
	case Gzip:
		return r.GzipLevel
	case LZ4:
		return r.LZ4Level
	}
	return r.ZstdLevel
}

func refuseCoding(err error) error {
	if errors.Is(err, errTooExpanded) {
		return refusal.New(kerr.MessageTooLarge, "%v", err)
	}
	return refusal.New(kerr.UnknownServerError, "%v", err) // As Kafka answers.
}

func invalid(format string, args ...any) error {
	return refusal.New(kerr.InvalidRecord, format, args...)
}
