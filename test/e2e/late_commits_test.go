package e2e

import (
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/tarntest"
)

// gatedProxy passes on what a server sends only while its gate is open. What a client sends always passes.
type gatedProxy struct {
	address string
	shut    atomic.Bool
}

func newGatedProxy(t *testing.T, to string) *gatedProxy {
	listener, err := net.Listen("tcp", tarntest.FreeAddr(t))
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	p := &gatedProxy{address: listener.Addr().String()}
	pump := func(dst io.Writer, src, other net.Conn) {
		defer other.Close()
		_, _ = io.Copy(dst, src)
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", to)
			if err != nil {
				near.Close()
				continue
			}
			go pump(far, near, far)
			go pump(gatedWriter{near, &p.shut}, far, near)
		}
	}()
	return p
}

type gatedWriter struct {
	io.Writer
	shut *atomic.Bool
}

func (w gatedWriter) Write(data []byte) (int, error) {
	for w.shut.Load() {
		time.Sleep(time.Millisecond)
	}
	return w.Writer.Write(data)
}

// The older flow keeps its epoch, so a broker that has not heard of the last marker takes the next
// transaction for the last one.
func TestTheNextTransactionIsTakenByABrokerThatHasNotHeardOfTheLastCommit(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, transactional(tarntest.Set("transaction.state.log.replication.factor", "1"),
		tarntest.Set("transaction.state.log.min.isr", "1"), tarntest.Set("offsets.topic.replication.factor", "1"),
		tarntest.Controllers(1))...)
	createTopic(t, c, diskless, "t", 1)
	p := newBareProducer(t, c, olderFlow, "x", patience) // Broker 1 is alone, so it coordinates.

	late := c.AddBroker()
	gate := newGatedProxy(t, c.ControllerAddr(2))
	defer gate.shut.Store(false)
	c.Set(late, "controller.quorum.voters", "2@"+gate.address)
	c.Restart(late)
	conn := dial(t, c.BrokerAddr(late))

	var values []string
	for round := range 3 {
		requireCode(t, nil, p.verdict(func() int16 {
			return ask[*kmsg.AddPartitionsToTxnResponse](t, p.conn, &kmsg.AddPartitionsToTxnRequest{
				Version: 3, TransactionalID: p.id, ProducerID: p.ID, ProducerEpoch: p.Epoch,
				Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "t", Partitions: []int32{0}}},
			}).Topics[0].Partitions[0].ErrorCode
		}))
		// The write is on its way before the broker hears anything. No request shows that it has
		// arrived, but opening the gate too early could only make the test pass.
		time.AfterFunc(150*time.Millisecond, func() { gate.shut.Store(false) })
		values = append(values, fmt.Sprint(round))
		produced := ask[*kmsg.ProduceResponse](t, conn, p.produceRequest(values[round]))
		requireCode(t, nil, produced.Topics[0].Partitions[0].ErrorCode)
		p.BaseSequence++

		gate.shut.Store(true)
		requireCode(t, nil, p.end(true))
	}
	gate.shut.Store(false)
	requireCommitted(t, c, "t", values...)
}

// librdkafka takes OUT_OF_ORDER_SEQUENCE_NUMBER for lost records, and aborts its transaction.
func TestABatchBehindOneThatIsToBeRetriedIsToBeRetriedToo(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(2), tarntest.Controllers(1))
	createOn(t, c, "t", []int32{1, 2}, "min.insync.replicas=2")
	conn := dial(t, c.BrokerAddr(1))
	issued := ask[*kmsg.InitProducerIDResponse](t, conn, &kmsg.InitProducerIDRequest{Version: 1})
	requireCode(t, nil, issued.ErrorCode)
	send := func(sequence int32) int16 {
		p := bareProducer{}
		p.ID, p.BaseSequence = issued.ProducerID, sequence
		request := produceRequest("t", 0, batchOf(t, &p.Producer, "v"))
		return ask[*kmsg.ProduceResponse](t, conn, request).Topics[0].Partitions[0].ErrorCode
	}
	requireCode(t, nil, send(0))
	c.Stop(2)
	awaitState(t, c, 1, "t", 1, 1)
	requireCode(t, kerr.NotEnoughReplicas, send(1))
	c.Restart(2)
	awaitState(t, c, 1, "t", 1, 1, 2)

	requireCode(t, kerr.NotEnoughReplicas, send(2))
	requireCode(t, nil, send(1))
	requireCode(t, nil, send(2))
	assert.Equal(t, kerr.OutOfOrderSequenceNumber.Code, send(4), "a real gap")
}
