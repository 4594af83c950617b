package commands

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestAGroupThatMissedOnlyAMarkerIsToldOfNoLoss(t *testing.T) {
	inBothModes(t, "", func(t *testing.T, sh shell) {
		producer, err := kgo.NewClient(kgo.SeedBrokers(sh.servers), kgo.TransactionalID("x"))
		require.NoError(t, err)
		defer producer.Close()
		require.NoError(t, producer.BeginTransaction())
		require.NoError(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Value: []byte("a")}).FirstErr())
		require.Equal(t, "a\n", sh.run("consume t --from-beginning --max-messages 1 --group g"))
		require.NoError(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
		// This returns once the marker is there.
		require.Equal(t, "a\n", sh.run("consume t --from-beginning --max-messages 1 --isolation-level read_committed"))
		sh.deleteBefore(2)

		require.Regexp(t, `"lost": ?0`, sh.run("lag --group g --json"))
		require.Empty(t, sh.run("consume t -e --group g --from-beginning"))
	})
}
