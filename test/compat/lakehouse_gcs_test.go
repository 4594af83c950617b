//go:build compat

package compat

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/emulator"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestPyIcebergFindsATableInGooglesStoreThroughTheCatalog(t *testing.T) {
	server, err := emulator.GCS.Launch(t.Context(), t.TempDir())
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	var options []tarntest.Option
	for key, value := range server.Settings(server.Origin) {
		options = append(options, tarntest.Set(key, value))
	}
	l := startLakehouse(t, nil, options...)
	l.writeOneRow()

	// Without the endpoint PyIceberg would go to Google, and without a token it would look for credentials.
	_, config := rig.HTTPGet(t, l.catalog+"/v1/config")
	require.Contains(t, config, `"gcs.service.host":"`+server.Origin+`"`)
	token := step{
		"gcs.oauth2.token":            "unchecked",
		"gcs.oauth2.token-expires-at": strconv.FormatInt(time.Now().Add(time.Hour).UnixMilli(), 10),
	}
	rows := l.take(step{"table": "default.t", "columns": []string{"id"}, "options": token})
	requireRows(t, idRows(1), rows[0])
}
