//go:build compat

package release

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestEveryAlertFiresWhenItShouldAndHasARunbookEntry(t *testing.T) {
	t.Parallel()
	output(t, peers.Promtool(t.Context(), "check", "rules", "../../docs/deploy/alerts.yml"))
	output(t, peers.Promtool(t.Context(), "test", "rules", "alerts_test.yml"))

	cases, runbook := read(t, "test/release/alerts_test.yml"), read(t, "docs/guides/monitoring.md")
	alerts := regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(read(t, "docs/deploy/alerts.yml"), -1)
	require.NotEmpty(t, alerts)
	for _, alert := range alerts {
		assert.Equal(t, 2, strings.Count(cases, "alertname: "+alert[1]), alert[1])
		assert.Contains(t, runbook, "\n| `"+alert[1]+"` |")
	}
}

func TestAlertsNameOnlyMetricsThatANodeExports(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Set("tarn.iceberg.commit.interval.ms", "100"), tarntest.Set("log.retention.check.interval.ms", "200"))
	admin := adminOf(t, c)
	createTopic(t, admin, "t", "ursa.storage.enable=true", "iceberg.enable=true")
	produce(t, client(t, c), "t", "a", "b")
	commit(t, admin, "g", "t", 1)
	source := tarntest.Start(t)
	output(t, peers.Command(patient(t), tarnBinary(t), "mirror", "start", "m", "--source", source.Addr(), "--topics", "u", "--bootstrap-server", c.Addr()))

	eventually(t, func(collect *assert.CollectT) {
		response, err := http.Get(c.URL(1) + "/metrics")
		require.NoError(collect, err)
		defer response.Body.Close()
		exported, err := io.ReadAll(response.Body)
		require.NoError(collect, err)
		for _, name := range regexp.MustCompile(`tarn_\w+`).FindAllString(read(t, "docs/deploy/alerts.yml"), -1) {
			if name != "tarn_damaged_object" { // It exists only after damage, which test/e2e causes.
				assert.True(collect, strings.Contains(string(exported), "# TYPE "+name+" "), name)
			}
		}
	})
}
