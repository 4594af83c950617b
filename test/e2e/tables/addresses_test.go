package tables

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestEnginesAreSentToTheCatalogsAdvertisedAddress(t *testing.T) {
	c := rig.WithTables(t, tarntest.Set("tarn.iceberg.advertised.uri", "https://tarn.example/lake/iceberg/"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn)
	described, err := rig.RunCommand(t, "topic", "describe", "t", "--bootstrap-server", c.Addr())
	require.NoError(t, err)
	require.Contains(t, described, "ENDPOINT 'https://tarn.example/lake/iceberg',")

	// A proxy passes that name on to the node.
	request, err := http.NewRequestWithContext(rig.Patient(t), http.MethodGet, catalogAt(c, 1)+"/v1/config", nil)
	require.NoError(t, err)
	request.Host = "tarn.example"
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Equal(t, http.StatusOK, response.StatusCode)
}
