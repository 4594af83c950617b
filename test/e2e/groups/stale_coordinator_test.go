package groups

import (
	"context"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

// commitThrough commits an offset for group "g" at the coordinator that a broker names, and returns its id.
func commitThrough(t *testing.T, c *tarntest.Cluster, asked int, offset int64, avoid int) (coordinator int) {
	rig.Eventually(t, func(t *assert.CollectT) {
		coordinator = rig.On(t, c, asked, func(conn *wire.Conn) int {
			return int(rig.Ask[*kmsg.FindCoordinatorResponse](t, conn, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: "g"}).NodeID)
		})
		require.True(t, coordinator > 0 && coordinator != avoid)
		request := &kmsg.OffsetCommitRequest{Version: 8, Group: "g", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{{
			Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset}},
		}}}
		rig.RequireCode(t, nil, rig.On(t, c, coordinator, func(conn *wire.Conn) int16 {
			return rig.Ask[*kmsg.OffsetCommitResponse](t, conn, request).Topics[0].Partitions[0].ErrorCode
		}))
	})
	return coordinator
}

func fetchOffsetAt(t require.TestingT, c *tarntest.Cluster, id int) *kmsg.OffsetFetchResponse {
	request := &kmsg.OffsetFetchRequest{Version: 7, Group: "g", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: []int32{0}}}}
	return rig.On(t, c, id, func(conn *wire.Conn) *kmsg.OffsetFetchResponse {
		return rig.Ask[*kmsg.OffsetFetchResponse](t, conn, request)
	})
}

// severableProxy forwards to an address until it is severed.
func severableProxy(t *testing.T, to string) (address string, sever func()) {
	listener, err := net.Listen("tcp", tarntest.FreeAddr(t))
	require.NoError(t, err)
	ctx, sever := context.WithCancel(t.Context())
	context.AfterFunc(ctx, func() { listener.Close() })
	pump := func(dst, src net.Conn) {
		defer dst.Close()
		defer context.AfterFunc(ctx, func() { src.Close() })()
		_, _ = io.Copy(dst, src)
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", to); err != nil {
				near.Close()
			} else {
				go pump(near, far)
				go pump(far, near)
			}
		}
	}()
	return listener.Addr().String(), sever
}

// severableBrokers starts three brokers with topic "t", and returns what cuts each off from the quorum.
func severableBrokers(t *testing.T) (*tarntest.Cluster, map[int]func()) {
	c := rig.Processes(t, tarntest.Controllers(1), tarntest.Set("offsets.topic.num.partitions", "1"), tarntest.Set("transaction.state.log.num.partitions", "1"))
	cutOff := map[int]func(){}
	for id := 1; id <= 3; id++ {
		address, sever := severableProxy(t, c.ControllerAddr(4))
		c.Set(id, "controller.quorum.voters", "4@"+address)
		cutOff[id] = sever
	}
	c.Restart(1, 2, 3)
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	return c, cutOff
}

func TestAReplacedCoordinatorServesNoStaleOffset(t *testing.T) {
	t.Parallel()
	c, cutOff := severableBrokers(t)
	old := commitThrough(t, c, 1, 1, 0)
	cutOff[old]()
	commitThrough(t, c, rig.Others(old)[0], 2, old)
	response := fetchOffsetAt(t, c, old)
	require.Contains(t, []int16{kerr.CoordinatorNotAvailable.Code, kerr.NotCoordinator.Code}, response.ErrorCode, "%+v", response.Topics)
}

func TestWithoutAQuorumAHealthyCoordinatorStillServesOffsets(t *testing.T) {
	t.Parallel()
	c := rig.Processes(t, tarntest.Controllers(1), tarntest.Set("offsets.topic.num.partitions", "1"))
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	coordinator := commitThrough(t, c, 1, 7, 0)
	c.Kill(4)
	rig.Eventually(t, func(t *assert.CollectT) {
		response := fetchOffsetAt(t, c, coordinator)
		rig.RequireCode(t, nil, response.ErrorCode)
		require.EqualValues(t, 7, response.Topics[0].Partitions[0].Offset)
	})
}

// openTransaction begins transaction "x" on topic "t" in the older flow, and returns its coordinator.
func openTransaction(t *testing.T, c *tarntest.Cluster) (coordinator int, producer *kmsg.InitProducerIDResponse) {
	rig.Eventually(t, func(t *assert.CollectT) {
		coordinator = transactionCoordinator(t, c, 1)
		rig.RequireCode(t, nil, rig.On(t, c, coordinator, func(conn *wire.Conn) int16 {
			producer = rig.Ask[*kmsg.InitProducerIDResponse](t, conn, rig.InitRequest("x", 10*time.Minute, -1, -1))
			rig.RequireCode(t, nil, producer.ErrorCode)
			return rig.Ask[*kmsg.AddPartitionsToTxnResponse](t, conn, &kmsg.AddPartitionsToTxnRequest{
				Version: 3, TransactionalID: "x", ProducerID: producer.ProducerID, ProducerEpoch: producer.ProducerEpoch,
				Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "t", Partitions: []int32{0}}},
			}).Topics[0].Partitions[0].ErrorCode
		}))
	})
	return coordinator, producer
}

func transactionCoordinator(t require.TestingT, c *tarntest.Cluster, asked int) int {
	return rig.On(t, c, asked, func(conn *wire.Conn) int {
		found := rig.Ask[*kmsg.FindCoordinatorResponse](t, conn, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorType: 1, CoordinatorKey: "x"})
		rig.RequireCode(t, nil, found.ErrorCode)
		return int(found.NodeID)
	})
}

func verifyAt(t require.TestingT, c *tarntest.Cluster, id int, producer *kmsg.InitProducerIDResponse) int16 {
	return rig.On(t, c, id, func(conn *wire.Conn) int16 {
		return rig.Ask[*kmsg.AddPartitionsToTxnResponse](t, conn, &kmsg.AddPartitionsToTxnRequest{Version: 5, Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
			TransactionalID: "x", ProducerID: producer.ProducerID, ProducerEpoch: producer.ProducerEpoch, VerifyOnly: true,
			Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: "t", Partitions: []int32{0}}},
		}}}).Transactions[0].Topics[0].Partitions[0].ErrorCode
	})
}

func TestAReplacedCoordinatorVerifiesNoWrite(t *testing.T) {
	t.Parallel()
	c, cutOff := severableBrokers(t)
	old, producer := openTransaction(t, c)
	cutOff[old]()
	rig.Eventually(t, func(t *assert.CollectT) {
		successor := transactionCoordinator(t, c, rig.Others(old)[0])
		require.NotEqual(t, old, successor)
		rig.RequireCode(t, nil, rig.On(t, c, successor, func(conn *wire.Conn) int16 {
			return rig.Ask[*kmsg.EndTxnResponse](t, conn, &kmsg.EndTxnRequest{Version: 3, TransactionalID: "x", ProducerID: producer.ProducerID, ProducerEpoch: producer.ProducerEpoch}).ErrorCode
		}))
	})
	require.Contains(t, []int16{kerr.CoordinatorNotAvailable.Code, kerr.NotCoordinator.Code}, verifyAt(t, c, old, producer))
}

func TestWithoutAQuorumAHealthyCoordinatorStillVerifies(t *testing.T) {
	t.Parallel()
	c := rig.Processes(t, tarntest.Controllers(1), tarntest.Set("transaction.state.log.num.partitions", "1"))
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	coordinator, producer := openTransaction(t, c)
	c.Kill(4)
	rig.Eventually(t, func(t *assert.CollectT) { rig.RequireCode(t, nil, verifyAt(t, c, coordinator, producer)) })
}
