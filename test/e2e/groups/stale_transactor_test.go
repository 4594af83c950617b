package groups

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
)

// What a replaced coordinator remembers would acknowledge a commit that it never made, or fence a
// producer in good standing.
func TestAReplacedTransactionCoordinatorGivesNoVerdict(t *testing.T) {
	t.Parallel()
	c, cutOff := severableBrokers(t)
	id := "x"
	var producer *kmsg.InitProducerIDResponse
	add := func(t require.TestingT, conn *wire.Conn, epoch int16) int16 {
		return rig.Ask[*kmsg.AddPartitionsToTxnResponse](t, conn, &kmsg.AddPartitionsToTxnRequest{
			Version: 3, TransactionalID: id, ProducerID: producer.ProducerID, ProducerEpoch: epoch, Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "t", Partitions: []int32{0}}},
		}).Topics[0].Partitions[0].ErrorCode
	}
	commit := func(t require.TestingT, conn *wire.Conn, epoch int16) int16 {
		return rig.Ask[*kmsg.EndTxnResponse](t, conn, &kmsg.EndTxnRequest{Version: 3, TransactionalID: id, ProducerID: producer.ProducerID, ProducerEpoch: epoch, Commit: true}).ErrorCode
	}
	// atCoordinator repeats a request, at the coordinator that a broker names, until it succeeds.
	atCoordinator := func(asked, avoid int, request func(require.TestingT, *wire.Conn) int16) (coordinator int) {
		rig.Eventually(t, func(t *assert.CollectT) {
			coordinator = transactionCoordinator(t, c, asked)
			require.True(t, coordinator > 0 && coordinator != avoid)
			rig.RequireCode(t, nil, rig.On(t, c, coordinator, func(conn *wire.Conn) int16 { return request(t, conn) }))
		})
		return coordinator
	}
	begin := func(t require.TestingT, conn *wire.Conn) int16 { return add(t, conn, producer.ProducerEpoch) }
	end := func(t require.TestingT, conn *wire.Conn) int16 { return commit(t, conn, producer.ProducerEpoch) }

	atCoordinator(1, 0, func(t require.TestingT, conn *wire.Conn) int16 {
		producer = rig.Ask[*kmsg.InitProducerIDResponse](t, conn, rig.InitRequest(id, rig.Patience, -1, -1))
		return producer.ErrorCode
	})
	atCoordinator(1, 0, begin)
	atCoordinator(1, 0, end)
	old := atCoordinator(1, 0, end) // A repetition waits until the transaction is complete.
	cutOff[old]()
	atCoordinator(rig.Others(old)[0], old, begin)

	conn := rig.Dial(t, c.BrokerAddr(old))
	for _, code := range []int16{end(t, conn), commit(t, conn, producer.ProducerEpoch+1), add(t, conn, producer.ProducerEpoch+1)} {
		assert.True(t, kerr.IsRetriable(kerr.ErrorForCode(code)), "it answered %v", kerr.ErrorForCode(code))
	}
}
