package failures

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/internal/rig"
)

func TestADeposedLeaderDoesNotCallABatchOutOfOrder(t *testing.T) {
	t.Parallel()
	c := rig.Processes(t)
	deposed := rig.QuorumLeader(t, c, 1)
	rest := rig.Others(deposed)
	rig.CreateOn(t, c, "t", []int32{int32(deposed), int32(rest[0]), int32(rest[1])})
	at := func(sequence int32) []byte {
		return rig.BatchOf(t, &batch.Producer{ID: 7, BaseSequence: sequence}, "value")
	}
	conn := rig.Dial(t, c.BrokerAddr(deposed))
	rig.Eventually(t, func(t *assert.CollectT) { rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, "t", at(0)).ErrorCode) })

	c.Pause(deposed)
	successor := rig.Dial(t, c.BrokerAddr(rest[0]))
	rig.Eventually(t, func(t *assert.CollectT) {
		rig.RequireCode(t, nil, rig.ProduceBatch(t, successor, "t", at(1)).ErrorCode)
	})
	rig.Eventually(t, func(t *assert.CollectT) {
		rig.RequireCode(t, kerr.OutOfOrderSequenceNumber, rig.ProduceBatch(t, successor, "t", at(3)).ErrorCode, "a real gap")
	})

	// With the others gone, nobody tells the old leader that it has been replaced.
	c.Kill(rest...)
	c.Resume(deposed)
	answer := rig.ProduceBatch(t, conn, "t", at(2))
	require.Equal(t, kerr.NotLeaderForPartition, kerr.ErrorForCode(answer.ErrorCode))
}
