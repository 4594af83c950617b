package check

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tarnlog/tarn/test/chaos/history"
)

func TestOnlyARecentFaultOfANodeOrALinkExplainsAFencing(t *testing.T) {
	fault := func(lane string, outcome history.Outcome, from, to time.Duration) history.Op {
		return history.Op{
			Kind: history.Fault, Client: lane, Outcome: outcome, Start: from * time.Second, End: to * time.Second,
		}
	}
	fence := history.Op{Kind: history.Fence, Value: "node-2", Start: 30 * time.Second, End: 30 * time.Second}
	flood := fault("nodes", history.OK, 25, 35)
	flood.Value = "overload"
	beside := func(other history.Op) []string {
		return Tally(All(history.History{flood, fence, other}))
	}
	assert.Empty(t, beside(fault("nodes", history.OK, 28, 33)))
	assert.Empty(t, beside(fault("network", history.OK, 24, 28)))
	for _, irrelevant := range []history.Op{
		fault("store", history.OK, 28, 33), fault("nodes", history.Failed, 28, 33),
		fault("nodes", history.OK, 5, 10), fault("nodes", history.OK, 31, 33),
	} {
		assert.Equal(t, []string{"fenced ×1"}, beside(irrelevant), "%+v", irrelevant)
	}
}
