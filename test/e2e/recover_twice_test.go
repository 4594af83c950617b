package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/tarntest"
)

func TestASecondLossSoonAfterARecoveryUndoesNoTransactionAndMovesNoRecord(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, transactional(noCompaction)...)
	createTopic(t, c, diskless, "plain", 1)
	createTopic(t, c, diskless, "transacted", 1)
	loseAndRecover := func() {
		loseNodes(c, 1)
		mustRecover(t, c, 1)
		c.Restart(1)
	}
	produceValues(t, client(t, c), "plain", "first")
	loseAndRecover()

	produceValues(t, client(t, c), "plain", "second")
	producer := transactor(t, c, newerFlow, "producer")
	transact(t, producer, kgo.TryCommit, []string{"transacted"}, "committed")
	begin(t, producer, []string{"transacted"}, "open")
	loseAndRecover()

	transact(t, transactor(t, c, newerFlow, "next"), kgo.TryCommit, []string{"transacted"}, "next")
	requireCommitted(t, c, "transacted", "committed", "next")
	requireOffsets(t, c, "plain", map[int64]string{gapEnd: "first", gapEnd + 1: "second"})
}

func TestARecoveryGivesOutNoOffsetThatAnEarlierOneGaveToAMarker(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, transactional(noCompaction)...)
	createTopic(t, c, diskless, "t", 1)
	begin(t, transactor(t, c, newerFlow, "producer"), []string{"t"}, "open")
	loseNodes(c, 1)
	require.Equal(t, 1, mustRecover(t, c, 1).OpenTransactions)
	c.Restart(1)
	eventually(t, func(collect *assert.CollectT) {
		stable, err := admin(t, c).ListCommittedOffsets(patient(t), "t")
		require.NoError(collect, err)
		require.Greater(collect, stable["t"][0].Offset, int64(gapEnd), "the marker has been written")
	})
	loseNodes(c, 1)
	mustRecover(t, c, 1)
	c.Restart(1)

	record := &kgo.Record{Topic: "t", Value: []byte("next")}
	require.NoError(t, client(t, c).ProduceSync(patient(t), record).FirstErr())
	require.GreaterOrEqual(t, record.Offset, int64(2*gapEnd))
}
