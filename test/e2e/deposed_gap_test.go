package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/batch"
)

func TestADeposedLeaderDoesNotCallABatchOutOfOrder(t *testing.T) {
	t.Parallel()
	c := processes(t)
	deposed := quorumLeader(t, c, 1)
	rest := others(deposed)
	createOn(t, c, "t", []int32{int32(deposed), int32(rest[0]), int32(rest[1])})
	at := func(sequence int32) []byte {
		return batchOf(t, &batch.Producer{ID: 7, BaseSequence: sequence}, "value")
	}
	conn := dial(t, c.BrokerAddr(deposed))
	eventually(t, func(t *assert.CollectT) { requireCode(t, nil, produceBatch(t, conn, "t", at(0)).ErrorCode) })

	c.Pause(deposed)
	successor := dial(t, c.BrokerAddr(rest[0]))
	eventually(t, func(t *assert.CollectT) { requireCode(t, nil, produceBatch(t, successor, "t", at(1)).ErrorCode) })
	eventually(t, func(t *assert.CollectT) {
		requireCode(t, kerr.OutOfOrderSequenceNumber, produceBatch(t, successor, "t", at(3)).ErrorCode, "a real gap")
	})

	// With the others gone, nobody tells the old leader that it has been replaced.
	c.Kill(rest...)
	c.Resume(deposed)
	answer := produceBatch(t, conn, "t", at(2))
	require.Equal(t, kerr.NotLeaderForPartition, kerr.ErrorForCode(answer.ErrorCode))
}
