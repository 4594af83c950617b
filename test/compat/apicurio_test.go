//go:build compat

package compat

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/decode/decodetest"
	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	"github.com/tarnlog/tarn/test/internal/peers"
)

// startApicurio returns the URL of a registry, and a function that stops it.
func startApicurio(t *testing.T) (string, func()) {
	addresses, err := peers.FreeAddresses(1)
	require.NoError(t, err)
	log, err := os.Create(filepath.Join(t.TempDir(), "apicurio.log"))
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	server := peers.Apicurio(ctx, addresses[0])
	server.Stdout, server.Stderr = log, log
	stop := func() {
		cancel()
		_ = server.Wait()
	}
	t.Cleanup(func() {
		stop()
		_ = log.Close()
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("Apicurio's log ends:\n%s", text[max(0, len(text)-4000):])
		}
	})
	require.NoError(t, server.Start())
	url := "http://" + addresses[0] + peers.ApicurioPath
	require.Eventually(t, func() bool {
		response, err := http.Get(url + "/subjects")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}, 5*time.Minute, 200*time.Millisecond)
	return url, stop
}

func TestConfluentsSerializersThroughApicurio(t *testing.T) {
	url, stop := startApicurio(t)
	var problems strings.Builder
	serialize := peers.Serializers(t.Context(), "../internal/peers/serialize.py", url)
	serialize.Stderr = &problems
	output, err := serialize.Output()
	require.NoError(t, err, problems.String())
	var values map[string][][]byte
	require.NoError(t, json.Unmarshal(output, &values))

	registry := schemas.NewRegistry(schemas.Config{URL: url, Timeout: time.Minute})
	expect := func(topic, schema string, rows ...string) {
		t.Run(topic, func(t *testing.T) {
			require.Len(t, values[topic], len(rows))
			var steps []decodetest.Step
			for i, row := range rows {
				steps = append(steps, decodetest.Becomes(string(values[topic][i]), row),
					decodetest.Dies(decodetest.Frame(9999), "the registry does not have it"),
					decodetest.Dies("\x01a GUID that Apicurio cannot look up", "the registry does not have it"), decodetest.Commit)
			}
			decodetest.Play(t, "registry", registry, schema, steps...)
		})
	}
	const placed = `"placed":"2026-01-02 03:04:05.678","place":{"city":"Oslo"}`
	const order = placed + `,"price":-12.34,"token":"00000000-0000-0000-0000-000000000001"}`
	expect("avro", "id int64, price decimal(9,2), placed timestampUTC, token arrow.uuid, place {city utf8}, note utf8",
		`{"id":1,`+order, `{"id":1099511627776,"note":"gift",`+order, `{"id":3,`+order)
	expect("protobuf", "id decimal(20,0), state utf8, placed timestampUTC, place {city utf8}, counts map[utf8]int32, card utf8, cash bool",
		`{"id":18446744073709551615,"state":"PAID","counts":{"a":2},"card":"x",`+placed+`}`, `{"id":0,"state":"NEW","counts":{},"cash":true}`)
	expect("json", "id int64, price float64, placed timestampUTC, place {city utf8}, extra bool",
		`{"id":1,"price":2,`+placed+`}`, `{"id":2,"price":2.5,"extra":true}`)

	requireImportFrom(t, url)

	astray := schemas.NewRegistry(schemas.Config{URL: url + "/wrong", Timeout: time.Minute})
	decodetest.RequireOutage(t, decodetest.NewRows(t, "registry", nil, astray).Add(t.Context(), values["avro"][0]))
	stop()
	decodetest.RequireOutage(t, decodetest.NewRows(t, "registry", nil, registry).Add(t.Context(), []byte(decodetest.Frame(9999))))
}
