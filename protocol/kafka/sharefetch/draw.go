package sharefetch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shares"
	"github.com/tarnlog/tarn/cluster/coordinator/delivery"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/protocol/kafka/conn"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

const (
	// consultPatience is how long a coordinator that does not answer can hold up a request's other partitions.
	consultPatience = 2 * time.Second
	quorumPatience  = 2 * time.Second
	loadTimeout     = 9 * time.Second
	// Of a round, which waits for coordinators and their replicas, this much counts as work for a client's quota.
	maxRoundWork = time.Millisecond
	// maxAttempts bounds the reads of one partition in one round. Each is twice as large as the one before, which
	// found only what other brokers had taken, or nothing to deliver.
	maxAttempts = 6
	// A read that gets none of the memory for records makes do with rationBytes, which each connection may hold.
	rationBytes = 512 << 10
)

// draw acquires what it can of one partition.
func (f *fetching) draw(s *source) error {
	if known, _ := s.feed.standing(); known.Room == 0 || !s.arrived.Load() {
		return nil
	}
	select {
	case s.feed.turn <- struct{}{}:
		defer func() { <-s.feed.turn }()
	case <-f.Conn.Reading.Done():
		return nil
	}
	for attempt := range maxAttempts {
		known, _ := s.feed.standing()
		if known.Room == 0 || s.drawnTo > 0 && known.Next < s.drawnTo { // A reply has its batches in order, and each once.
			return nil
		}
		step := f.readAndAcquire
		if known.Start == delivery.Unset || known.LeaderEpoch < s.epoch {
			step = f.locate
		}
		again, err := step(s, known, attempt)
		if err != nil && s.drawnTo > 0 { // The member must get what it holds. Its next fetch meets the error.
			return nil
		}
		if err != nil || !again {
			return err
		}
	}
	s.feed.opened.Signal() // There is more to try, once the other partitions have had their turn.
	return nil
}

// locate tells the coordinator where a group begins, or how much is left of what it read from an earlier leader.
func (f *fetching) locate(s *source, known delivery.Result, _ int) (again bool, _ error) {
	ctx, cancel := context.WithTimeout(f.Conn.Ctx, loadTimeout)
	defer cancel()
	offer := &delivery.Offer{Checked: known.LeaderEpoch, CheckedEnd: -1}
	if known.Start == delivery.Unset {
		start, err := f.beginning(ctx, s, known.Forgotten)
		if err != nil {
			return false, asFetchError(err)
		}
		offer.Begin, offer.Range = true, delivery.Range{First: start, End: start}
	} else if known.LeaderEpoch >= 0 {
		m := &msg.EndOfEpoch{Epoch: known.LeaderEpoch, LeaderEpoch: s.epoch}
		at, err := msg.Ask(ctx, s.actor, m, &m.Reply)
		if err != nil {
			return false, asFetchError(err)
		}
		offer.CheckedEnd = at.End
	}
	_, answered, err := f.offer(s, offer)
	return answered, err
}

// beginning applies the group's share.auto.offset.reset. A group whose start may have been forgotten could have begun
// anywhere, even by a config that is lost too. Only the first offset is sure to skip none of its records.
func (f *fetching) beginning(ctx context.Context, s *source, forgotten bool) (batch.Offset, error) {
	locate := func(timestamp int64) (msg.Located, error) {
		m := &msg.Locate{Timestamp: timestamp, LeaderEpoch: s.epoch}
		return msg.Ask(ctx, s.actor, m, &m.Reply)
	}
	reset := f.configs.Reset
	if reset.Earliest || forgotten {
		start, err := locate(msg.Earliest)
		return start.Offset, err
	}
	// The end comes first, so that a record which is written between the two lookups is not passed over.
	end, err := locate(msg.Latest)
	if err != nil || !reset.ByAge {
		return end.Offset, err
	}
	found, err := locate(max(time.Now().Add(-reset.Age).UnixMilli(), 0))
	if found == msg.Nowhere {
		found = end
	}
	return found.Offset, err
}

// asFetchError keeps a failure's code if it has one, and otherwise gives it one that clients retry.
func asFetchError(err error) error {
	if _, coded := errors.AsType[*kerr.Error](err); coded {
		return err
	}
	return refusal.New(kerr.KafkaStorageError, "%v", err)
}

// readAndAcquire offers the records from the first that is available. It reports whether to try again.
func (f *fetching) readAndAcquire(s *source, known delivery.Result, attempt int) (again bool, _ error) {
	maxBytes := s.feed.bytesFor(min(int64(f.recordsLeft), known.Room)) << attempt
	var memory conn.Payload
	defer memory.Release()
	answer, err := f.read(s, known.Next, min(max(maxBytes, f.minBytes), f.bytesLeft), &memory)
	switch {
	case errors.Is(err, kerr.OffsetOutOfRange) && answer.Start > known.Next: // Retention has overtaken the group.
		_, answered, err := f.offer(s, &delivery.Offer{LogStart: answer.Start})
		return answered, err
	case errors.Is(err, kerr.OffsetOutOfRange): // The group was moved past the end, and waits there.
		return false, nil
	case err != nil || answer.Records == nil:
		return false, err
	}
	sent := false
	defer func() {
		if !sent {
			answer.Records.Release()
		}
	}()
	if size := answer.Records.Size(); size < f.minBytes && !answer.Records.More() {
		f.seenBytes += size
		if s.written != nil {
			s.written.Light()
		}
		return false, nil
	}

	stock, err := f.load(s, answer.Records, known.Next)
	if err != nil || stock.offsets.End == stock.offsets.First {
		return false, err
	}
	spans, answered, err := f.offer(s, &delivery.Offer{
		Range: stock.offsets, Batches: stock.batches, LogStart: answer.Start,
		MaxRecords: f.recordsLeft, Strict: f.asked.ShareAcquireMode == recordLimitMode,
	})
	if len(spans) == 0 {
		return answered, err
	}
	sent = true
	f.reply.Absorb(&memory)
	f.deliver(s, stock.portion(spans), spans)
	s.drawnTo = stock.offsets.End
	return f.wantsWhatFollows(answer, stock, spans), nil
}

// wantsWhatFollows reports whether a read stopped where the bucket's part of a partition ends, and the member would
// have had records from the log as well. Records that have been delivered before get no more company.
func (f *fetching) wantsWhatFollows(answer msg.Batches, read *stock, locked []delivery.Span) bool {
	readable := answer.HighWatermark
	if f.configs.ReadCommitted {
		readable = answer.Stable
	}
	stoppedShort := !answer.Records.More() && read.offsets.End < readable
	repeated := slices.ContainsFunc(locked, func(span delivery.Span) bool { return span.Deliveries > 1 })
	return stoppedShort && !repeated && f.recordsLeft > 0 && f.bytesLeft > 0
}

// read finds the batches from an offset, and reserves the memory to load them.
func (f *fetching) read(s *source, offset batch.Offset, maxBytes int, memory *conn.Payload) (msg.Batches, error) {
	answer, err := f.readUpTo(s, offset, maxBytes)
	if answer.Records == nil || memory.Reserve(f.Conn, int64(answer.Records.Size())) {
		return answer, err
	}
	answer.Records.Release()
	if f.reply.RecordBytes > 0 {
		f.recordsLeft = 0
		return msg.Batches{}, nil
	}
	f.bytesLeft = min(f.bytesLeft, rationBytes)
	return f.readUpTo(s, offset, min(maxBytes, rationBytes))
}

func (f *fetching) readUpTo(s *source, offset batch.Offset, maxBytes int) (answer msg.Batches, err error) {
	m := &msg.Read{
		// A batch may be larger than the guess of what is needed. Only the first may exceed what the request allows.
		Offset: offset, MaxBytes: max(maxBytes, 0), AtLeastOne: f.reply.RecordBytes == 0,
		LeaderEpoch: s.epoch, LastEpoch: msg.AnyEpoch,
		Reader: &msg.Reader{Replica: metadata.NoNode, Committed: f.configs.ReadCommitted, Deadline: time.Now().Add(quorumPatience)},
	}
	done := make(chan struct{}, 1)
	m.To = func(batches msg.Batches, failure error) {
		answer, err = batches, failure
		done <- struct{}{}
	}
	s.actor.Read(m)
	<-done
	return answer, err
}

func (f *fetching) load(s *source, records msg.Records, from batch.Offset) (*stock, error) {
	ctx, cancel := context.WithTimeout(f.Conn.Ctx, loadTimeout)
	defer cancel()
	records.Expect()
	var loaded *stock
	err := records.Load(ctx)
	if err == nil {
		loaded, err = takeStock(records, from)
	}
	if err != nil {
		if f.Conn.Ctx.Err() == nil {
			f.server.Complaint.Error().Err(err).Str("topic", s.topic).Int32("partition", s.id.Index).Msg("cannot read records")
		}
		s.feed.rest() // Loads fail at once while the store is down, and the clients would ask again at once.
		return nil, refusal.New(kerr.KafkaStorageError, "%v", err)
	}
	if len(loaded.batches) > 0 {
		s.feed.recordBytes, s.feed.batchBytes = loaded.meanSizes()
	}
	return loaded, nil
}

// offer returns what the coordinator has locked of an offer, and whether it answered.
func (f *fetching) offer(s *source, offer *delivery.Offer) (locked []delivery.Span, answered bool, _ error) {
	// Even if the client hangs up, the locks must be known before they can be released.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(f.Conn.Ctx), coordinatorPatience)
	defer cancel()
	offer.LeaderEpoch = s.epoch
	outcome := f.shares().Ask(ctx, delivery.Request{Key: s.feed.key, Action: delivery.Acquire, Holder: f.holder(f.session), Offer: offer})[0]
	if errors.Is(outcome.Err, kerr.FencedLeaderEpoch) {
		return nil, false, outcome.Err
	}
	return outcome.Spans, f.heed(s.feed, outcome), nil
}

// heed takes in a coordinator's answer, and reports whether it was one. A failure only makes the member wait: clients
// know no code for it, and the next heartbeat initializes a share-partition that is missing.
func (f *fetching) heed(of *feed, outcome shares.Outcome) bool {
	if outcome.Err == nil {
		of.learn(outcome.Result)
		return true
	}
	of.rest()
	if !errors.Is(outcome.Err, kerr.UnknownTopicOrPartition) && f.Conn.Ctx.Err() == nil {
		f.complain(of.key, outcome.Err)
	}
	return false
}

// deliver puts acquired records into the reply, after any that it has of that partition.
func (f *fetching) deliver(s *source, records *portion, spans []delivery.Span) {
	a := f.answers.of(s.id)
	f.answered, f.minBytes = true, 0
	f.reply.RecordBytes += records.size
	f.bytesLeft -= records.size
	a.records = records.after(a.records)
	for _, span := range spans {
		f.recordsLeft -= int(span.Range.End - span.Range.First)
		a.acquired = delivery.AppendSpan(a.acquired, span)
	}
}
