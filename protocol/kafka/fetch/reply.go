package fetch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/protocol/kafka/conn"
	"github.com/tarnlog/tarn/storage/refusal"
)

const (
	// Below sendfileBytes, reading a file costs less than the extra system calls of sending it.
	sendfileBytes = 16 << 10
	loadTimeout   = 9 * time.Second
	parallelLoads = 8
	failureRest   = 100 * time.Millisecond
	// A reply that gets none of the memory for records makes do with rationBytes, which each connection may hold.
	rationBytes = 512 << 10
)

// Reply is a Fetch response whose records stay where they lie until they are sent.
type Reply struct {
	*kmsg.FetchResponse
	conn.Payload
}

func sentFromMemory(records msg.Records) bool {
	return records.Remote() || records.Size() < sendfileBytes
}

// toLoad returns the entries whose records are not sent from files, and the size of those records.
func (f *fetching) toLoad() (loading []*entry, bytes int64) {
	for _, e := range f.session.entries {
		if records := e.answer.Records; records != nil && sentFromMemory(records) {
			loading, bytes = append(loading, e), bytes+int64(records.Size())
		}
	}
	return loading, bytes
}

// readLess drops what has been read, and reads again up to rationBytes.
func (f *fetching) readLess() {
	for _, e := range f.session.entries {
		if e.answer.Records != nil {
			f.bytes -= e.forget()
			e.watch.Light()
		}
	}
	f.maxBytes = min(f.maxBytes, rationBytes)
	f.readLit()
}

// load brings into memory the records that are not sent from files, and checks those that are.
func (f *fetching) load(reply *Reply) {
	loading, bytes := f.toLoad()
	if !f.isFollower() && !reply.Reserve(f.Conn, bytes) { // Followers go free.
		f.readLess()
		loading, _ = f.toLoad()
	}
	f.checkFiles()
	if len(loading) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(f.Conn.Ctx, loadTimeout)
	defer cancel()
	for _, e := range loading {
		e.answer.Records.Expect()
	}
	var remote errgroup.Group
	remote.SetLimit(parallelLoads)
	for _, e := range loading {
		if len(loading) > 1 && e.answer.Records.Remote() {
			remote.Go(func() error { f.loadEntry(ctx, e); return nil })
		} else {
			f.loadEntry(ctx, e)
		}
	}
	_ = remote.Wait() // Each entry keeps its own error.
	f.restAfterFailure(loading)
}

func (f *fetching) checkFiles() {
	for _, e := range f.session.entries {
		if records := e.answer.Records; records != nil && !sentFromMemory(records) {
			if err := records.Check(); err != nil {
				f.failEntry(e, err)
			}
		}
	}
}

// restAfterFailure delays a reply that has lost all its records to failed loads. These fail at once
// while the store is down, and the client would ask again at once. New records end the rest.
func (f *fetching) restAfterFailure(loaded []*entry) {
	failed := slices.ContainsFunc(loaded, func(e *entry) bool { return e.err != nil })
	if !failed || slices.ContainsFunc(f.session.entries, func(e *entry) bool { return e.answer.Records != nil }) {
		return
	}
	left := time.Duration(f.request.MaxWaitMillis)*time.Millisecond - time.Since(f.Received)
	select {
	case <-time.After(min(left, failureRest)):
	case <-f.session.wake:
	}
}

func (f *fetching) loadEntry(ctx context.Context, e *entry) {
	err := e.answer.Records.Load(ctx)
	if err == nil {
		if e.answer.Records.Size() == 0 { // Its first batch turned out to be over the limit.
			e.answer.Records.Release()
			e.answer.Records, e.answer.Withheld = nil, true
		}
		return
	}
	f.failEntry(e, err)
}

func (f *fetching) failEntry(e *entry, err error) {
	if f.Conn.Ctx.Err() == nil {
		f.server.Complaint.Error().Err(err).Str("topic", e.topicName).Int32("partition", e.key.partition).Msg("cannot read records")
	}
	e.forget()
	e.read, e.err = true, refusal.New(kerr.KafkaStorageError, "%v", err)
}

// describe moves the entries' answers into the reply. An incremental reply holds only what changed.
func (f *fetching) describe(reply *Reply) {
	reply.SessionID = f.session.id
	for _, e := range f.session.entries {
		if !e.read {
			continue
		}
		unreadable := errors.Is(e.err, kerr.KafkaStorageError)
		p, records := f.describeEntry(reply, e), e.answer.Records
		news := records != nil || e.err != nil || e.answer.Diverged != nil || e.answer.Redirect != nil
		if e.watch != nil && (news || e.answer.Withheld || e.answer.Urgent) {
			e.watch.Light() // The same question would get an answer again.
		}
		moved := e.answer.HighWatermark != e.sentWatermark || e.answer.Stable != e.sentStable || e.answer.Start != e.sentStart
		e.sentWatermark, e.sentStable, e.sentStart = e.answer.HighWatermark, e.answer.Stable, e.answer.Start
		if e.err != nil {
			e.sentWatermark = -1
		}
		urgent := e.answer.Urgent
		e.answer, e.err, e.read, e.served = msg.Batches{}, nil, false, records != nil
		if !news && !moved && !urgent {
			continue
		}

		last := len(reply.Topics) - 1
		if last < 0 || reply.Topics[last].Topic != e.key.topic || reply.Topics[last].TopicID != e.key.id {
			reply.Topics = append(reply.Topics, kmsg.FetchResponseTopic{Topic: e.key.topic, TopicID: e.key.id})
		}
		topic := &reply.Topics[len(reply.Topics)-1]
		if records != nil || unreadable {
			f.progress.note(e.partitionID(), e.offset)
		}
		if records != nil {
			part := conn.Part{Topic: len(reply.Topics) - 1, Partition: len(topic.Partitions), Records: records}
			part.InMemory = sentFromMemory(records)
			reply.Parts = append(reply.Parts, part)
			reply.RecordBytes += records.Size()
		}
		topic.Partitions = append(topic.Partitions, p)
	}
	f.session.rotate()
}

func (f *fetching) describeEntry(reply *Reply, e *entry) kmsg.FetchResponseTopicPartition {
	p := kmsg.NewFetchResponseTopicPartition()
	p.Partition, p.RecordBatches = e.key.partition, []byte{} // librdkafka cannot parse null records.
	if e.err != nil {
		p.ErrorCode, p.HighWatermark = errorCode(e.err, f.request.Version), -1
		f.server.Stats.CountError(kmsg.Fetch, p.ErrorCode)
		if errors.Is(e.err, kerr.UnknownTopicOrPartition) || errors.Is(e.err, kerr.UnknownTopicID) ||
			errors.Is(e.err, kerr.TopicAuthorizationFailed) {
			p.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
		}
		if f.isFollower() && (errors.Is(e.err, kerr.OffsetOutOfRange) || errors.Is(e.err, kerr.OffsetMovedToTieredStorage)) {
			p.LogStartOffset = int64(e.answer.Start)
		} else if errors.Is(e.err, kerr.OffsetOutOfRange) && 0 <= e.offset && e.offset < e.answer.Start {
			f.noteOvertaken(e)
		}
		if leader, epoch, known := f.NewLeader(e.partitionID(), e.err); known && f.request.Version >= 16 {
			p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch = leader.NodeID, epoch
			sameNode := func(named kmsg.FetchResponseBroker) bool { return named.NodeID == leader.NodeID }
			if !slices.ContainsFunc(reply.Brokers, sameNode) {
				reply.Brokers = append(reply.Brokers, leader)
			}
		}
		return p
	}
	p.HighWatermark, p.LastStableOffset = int64(e.answer.HighWatermark), int64(e.answer.Stable)
	p.LogStartOffset = int64(e.answer.Start)
	if f.reader.Committed {
		p.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
	}
	if records := e.answer.Records; records != nil {
		for _, t := range records.Aborted() {
			p.AbortedTransactions = append(p.AbortedTransactions,
				kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: t.ProducerID, FirstOffset: int64(t.First)})
		}
	}
	if at := e.answer.Diverged; at != nil {
		p.DivergingEpoch.Epoch, p.DivergingEpoch.EndOffset = int32(at.Epoch), int64(at.End)
	}
	if to := e.answer.Redirect; to != nil {
		p.PreferredReadReplica = int32(*to)
	}
	return p
}

// noteOvertaken tells of a loss that the tracker can miss: a running consumer skips ahead, and commits,
// between two of its rounds.
func (f *fetching) noteOvertaken(e *entry) {
	notes := f.server.System.View().NotesOf(e.partitionID())
	lost := int64(e.answer.Start-e.offset) - notes.BlankOffsets(e.offset, e.answer.Start)
	if lost == 0 { // It missed only markers, aborted records or gaps.
		return
	}
	f.server.Stats.Overtaken.Inc()
	f.overtaken.Warn().Str("client_id", fmt.Sprintf("%.200s", f.ClientID)).Stringer("client", f.Conn.RemoteAddr()).
		Str("topic", e.topicName).Int32("partition", e.key.partition).Int64("offset", int64(e.offset)).Int64("lost", lost).
		Msg("a consumer asked for records that have been deleted")
}

func errorCode(err error, version int16) int16 {
	if errors.Is(err, kerr.KafkaStorageError) && version <= 5 { // Too old to know the code.
		return kerr.NotLeaderForPartition.Code
	}
	return refusal.Code(err)
}
