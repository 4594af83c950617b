package kafka

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/governor"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/protocol/kafka/conn"
	"github.com/tarnlog/tarn/quota"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	// Versions 0 to 2 are refused, but librdkafka compresses only if they are listed.
	register(finishProduce, versions{0, 13}, perResource)
}

const (
	// minProduceTimeout keeps a timeout of 0, which Kafka ignores unless it waits for followers, from
	// failing a batch that waits for an fsync.
	minProduceTimeout = time.Second
	// maxNamedRecords is how many refused records a reply names before it names one for each batch.
	maxNamedRecords = 1000
)

var errOverQuota = refusal.New(kerr.NotEnoughReplicas, "produce quota: the client is still paying for what it sent before")

// producing is a Produce request whose batches are with the partition actors. The connection's reader
// starts it, and its reply is then dispatched like any other.
type producing struct {
	call
	request *kmsg.ProduceRequest
	batches []producedBatch // In the request's order.
	watched watchedRequest
	pending atomic.Int32
	lent    atomic.Int32 // Like pending, for the batches whose bytes are still in use.
	done    chan struct{}
	// registryInDoubt saves each partition from waiting again for a quorum that has not answered.
	registryInDoubt bool
}

func (p *producing) Ready() bool { return p.pending.Load() == 0 }

func (p *producing) Finish() kmsg.Response { return dispatch(&p.call, p.request) }

// settle counts off a batch that has been answered, or the end of startProduce.
func (p *producing) settle() {
	if p.pending.Add(-1) == 0 {
		close(p.done)
	}
}

// BatchReturned counts off a batch's bytes, or the end of startProduce. Those of a diskless batch come back as soon as they
// have been copied into an object, long before its answer.
func (p *producing) BatchReturned() {
	if p.lent.Add(-1) == 0 {
		p.wire.ReleaseFrame()
	}
}

type producedBatch struct {
	msg.Append
	topic    *supervisor.Topic
	stamp    producer.Stamp
	bytes    int
	appended msg.Appended
	err      error
}

// explainGap gives a batch that is out of order only because the one before it was refused the code
// of that refusal. The producer then retries both, where librdkafka would abort its transaction.
func (b *producedBatch) explainGap(err error) error {
	if !errors.Is(err, kerr.OutOfOrderSequenceNumber) {
		return err
	}
	return cmp.Or(b.Stream.CheckFirst(b.stamp), err)
}

// startProduce validates the batches and sends each to its partition, without waiting for them.
func startProduce(from *peer, wire *conn.Call) *producing {
	request, count := wire.Request.(*kmsg.ProduceRequest), 0
	for _, topic := range request.Topics {
		count += len(topic.Partitions)
	}
	p := &producing{call: newCall(from, wire), request: request, done: make(chan struct{})}
	p.produce, p.batches = p, make([]producedBatch, count)
	p.pending.Store(int32(count) + 1)
	p.lent.Store(int32(count) + 1)
	defer p.settle()
	defer p.BatchReturned()

	var transactional transactionalWrites
	view, next, forbidden := p.currentView(), p.batches, authorizeTransaction(&p.call, request)
	deadline := p.wire.Received.Add(max(time.Duration(request.TimeoutMillis)*time.Millisecond, minProduceTimeout))
	for _, topic := range request.Topics {
		target := p.topicIn(view, topic)
		denied := forbidden
		if denied == nil && target != nil {
			denied = p.Authorize(acl.Write, acl.Topic(target.Name))
		} else if denied == nil && request.Version < 13 { // Or the answer would tell whether it exists.
			denied = p.Authorize(acl.Write, acl.Topic(topic.Topic))
		}
		for _, partition := range topic.Partitions {
			b := &next[0]
			next = next[1:]
			b.topic, b.stamp, b.bytes = target, producer.Stamp{ID: -1}, len(partition.Records)
			if len(partition.Records) >= batch.HeaderBytes {
				b.stamp = producer.StampOf(partition.Records)
			}
			b.AllReplicas, b.Deadline, b.LeaderEpoch = request.Acks == -1, deadline, msg.AnyEpoch
			b.Stream = msg.Stream{Origin: &wire.Conn.Origin, Topic: topic.Topic, TopicID: topic.TopicID, Partition: partition.Partition}
			b.Lender = p
			b.To = func(appended msg.Appended, err error) {
				b.LetGoOfBatch()
				err = b.explainGap(err)
				b.Stream.Answered(b.stamp, err)
				b.appended, b.err = appended, err
				p.settle()
			}
			p.watched.add(target, partition.Partition, partition.Records)
			if denied != nil {
				b.Fail(denied)
			} else if actor, err := p.admit(b, partition.Records); err != nil {
				b.Fail(err)
			} else if b.stamp.Transactional {
				transactional.add(request, b, actor)
			} else {
				p.appendWithinQuota(actor, b)
			}
		}
	}
	transactional.send(p)
	p.watchSent(view)
	return p
}

func (p *producing) topicIn(view *supervisor.View, topic kmsg.ProduceRequestTopic) *supervisor.Topic {
	if p.request.Version >= 13 {
		return view.TopicByID(topic.TopicID)
	}
	return view.TopicByName(topic.Topic)
}

// currentView catches up with the quorum if the request is for a partition that another broker is about to hand over.
// That one has most likely just done so and sent the client here. Refused again, the client would wait seconds for metadata.
func (p *producing) currentView() *supervisor.View {
	view := p.system.View()
	if !view.HasChangingTopics() {
		return view
	}
	for _, asked := range p.request.Topics {
		topic := p.topicIn(view, asked)
		for _, partition := range asked.Partitions {
			if topic == nil || !topic.Diskless || !topic.Has(partition.Partition) {
				continue
			}
			if topic.Partitions[partition.Partition].ServedBy(p.system.ID) != p.system.ID {
				return p.system.Refresh(p.ctx)
			}
		}
	}
	return view
}

// admit checks one partition's records, and makes them b's batch.
func (p *producing) admit(b *producedBatch, records []byte) (*supervisor.Partition, error) {
	request := p.request
	switch {
	case request.Version < 3:
		return nil, refusal.New(kerr.UnsupportedVersion, "Produce before version 3 carries a record format that is not supported")
	case b.topic == nil && request.Version >= 13:
		return nil, errUnknownTopicID
	}
	actor, err := b.topic.Partition(b.Stream.Partition)
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return nil, err
	case request.Acks < -1 || request.Acks > 1:
		return nil, refusal.New(kerr.InvalidRequiredAcks, "acks must be 0, 1 or -1, not %d", request.Acks)
	case metadata.IsInternal(b.topic.Name):
		return nil, refusal.New(kerr.InvalidTopicException, "clients cannot write to the internal topic %s", b.topic.Name)
	case b.topic.Origin.IsMirrored():
		return nil, p.refuseMirrored(b.topic)
	case err != nil:
		return nil, err
	case p.wire.Unread != nil:
		return nil, p.wire.Unread
	case request.Version < 7 && len(records) >= batch.HeaderBytes && batch.Batch(records).Codec() == batch.Zstd:
		return nil, refusal.New(kerr.UnsupportedCompressionType, "zstd needs Produce version 7 or later")
	}
	if b.topic.Settings.Validation.IsOn() {
		b.Batch, err = p.admitValidated(b.topic, records)
	} else {
		b.Batch, err = p.peer.server.workspace.Admit(records, b.topic.Rules, p.wire.Received.UnixMilli())
	}
	if refused, ok := errors.AsType[*batch.RecordsError](err); ok {
		p.wire.Faults += len(refused.Faults)
		if p.wire.Faults > maxNamedRecords && len(refused.Faults) > 1 {
			refused.Faults = slices.Clone(refused.Faults[:1])
		}
	}
	return actor, err
}

// refuseMirrored invites a retry if the topic is being promoted, as that may be done without this broker knowing yet.
func (p *producing) refuseMirrored(topic *supervisor.Topic) error {
	m := p.system.View().Mirrors[topic.Origin.Mirror]
	if m != nil && (m.IsDraining() || m.Phase == metadata.MirrorPromoted) {
		return refusal.New(kerr.NotEnoughReplicas, "topic %q is being promoted, and is about to take writes", topic.Name)
	}
	if !p.system.Membership.Leased() { // The others may have fenced it, and gone through a whole promotion since.
		return refusal.New(kerr.NotLeaderForPartition, "this broker is cut off from its cluster, and cannot tell whether topic %q is still mirrored", topic.Name)
	}
	return topic.RefuseWrites()
}

// appendWithinQuota sends a batch to its partition, unless a quota refuses it.
func (p *producing) appendWithinQuota(actor *supervisor.Partition, b *producedBatch) {
	if p.wire.OverQuota() {
		b.Fail(errOverQuota)
		return
	}
	b.WithinLimit = p.peer.writer.Binds(p.client.Principal)
	if !b.WithinLimit {
		actor.Produce(&b.Append)
		return
	}
	began, index := p.wire.BeginWork(), b.Stream.Partition
	permit, err := p.peer.writer.Admit(p.wire.Conn.Reading, governor.Write{
		Client: quota.Client{Principal: p.client.Principal, ID: p.clientID},
		ID:     b.topic.PartitionID(index), Partition: b.topic.Partitions[index],
		Bytes: int64(len(b.Batch)), Received: p.wire.Received, Unanswered: p.request.Acks == 0,
	})
	p.wire.Excuse(began)
	if err != nil {
		b.Fail(err)
		return
	}
	p.wire.Pause(permit.Pause)
	if answer := b.To; permit.NeedsSettling() {
		b.To = func(appended msg.Appended, err error) {
			if err == nil && permit.Tight && !b.AllReplicas {
				actor.AfterCommit(b.Deadline, permit.Settle)
			} else {
				permit.Settle()
			}
			answer(appended, err)
		}
	}
	actor.Produce(&b.Append)
}

// finishProduce waits for the batches. It returns nil for acks=0, where closing the connection is
// the only way to report an error.
func finishProduce(c *call, request *kmsg.ProduceRequest) kmsg.Response {
	<-c.produce.done
	response, next := kmsg.NewPtrProduceResponse(), c.produce.batches
	response.Topics = make([]kmsg.ProduceResponseTopic, len(request.Topics))
	var stored int
	var failure error
	for i, topic := range request.Topics {
		partitions := make([]kmsg.ProduceResponseTopicPartition, len(topic.Partitions))
		response.Topics[i] = kmsg.ProduceResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: partitions}
		for j := range partitions {
			// At a change of mode, the old head may refuse a batch after the new one has refused the next.
			next[j].err = next[j].explainGap(next[j].err)
			describeProduced(c, response, &partitions[j], &next[j])
			if next[j].err == nil {
				stored += next[j].bytes
			} else {
				failure = next[j].err
				c.peer.server.Stats.CountError(kmsg.Produce, partitions[j].ErrorCode)
			}
		}
		next = next[len(partitions):]
	}
	c.peer.server.Stats.Produced.Add(float64(stored))
	c.produce.watchAnswered(failure == nil)
	if request.Acks != 0 {
		return response
	}
	if failure != nil {
		c.peer.server.Complaint.Warn().Err(failure).Str("client_id", c.clientID).Msg("closing a connection whose acks=0 write failed")
		c.wire.Conn.StopReading()
	}
	return nil
}

func describeProduced(c *call, response *kmsg.ProduceResponse, p *kmsg.ProduceResponseTopicPartition, b *producedBatch) {
	p.Default()
	p.Partition = b.Stream.Partition
	if b.err == nil {
		p.BaseOffset, p.LogStartOffset = int64(b.appended.Base), int64(b.appended.Start)
		if b.topic.Rules.LogAppendTime {
			p.LogAppendTime = b.appended.Timestamp
		}
		return
	}
	p.BaseOffset, p.ErrorCode, p.ErrorMessage = -1, refusal.Code(b.err), refusal.Message(b.err)
	if refused, ok := errors.AsType[*batch.RecordsError](b.err); ok {
		for _, fault := range refused.Faults {
			p.ErrorRecords = append(p.ErrorRecords, kmsg.ProduceResponseTopicPartitionErrorRecord{
				RelativeOffset: fault.Index, ErrorMessage: refusal.Message(fault.Cause),
			})
		}
	}
	if p.ErrorCode == kerr.KafkaStorageError.Code && c.produce.request.Version < 4 { // Too old to know the code.
		p.ErrorCode = kerr.NotLeaderForPartition.Code
	}
	if b.topic == nil {
		return
	}
	if leader, epoch, known := c.NewLeader(b.topic.PartitionID(p.Partition), b.err); known {
		p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch = leader.NodeID, epoch
		sameNode := func(named kmsg.ProduceResponseBroker) bool { return named.NodeID == leader.NodeID }
		if !slices.ContainsFunc(response.Brokers, sameNode) {
			response.Brokers = append(response.Brokers, kmsg.ProduceResponseBroker(leader))
		}
	}
}
