package quorum

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOneWrongClockDoesNotMoveTheAgreedTimeAhead(t *testing.T) {
	right, silent := time.Now(), time.Time{}
	ahead, behind := right.AddDate(1, 0, 0), right.AddDate(-1, 0, 0)
	for name, test := range map[string]struct {
		own    time.Time
		others []time.Time
		want   time.Time
	}{
		"its own is ahead":    {ahead, []time.Time{right, silent}, right},
		"another's is ahead":  {right, []time.Time{ahead, right}, right},
		"another's is behind": {right, []time.Time{behind, right}, right},
		"it is alone":         {right, nil, right},
		"nobody answers":      {ahead, []time.Time{silent, silent}, silent},
	} {
		clocks := make(chan time.Time, len(test.others))
		for _, clock := range test.others {
			clocks <- clock
		}
		agreed, known := agreeOnTime(test.own, clocks, len(test.others))
		assert.Equal(t, test.want, agreed, name)
		assert.Equal(t, !test.want.IsZero(), known, name)
	}
}

func TestAnObserverKnowsTheAgreedTimeOnlyFromAVoter(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.adjust = steady
	c.start(1, broker)
	require.Positive(t, c.nodes[1].standing(broker).NowMs)
	_, known := c.nodes[broker].AgreedTime(t.Context())
	require.True(t, known)

	c.kill(1)
	_, known = c.nodes[broker].AgreedTime(t.Context())
	require.False(t, known)
}
