package e2e

import (
	"testing"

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
