package mirrors

import (
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/rig"
)

func TestTheConsolesAPIShowsMirrorsAndTheirTopics(t *testing.T) {
	t.Parallel()
	p := startPair(t, rig.Classic)
	pick := func(t require.TestingT, list string, fields ...string) []string {
		response, err := http.Get(p.target.URL(1) + "/api/v1/" + list)
		require.NoError(t, err)
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.Equal(t, http.StatusOK, response.StatusCode, "%s", answer)
		return rig.Pick(t, string(answer), list, fields...)
	}
	assert.Empty(t, pick(t, "mirrors", "name"))

	rig.CreateTopic(t, p.source, rig.Classic, "t", 1)
	rig.ProduceValues(t, rig.Client(t, p.source), "t", "a")
	p.start("t")
	rig.Eventually(t, func(t *assert.CollectT) {
		require.Equal(t, []string{`"m" "mirroring" ["` + p.source.Addr() + `"] 0 0 true`},
			pick(t, "mirrors", "name", "state", "source", "lag_records", "lag_seconds", "ready"))
	})
	assert.Contains(t, pick(t, "topics", "name", "mirror"), `"t" "m"`)

	p.must("stop", "m")
	assert.Equal(t, []string{`"stopped" null null false`}, pick(t, "mirrors", "state", "lag_records", "lag_seconds", "ready"))
	assert.Contains(t, pick(t, "mirrors", "topics")[0], `"name":"t","partitions":1,"lag_records":null`)

	p.must("promote", "m", "--force")
	assert.Contains(t, pick(t, "topics", "name", "mirror"), `"t" `)
}
