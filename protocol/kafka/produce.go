package kafka

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/metadata"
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

// produceCall is a Produce request whose batches are with the partition actors.
type produceCall struct {
	batches []producedBatch // In the request's order.
	pending atomic.Int32
	done    chan struct{}
	named   int // Counts the refused records.
}

type producedBatch struct {
	msg.Append
	topic    *actors.Topic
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

func (p *produceCall) ready() bool { return p.pending.Load() == 0 }

// startProduce validates the batches and sends each to its partition, without waiting for them.
func (c *call) startProduce(request *kmsg.ProduceRequest) {
	count := 0
	for _, topic := range request.Topics {
		count += len(topic.Partitions)
	}
	p := &produceCall{batches: make([]producedBatch, count), done: make(chan struct{})}
	c.produce = p
	if c.piece != nil {
		p.named = c.piece.namedBefore
	}
	p.pending.Store(int32(count) + 1)
	settle := func() {
		if p.pending.Add(-1) == 0 {
			c.frame.release()
			close(p.done)
		}
	}
	defer settle()

	var transactional transactionalWrites
	view, next, forbidden := c.system.View(), p.batches, c.authorizeTransaction(request)
	deadline := c.received.Add(max(time.Duration(request.TimeoutMillis)*time.Millisecond, minProduceTimeout))
	for _, topic := range request.Topics {
		target := view.TopicByName(topic.Topic)
		if request.Version >= 13 {
			target = view.TopicByID(topic.TopicID)
		}
		denied := forbidden
		if denied == nil && target != nil {
			denied = c.authorize(acl.Write, acl.Topic(target.Name))
		} else if denied == nil && request.Version < 13 { // Or the answer would tell whether it exists.
			denied = c.authorize(acl.Write, acl.Topic(topic.Topic))
		}
		for _, partition := range topic.Partitions {
			b := &next[0]
			next = next[1:]
			b.topic, b.stamp, b.bytes = target, producer.Stamp{ID: -1}, len(partition.Records)
			if len(partition.Records) >= batch.HeaderBytes {
				b.stamp = producer.StampOf(partition.Records)
			}
			b.AllReplicas, b.Deadline, b.LeaderEpoch = request.Acks == -1, deadline, msg.AnyEpoch
			b.Stream = msg.Stream{Origin: &c.conn.origin, Topic: topic.Topic, TopicID: topic.TopicID, Partition: partition.Partition}
			b.To = func(appended msg.Appended, err error) {
				err = b.explainGap(err)
				b.Stream.Answered(b.stamp, err)
				b.appended, b.err = appended, err
				settle()
			}
			if denied != nil {
				b.Fail(denied)
			} else if actor, err := c.admit(request, b, partition.Records); err != nil {
				b.Fail(err)
			} else if b.stamp.Transactional {
				transactional.add(request, b, actor)
			} else {
				c.appendWithinQuota(actor, b)
			}
		}
	}
	transactional.send(c, request)
}

// admit checks one partition's records, and makes them b's batch.
func (c *call) admit(request *kmsg.ProduceRequest, b *producedBatch, records []byte) (*actors.Partition, error) {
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
	case err != nil:
		return nil, err
	case c.piece != nil && c.piece.refused != nil:
		return nil, c.piece.refused
	case request.Version < 7 && len(records) >= batch.HeaderBytes && batch.Batch(records).Codec() == batch.Zstd:
		return nil, refusal.New(kerr.UnsupportedCompressionType, "zstd needs Produce version 7 or later")
	}
	if b.Batch, err = c.conn.server.workspace.Admit(records, b.topic.Rules, c.received.UnixMilli()); err != nil {
		if refused, ok := errors.AsType[*batch.RecordsError](err); ok {
			if c.produce.named += len(refused.Faults); c.produce.named > maxNamedRecords && len(refused.Faults) > 1 {
				refused.Faults = slices.Clone(refused.Faults[:1])
			}
		}
		return nil, err
	}
	return actor, nil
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
			if c.describeProduced(response, &partitions[j], &next[j]); next[j].err == nil {
				stored += next[j].bytes
			} else {
				failure = next[j].err
				c.conn.server.metrics.countError(kmsg.Produce, partitions[j].ErrorCode)
			}
		}
		next = next[len(partitions):]
	}
	c.conn.server.metrics.produced.Add(float64(stored))
	if request.Acks != 0 {
		return response
	}
	if failure != nil {
		c.conn.server.complaint.Warn().Err(failure).Str("client_id", c.clientID).Msg("closing a connection whose acks=0 write failed")
		c.conn.stopReading()
	}
	return nil
}

func (c *call) describeProduced(response *kmsg.ProduceResponse, p *kmsg.ProduceResponseTopicPartition, b *producedBatch) {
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
			p.ErrorRecords = append(p.ErrorRecords, kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: fault.Index, ErrorMessage: refusal.Message(fault.Cause)})
		}
	}
	if p.ErrorCode == kerr.KafkaStorageError.Code && c.request.GetVersion() < 4 { // Too old to know the code.
		p.ErrorCode = kerr.NotLeaderForPartition.Code
	}
	if b.topic == nil {
		return
	}
	if leader, epoch := c.newLeader(c.system.View(), b.topic.PartitionID(p.Partition), b.err); leader != nil {
		p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch = int32(leader.ID), epoch
		if !slices.ContainsFunc(response.Brokers, func(named kmsg.ProduceResponseBroker) bool { return named.NodeID == int32(leader.ID) }) {
			at, _ := c.endpoint(leader)
			response.Brokers = append(response.Brokers, kmsg.ProduceResponseBroker{NodeID: int32(leader.ID), Host: at.Host, Port: at.Port, Rack: rackOf(leader)})
		}
	}
}
