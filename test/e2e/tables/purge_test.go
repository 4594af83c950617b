package tables

import (
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// askCatalog makes a request, given as method and path, and returns the answer.
func askCatalog(t *testing.T, c *tarntest.Cluster, status int, line, body string) string {
	t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(rig.Patient(t), method, catalogAt(c, 1)+"/v1"+path, strings.NewReader(body))
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, status, response.StatusCode, "%s: %s", line, answer)
	return string(answer)
}

func TestARecoveryFindsNoTableWhoseFilesWerePurged(t *testing.T) {
	// No regular copy of the metadata comes between the purge and the loss.
	c := rig.WithTables(t, tarntest.Set(rig.CompactionInterval, "3600000"))
	askCatalog(t, c, 200, "POST /namespaces", `{"namespace":["n"]}`)
	files := map[string]string{}
	for _, name := range []string{"purged", "dropped", "kept"} {
		askCatalog(t, c, 200, "POST /namespaces/n/tables",
			`{"name":"`+name+`","schema":{"type":"struct","fields":[{"id":1,"name":"a","type":"long","required":false}]}}`)
		files[name] = filepath.FromSlash(strings.TrimPrefix(loadTable(t, catalogAt(c, 1), "n."+name).MetadataLocation(), "file://"))
	}
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "a copy is made before the first record")

	askCatalog(t, c, 204, "DELETE /namespaces/n/tables/purged?purgeRequested=true", "")
	require.NoFileExists(t, files["purged"])
	askCatalog(t, c, 204, "DELETE /namespaces/n/tables/dropped", "") // Spark purges so, and then deletes the files itself.
	rig.LoseNodes(c, 1)
	rig.MustRecover(t, c, 1)
	c.Restart(1)
	askCatalog(t, c, 404, "GET /namespaces/n/tables/purged", "")
	askCatalog(t, c, 404, "GET /namespaces/n/tables/dropped", "")

	const purgeKept = "DELETE /namespaces/n/tables/kept?purgeRequested=true"
	require.Contains(t, askCatalog(t, c, 400, purgeKept, ""), "tarn recover --confirm")
	askCatalog(t, c, 200, "GET /namespaces/n/tables/kept", "")

	cluster := configured{t, rig.Client(t, c), kmsg.ConfigResourceTypeBroker, ""}
	cluster.writeBack(cluster.describe()) // That has tarn.recovery.held=true, and confirms nothing.
	askCatalog(t, c, 400, purgeKept, "")

	rig.ConfirmRecovery(t, c, 1)
	askCatalog(t, c, 204, purgeKept, "")
	require.NoFileExists(t, files["kept"])
}
