package failures

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestASecondLossSoonAfterARecoveryUndoesNoTransactionAndMovesNoRecord(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, rig.Transactional(rig.NoCompaction)...)
	rig.CreateTopic(t, c, rig.Diskless, "plain", 1)
	rig.CreateTopic(t, c, rig.Diskless, "transacted", 1)
	loseAndRecover := func() {
		rig.LoseNodes(c, 1)
		rig.MustRecover(t, c, 1)
		c.Restart(1)
	}
	rig.ProduceValues(t, rig.Client(t, c), "plain", "first")
	loseAndRecover()

	rig.ProduceValues(t, rig.Client(t, c), "plain", "second")
	producer := rig.Transactor(t, c, rig.NewerFlow, "producer")
	rig.Transact(t, producer, kgo.TryCommit, []string{"transacted"}, "committed")
	rig.Begin(t, producer, []string{"transacted"}, "open")
	loseAndRecover()

	rig.Transact(t, rig.Transactor(t, c, rig.NewerFlow, "next"), kgo.TryCommit, []string{"transacted"}, "next")
	rig.RequireCommitted(t, c, "transacted", "committed", "next")
	requireOffsets(t, c, "plain", map[int64]string{rig.GapEnd: "first", rig.GapEnd + 1: "second"})
}

func TestARecoveryGivesOutNoOffsetThatAnEarlierOneGaveToAMarker(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, rig.Transactional(rig.NoCompaction)...)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	rig.Begin(t, rig.Transactor(t, c, rig.NewerFlow, "producer"), []string{"t"}, "open")
	rig.LoseNodes(c, 1)
	require.Equal(t, 1, rig.MustRecover(t, c, 1).OpenTransactions)
	c.Restart(1)
	rig.Eventually(t, func(collect *assert.CollectT) {
		stable, err := rig.Admin(t, c).ListCommittedOffsets(rig.Patient(t), "t")
		require.NoError(collect, err)
		require.Greater(collect, stable["t"][0].Offset, int64(rig.GapEnd), "the marker has been written")
	})
	rig.LoseNodes(c, 1)
	rig.MustRecover(t, c, 1)
	c.Restart(1)

	record := &kgo.Record{Topic: "t", Value: []byte("next")}
	require.NoError(t, rig.Client(t, c).ProduceSync(rig.Patient(t), record).FirstErr())
	require.GreaterOrEqual(t, record.Offset, int64(2*rig.GapEnd))
}
