package check

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/chaos/history"
)

func TestAQueueMustFinishEachRecordOnceAndForAll(t *testing.T) {
	lock := func(kind history.Kind, outcome history.Outcome, deliveries int16) history.Op {
		return history.Op{Kind: kind, Outcome: outcome, Locks: []history.Lock{{Record: history.Record{Value: "v"}, Deliveries: deliveries}}}
	}
	delivered := func(count int16) history.Op { return lock(history.Deliver, history.OK, count) }
	accepted, passed := lock(history.Settle, history.OK, 1), history.Op{Kind: history.Passed, Offset: 1, Final: true}
	found := func(steps ...history.Op) []string {
		h := append(history.History{{Kind: history.Send, Outcome: history.OK, Value: "v"}}, steps...)
		for i := range h {
			h[i].Topic, h[i].Start, h[i].End = "t", time.Duration(2*i), time.Duration(2*i+1)
		}
		return Tally(Queues(h))
	}
	require.Empty(t, found(delivered(1), accepted, passed))
	require.Empty(t, found(delivered(1), lock(history.Settle, history.Unknown, 1), delivered(2), accepted, passed))
	require.Empty(t, found(delivered(4), history.Op{Kind: history.Deliver, Outcome: history.Unknown}, passed))
	require.Equal(t, []string{"dropped ×1"}, found(delivered(4), passed))
	require.Equal(t, []string{"redelivered ×1"}, found(delivered(1), accepted, delivered(2), passed))
	require.Equal(t, []string{"held-twice ×1"}, found(delivered(1), delivered(1), accepted, passed))
	require.Equal(t, []string{"behind ×1"}, found(history.Op{Kind: history.Passed, Final: true}))
}
