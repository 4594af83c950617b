package check

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tarnlog/tarn/test/chaos/history"
)

func TestWhatIsIdleMustStayForItsLifetimeAndThenGo(t *testing.T) {
	found := func(sort string, hours time.Duration, outcome history.Outcome) []string {
		probe := history.Op{Kind: history.Probe, Value: sort, Start: time.Hour, Outcome: outcome}
		probe.End = probe.Start + hours*time.Hour
		return Tally(All(history.History{probe}))
	}
	for sort, hours := range map[string]time.Duration{
		history.IdleProducer: 24, history.IdleRecord: 168, history.IdleOffset: 168, history.IdleTransactor: 168,
	} {
		assert.Empty(t, found(sort, hours-1, history.OK), sort)
		assert.Empty(t, found(sort, hours+1, history.Failed), sort)
		assert.Equal(t, []string{"expired-early ×1"}, found(sort, hours-1, history.Failed), sort)
		assert.Equal(t, []string{"unexpired ×1"}, found(sort, hours+1, history.OK), sort)
	}
}
