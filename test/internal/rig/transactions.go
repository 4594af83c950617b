package rig

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

// Flow is how a producer runs its transactions: the older way, or KIP-890's.
type Flow string

const OlderFlow, NewerFlow Flow = "older", "kip890"

var Flows = []Flow{OlderFlow, NewerFlow}

// Transactional returns options for a cluster whose internal topics are quick to create.
func Transactional(more ...tarntest.Option) []tarntest.Option {
	return append([]tarntest.Option{
		tarntest.Set("transaction.state.log.num.partitions", "3"), tarntest.Set("offsets.topic.num.partitions", "3"),
		tarntest.Set("ursa.storage.write.buffer.flush.interval.ms", "10"),
	}, more...)
}

func Transactor(t *testing.T, c *tarntest.Cluster, f Flow, id string, options ...kgo.Opt) *kgo.Client {
	if f == OlderFlow {
		options = append(options, kgo.MaxVersions(kversion.V3_7_0()))
	}
	return Client(t, c, append(options, kgo.TransactionalID(id), kgo.TransactionTimeout(Patience))...)
}

// Begin opens a transaction, and writes key=value pairs or bare values to partition 0 of each topic.
func Begin(t *testing.T, cl *kgo.Client, topics []string, pairs ...string) {
	t.Helper()
	require.NoError(t, cl.BeginTransaction())
	var records []*kgo.Record
	for _, topic := range topics {
		for _, pair := range pairs {
			key, _, _ := strings.Cut(pair, "=")
			records = append(records, &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(pair)})
		}
	}
	require.NoError(t, cl.ProduceSync(Patient(t), records...).FirstErr())
}

func Transact(t *testing.T, cl *kgo.Client, end kgo.TransactionEndTry, topics []string, pairs ...string) {
	t.Helper()
	Begin(t, cl, topics, pairs...)
	require.NoError(t, cl.EndTransaction(Patient(t), end))
}

// RequireCommitted checks what a read_committed consumer gets first. Small fetches make it meet
// transactions whose beginning or end lies in another.
func RequireCommitted(t *testing.T, c *tarntest.Cluster, topic string, values ...string) {
	t.Helper()
	for _, maxBytes := range []int32{1, 1 << 20} {
		got := ConsumeRecords(t, c, topic, len(values), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxPartitionBytes(maxBytes))
		require.Equal(t, values, ValuesOf(got), "topic %s, %d bytes at a time", topic, maxBytes)
	}
}

func FetchCommitted(t require.TestingT, conn *wire.Conn, topic string, offset int64) kmsg.FetchResponseTopicPartition {
	request := FetchRequest(topic, offset)
	request.IsolationLevel = 1
	return Ask[*kmsg.FetchResponse](t, conn, request).Topics[0].Partitions[0]
}

// AwaitStable waits for partition 0's last stable offset and high watermark.
func AwaitStable(t *testing.T, conn *wire.Conn, topic string, stable, end int64) {
	t.Helper()
	Eventually(t, func(t *assert.CollectT) {
		p := FetchCommitted(t, conn, topic, end)
		require.Equal(t, []int64{stable, end}, []int64{p.LastStableOffset, p.HighWatermark})
	})
}

// BareProducer is a transactional producer of topic "t" on one broker, without a client's care.
type BareProducer struct {
	t               *testing.T
	Conn            *wire.Conn
	flow            Flow
	TransactionalID string
	batch.Producer
}

func NewBareProducer(t *testing.T, c *tarntest.Cluster, f Flow, id string, timeout time.Duration) *BareProducer {
	p := &BareProducer{t: t, Conn: Dial(t, c.Addr()), flow: f, TransactionalID: id}
	Eventually(t, func(t *assert.CollectT) {
		for kind := range int8(2) {
			RequireCode(t, nil, Ask[*kmsg.FindCoordinatorResponse](t, p.Conn, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorType: kind, CoordinatorKey: id}).ErrorCode)
		}
		issued := Ask[*kmsg.InitProducerIDResponse](t, p.Conn, InitRequest(id, timeout, -1, -1))
		RequireCode(t, nil, issued.ErrorCode)
		p.Producer = batch.Producer{ID: issued.ProducerID, Epoch: issued.ProducerEpoch, Transactional: true}
	})
	return p
}

func InitRequest(id string, timeout time.Duration, producerID int64, epoch int16) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{Version: 5, TransactionalID: &id, TransactionTimeoutMillis: int32(timeout.Milliseconds()), ProducerID: producerID, ProducerEpoch: epoch}
}

// Verdict repeats a request while the coordinator is busy or loading.
func (p *BareProducer) Verdict(request func() int16) int16 {
	for deadline := time.Now().Add(Patience); ; {
		code := request()
		if code != kerr.ConcurrentTransactions.Code && code != kerr.CoordinatorLoadInProgress.Code && code != kerr.NotEnoughReplicas.Code || time.Now().After(deadline) {
			return code
		}
	}
}

// Write adds the partition if the flow asks for that, and sends a record.
func (p *BareProducer) Write(value string) int16 {
	if p.flow == OlderFlow {
		if code := p.Verdict(func() int16 {
			return Ask[*kmsg.AddPartitionsToTxnResponse](p.t, p.Conn, &kmsg.AddPartitionsToTxnRequest{
				Version: 3, TransactionalID: p.TransactionalID, ProducerID: p.ID, ProducerEpoch: p.Epoch, Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "t", Partitions: []int32{0}}},
			}).Topics[0].Partitions[0].ErrorCode
		}); code != 0 {
			return code
		}
	}
	return p.Send(value)
}

func (p *BareProducer) ProduceRequest(value string) *kmsg.ProduceRequest {
	request := ProduceRequest("t", 0, BatchOf(p.t, &p.Producer, value))
	request.TransactionID, request.Version = &p.TransactionalID, map[Flow]int16{OlderFlow: 9, NewerFlow: 12}[p.flow]
	return request
}

func (p *BareProducer) Send(value string) int16 {
	code := p.Verdict(func() int16 {
		return Ask[*kmsg.ProduceResponse](p.t, p.Conn, p.ProduceRequest(value)).Topics[0].Partitions[0].ErrorCode
	})
	if code == 0 {
		p.BaseSequence++
	}
	return code
}

func (p *BareProducer) CommitOffset(group string, offset int64) int16 {
	if p.flow == OlderFlow {
		RequireCode(p.t, nil, p.Verdict(func() int16 {
			return Ask[*kmsg.AddOffsetsToTxnResponse](p.t, p.Conn, &kmsg.AddOffsetsToTxnRequest{Version: 3, TransactionalID: p.TransactionalID, ProducerID: p.ID, ProducerEpoch: p.Epoch, Group: group}).ErrorCode
		}))
	}
	return p.Verdict(func() int16 {
		return Ask[*kmsg.TxnOffsetCommitResponse](p.t, p.Conn, &kmsg.TxnOffsetCommitRequest{
			Version: map[Flow]int16{OlderFlow: 3, NewerFlow: 5}[p.flow], TransactionalID: p.TransactionalID, Group: group, ProducerID: p.ID, ProducerEpoch: p.Epoch, Generation: -1,
			Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: "t", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}},
		}).Topics[0].Partitions[0].ErrorCode
	})
}

func (p *BareProducer) End(commit bool) int16 {
	return p.Verdict(func() int16 {
		ended := Ask[*kmsg.EndTxnResponse](p.t, p.Conn, &kmsg.EndTxnRequest{
			Version: map[Flow]int16{OlderFlow: 3, NewerFlow: 5}[p.flow], TransactionalID: p.TransactionalID, ProducerID: p.ID, ProducerEpoch: p.Epoch, Commit: commit,
		})
		if ended.ErrorCode == 0 && p.flow == NewerFlow {
			p.ID, p.Epoch, p.BaseSequence = ended.ProducerID, ended.ProducerEpoch, 0
		}
		return ended.ErrorCode
	})
}
