package check

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/chaos/history"
)

func TestAWriteThatWasAcknowledgedWithoutAnOffsetMustBeRead(t *testing.T) {
	var s script
	s.send("kept", history.Unknown, 0).Unplaced = true
	s.send("doubtful", history.Unknown, 0)
	s.read("consumer", 0, "kept")
	s.add(history.Op{Kind: history.Stage, Transaction: "1", Value: "aborted", Outcome: history.Unknown, Unplaced: true})
	s.add(history.Op{Kind: history.Decide, Transaction: "1", Outcome: history.Failed})
	require.Empty(t, Unplaced(s.h))

	s.send("gone", history.Unknown, 0).Unplaced = true
	s.add(history.Op{Kind: history.Stage, Transaction: "2", Value: "half", Outcome: history.Unknown, Unplaced: true})
	s.add(history.Op{Kind: history.Decide, Transaction: "2"})
	require.Equal(t, []string{"lost ×1", "torn ×1"}, Tally(Unplaced(s.h)))
}
