package e2e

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

// flow is how a producer runs its transactions: the older way, or KIP-890's.
type flow string

const olderFlow, newerFlow flow = "older", "kip890"

var flows = []flow{olderFlow, newerFlow}

// transactional returns options for a cluster whose internal topics are quick to create.
func transactional(more ...tarntest.Option) []tarntest.Option {
	return append([]tarntest.Option{
		tarntest.Set("transaction.state.log.num.partitions", "3"), tarntest.Set("offsets.topic.num.partitions", "3"),
		tarntest.Set("ursa.storage.write.buffer.flush.interval.ms", "10"),
	}, more...)
}

func transactor(t *testing.T, c *tarntest.Cluster, f flow, id string, options ...kgo.Opt) *kgo.Client {
	if f == olderFlow {
		options = append(options, kgo.MaxVersions(kversion.V3_7_0()))
	}
	return client(t, c, append(options, kgo.TransactionalID(id), kgo.TransactionTimeout(patience))...)
}

// begin opens a transaction, and writes key=value pairs or bare values to partition 0 of each topic.
func begin(t *testing.T, cl *kgo.Client, topics []string, pairs ...string) {
	t.Helper()
	require.NoError(t, cl.BeginTransaction())
	var records []*kgo.Record
	for _, topic := range topics {
		for _, pair := range pairs {
			key, _, _ := strings.Cut(pair, "=")
			records = append(records, &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(pair)})
		}
	}
	require.NoError(t, cl.ProduceSync(patient(t), records...).FirstErr())
}

func transact(t *testing.T, cl *kgo.Client, end kgo.TransactionEndTry, topics []string, pairs ...string) {
	t.Helper()
	begin(t, cl, topics, pairs...)
	require.NoError(t, cl.EndTransaction(patient(t), end))
}

// requireCommitted checks what a read_committed consumer gets first. Small fetches make it meet
// transactions whose beginning or end lies in another.
func requireCommitted(t *testing.T, c *tarntest.Cluster, topic string, values ...string) {
	t.Helper()
	for _, maxBytes := range []int32{1, 1 << 20} {
		got := consumeRecords(t, c, topic, len(values), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxPartitionBytes(maxBytes))
		require.Equal(t, values, valuesOf(got), "topic %s, %d bytes at a time", topic, maxBytes)
	}
}

func fetchCommitted(t require.TestingT, conn *wire.Conn, topic string, offset int64) kmsg.FetchResponseTopicPartition {
	request := fetchRequest(topic, offset)
	request.IsolationLevel = 1
	return ask[*kmsg.FetchResponse](t, conn, request).Topics[0].Partitions[0]
}

// awaitStable waits for partition 0's last stable offset and high watermark.
func awaitStable(t *testing.T, conn *wire.Conn, topic string, stable, end int64) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) {
		p := fetchCommitted(t, conn, topic, end)
		require.Equal(t, []int64{stable, end}, []int64{p.LastStableOffset, p.HighWatermark})
	})
}

// bareProducer is a transactional producer of topic "t" on one broker, without a client's care.
type bareProducer struct {
	t    *testing.T
	conn *wire.Conn
	flow flow
	id   string
	batch.Producer
}

func newBareProducer(t *testing.T, c *tarntest.Cluster, f flow, id string, timeout time.Duration) *bareProducer {
	p := &bareProducer{t: t, conn: dial(t, c.Addr()), flow: f, id: id}
	eventually(t, func(t *assert.CollectT) {
		for kind := range int8(2) {
			requireCode(t, nil, ask[*kmsg.FindCoordinatorResponse](t, p.conn, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorType: kind, CoordinatorKey: id}).ErrorCode)
		}
		issued := ask[*kmsg.InitProducerIDResponse](t, p.conn, initRequest(id, timeout, -1, -1))
		requireCode(t, nil, issued.ErrorCode)
		p.Producer = batch.Producer{ID: issued.ProducerID, Epoch: issued.ProducerEpoch, Transactional: true}
	})
	return p
}

func initRequest(id string, timeout time.Duration, producerID int64, epoch int16) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{Version: 5, TransactionalID: &id, TransactionTimeoutMillis: int32(timeout.Milliseconds()), ProducerID: producerID, ProducerEpoch: epoch}
}

// verdict repeats a request while the coordinator is busy or loading.
func (p *bareProducer) verdict(request func() int16) int16 {
	for deadline := time.Now().Add(patience); ; {
		code := request()
		if code != kerr.ConcurrentTransactions.Code && code != kerr.CoordinatorLoadInProgress.Code && code != kerr.NotEnoughReplicas.Code || time.Now().After(deadline) {
			return code
		}
	}
}

// write adds the partition if the flow asks for that, and sends a record.
func (p *bareProducer) write(value string) int16 {
	if p.flow == olderFlow {
		if code := p.verdict(func() int16 {
			return ask[*kmsg.AddPartitionsToTxnResponse](p.t, p.conn, &kmsg.AddPartitionsToTxnRequest{
				Version: 3, TransactionalID: p.id, ProducerID: p.ID, ProducerEpoch: p.Epoch, Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "t", Partitions: []int32{0}}},
			}).Topics[0].Partitions[0].ErrorCode
		}); code != 0 {
			return code
		}
	}
	return p.send(value)
}

func (p *bareProducer) produceRequest(value string) *kmsg.ProduceRequest {
	request := produceRequest("t", 0, batchOf(p.t, &p.Producer, value))
	request.TransactionID, request.Version = &p.id, map[flow]int16{olderFlow: 9, newerFlow: 12}[p.flow]
	return request
}

func (p *bareProducer) send(value string) int16 {
	code := p.verdict(func() int16 {
		return ask[*kmsg.ProduceResponse](p.t, p.conn, p.produceRequest(value)).Topics[0].Partitions[0].ErrorCode
	})
	if code == 0 {
		p.BaseSequence++
	}
	return code
}

func (p *bareProducer) commitOffset(group string, offset int64) int16 {
	if p.flow == olderFlow {
		requireCode(p.t, nil, p.verdict(func() int16 {
			return ask[*kmsg.AddOffsetsToTxnResponse](p.t, p.conn, &kmsg.AddOffsetsToTxnRequest{Version: 3, TransactionalID: p.id, ProducerID: p.ID, ProducerEpoch: p.Epoch, Group: group}).ErrorCode
		}))
	}
	return p.verdict(func() int16 {
		return ask[*kmsg.TxnOffsetCommitResponse](p.t, p.conn, &kmsg.TxnOffsetCommitRequest{
			Version: map[flow]int16{olderFlow: 3, newerFlow: 5}[p.flow], TransactionalID: p.id, Group: group, ProducerID: p.ID, ProducerEpoch: p.Epoch, Generation: -1,
			Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: "t", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}},
		}).Topics[0].Partitions[0].ErrorCode
	})
}

func (p *bareProducer) end(commit bool) int16 {
	return p.verdict(func() int16 {
		ended := ask[*kmsg.EndTxnResponse](p.t, p.conn, &kmsg.EndTxnRequest{
			Version: map[flow]int16{olderFlow: 3, newerFlow: 5}[p.flow], TransactionalID: p.id, ProducerID: p.ID, ProducerEpoch: p.Epoch, Commit: commit,
		})
		if ended.ErrorCode == 0 && p.flow == newerFlow {
			p.ID, p.Epoch, p.BaseSequence = ended.ProducerID, ended.ProducerEpoch, 0
		}
		return ended.ErrorCode
	})
}

// batchesIn splits what a fetch has brought, which must be something.
func batchesIn(t require.TestingT, fetched []byte) (batches []batch.Batch) {
	for len(batches) == 0 || len(fetched) > 0 {
		b, rest, err := batch.Next(fetched)
		require.NoError(t, err)
		batches, fetched = append(batches, b), rest
	}
	return batches
}
