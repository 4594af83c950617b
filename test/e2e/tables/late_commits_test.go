package tables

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

	"github.com/tarnlog/tarn/test/internal/rig"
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
	c := tarntest.Start(t, rig.Transactional(tarntest.Set("transaction.state.log.replication.factor", "1"),
		tarntest.Set("transaction.state.log.min.isr", "1"), tarntest.Set("offsets.topic.replication.factor", "1"),
		tarntest.Controllers(1))...)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	p := rig.NewBareProducer(t, c, rig.OlderFlow, "x", rig.Patience) // Broker 1 is alone, so it coordinates.

	late := c.AddBroker()
	gate := newGatedProxy(t, c.ControllerAddr(2))
	defer gate.shut.Store(false)
	c.Set(late, "controller.quorum.voters", "2@"+gate.address)
	c.Restart(late)
	conn := rig.Dial(t, c.BrokerAddr(late))

	var values []string
	for round := range 3 {
		rig.RequireCode(t, nil, p.Verdict(func() int16 {
			return rig.Ask[*kmsg.AddPartitionsToTxnResponse](t, p.Conn, &kmsg.AddPartitionsToTxnRequest{
				Version: 3, TransactionalID: p.TransactionalID, ProducerID: p.ID, ProducerEpoch: p.Epoch,
				Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "t", Partitions: []int32{0}}},
			}).Topics[0].Partitions[0].ErrorCode
		}))
		// The write is on its way before the broker hears anything. No request shows that it has
		// arrived, but opening the gate too early could only make the test pass.
		time.AfterFunc(150*time.Millisecond, func() { gate.shut.Store(false) })
		values = append(values, fmt.Sprint(round))
		produced := rig.Ask[*kmsg.ProduceResponse](t, conn, p.ProduceRequest(values[round]))
		rig.RequireCode(t, nil, produced.Topics[0].Partitions[0].ErrorCode)
		p.BaseSequence++

		gate.shut.Store(true)
		rig.RequireCode(t, nil, p.End(true))
	}
	gate.shut.Store(false)
	rig.RequireCommitted(t, c, "t", values...)
}

// librdkafka takes OUT_OF_ORDER_SEQUENCE_NUMBER for lost records, and aborts its transaction.
func TestABatchBehindOneThatIsToBeRetriedIsToBeRetriedToo(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(2), tarntest.Controllers(1))
	rig.CreateOn(t, c, "t", []int32{1, 2}, "min.insync.replicas=2")
	conn := rig.Dial(t, c.BrokerAddr(1))
	issued := rig.Ask[*kmsg.InitProducerIDResponse](t, conn, &kmsg.InitProducerIDRequest{Version: 1})
	rig.RequireCode(t, nil, issued.ErrorCode)
	send := func(sequence int32) int16 {
		p := rig.BareProducer{}
		p.ID, p.BaseSequence = issued.ProducerID, sequence
		request := rig.ProduceRequest("t", 0, rig.BatchOf(t, &p.Producer, "v"))
		return rig.Ask[*kmsg.ProduceResponse](t, conn, request).Topics[0].Partitions[0].ErrorCode
	}
	rig.RequireCode(t, nil, send(0))
	c.Stop(2)
	rig.AwaitState(t, c, 1, "t", 1, 1)
	rig.RequireCode(t, kerr.NotEnoughReplicas, send(1))
	c.Restart(2)
	rig.AwaitState(t, c, 1, "t", 1, 1, 2)

	rig.RequireCode(t, kerr.NotEnoughReplicas, send(2))
	rig.RequireCode(t, nil, send(1))
	rig.RequireCode(t, nil, send(2))
	assert.Equal(t, kerr.OutOfOrderSequenceNumber.Code, send(4), "a real gap")
}
