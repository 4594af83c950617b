package admin

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestNodesAtOneRaftIndexReportOneHash(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(3))
	agreed := func() (state string) {
		rig.Eventually(t, func(t *assert.CollectT) {
			var status int
			status, state = rig.HTTPGet(t, c.URL(1)+"/api/v1/state")
			require.Equal(t, http.StatusOK, status)
			for _, id := range rig.Others(1) {
				_, other := rig.HTTPGet(t, c.URL(id)+"/api/v1/state")
				require.Equal(t, state, other)
			}
		})
		return state
	}
	before := agreed()
	require.Regexp(t, `^\{"index":[1-9]\d*,"sha256":"[0-9a-f]{64}"\}\n$`, before)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "v")
	require.NotEqual(t, before, agreed())
}
