//go:build compat

package compat

import (
	"encoding/json"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/decode"
	"github.com/tarnlog/tarn/compaction/lake/decode/decodetest"
	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/internal/peers"
)

// withGUIDs returns the URL of a proxy that gives Apicurio the GUIDs that serialize_odd.py makes up: small ids, padded.
func withGUIDs(t *testing.T, registry string) string {
	target, err := url.Parse(registry)
	require.NoError(t, err)
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Path = strings.Replace(r.In.URL.Path, "/guids/00000000-0000-0000-0000-00000000000", "/ids/", 1)
		r.SetURL(target)
	}})
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func TestHeadersOddValuesAndNestedMessagesFromConfluentsSerializers(t *testing.T) {
	apicurio, _ := startApicurio(t)
	var problems strings.Builder
	serialize := peers.Serializers(t.Context(), "../internal/peers/serialize_odd.py", apicurio)
	serialize.Stderr = &problems
	output, err := serialize.Output()
	require.NoError(t, err, problems.String())
	var records map[string][]batch.Record
	require.NoError(t, json.Unmarshal(output, &records))

	// The first server is down, so the second has to stand in.
	down, err := peers.FreeAddresses(1)
	require.NoError(t, err)
	registry := schemas.NewRegistry(schemas.Config{URL: "http://" + down[0] + "," + withGUIDs(t, apicurio), Timeout: time.Minute})
	for topic, want := range map[string][]string{
		"odd-avro":     {`{"note":"n","_rest":{"token":"\"\"","until":"9223372036825200000","closes":"86400000000"}}`},
		"odd-protobuf": {`{"counts":{"a":1}}`, `{"first":1}`, `{"second":2}`, `{"third":"3"}`},
	} {
		require.Len(t, records[topic], 2*len(want), "each with an id in its value, and with a GUID in a header")
		rows := decodetest.NewRowsWith(t, decode.Options{Topic: topic, ValueFormat: "registry", Registry: registry}, nil)
		for _, record := range records[topic] {
			require.NoError(t, rows.Add(t.Context(), record.Value, record.Headers...))
		}
		for i, row := range decodetest.Finish(t, rows).Rows {
			require.Equal(t, decodetest.ParseJSON(t, want[i%len(want)]), row, "record %d of %s", i, topic)
		}
	}
}
