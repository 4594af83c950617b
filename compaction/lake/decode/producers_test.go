package decode_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// These are made up, in the shapes that their producers document.
var producerSamples = map[string][]string{
	"webhooks": {
		`{"action":"opened","issue":{"id":2100000001,"labels":[],"milestone":null,"reactions":{"+1":0,"-1":0,"total_count":0}},
			"repository":{"id":7,"created_at":"2026-01-02T03:04:05Z","license":null,"topics":[]},"sender":{"login":"ada"}}`,
		`{"ref":"refs/heads/main","commits":[{"id":"a1","added":[],"modified":["a.go"]}],"forced":false,
			"repository":{"id":7,"created_at":1767323045,"license":{"key":"mit"},"organization":"acme"}}`,
		`{"action":"labeled","label":{"name":"bug"},"changes":{},"issue":{"id":2100000001,"labels":[{"name":"bug","default":true}]},
			"repository":{"organization":{"login":"acme"},"custom_properties":{"tier":["a","b"]}}}`,
		`{"id":88,"state":"success","commit":{"sha":"a1"},"repository":{"custom_properties":{"tier":"a"}},"environment":"prod"}`,
		`{"zen":"Keep it plain.","hook":{"config":{"insecure_ssl":"0"}},"environment":{"name":"prod"},"commit":"a1"}`,
		`{"hook":{"config":{"insecure_ssl":0}},"deployment":{"payload":""}}`, `{"deployment":{"payload":{"canary":0.1}}}`,
	},
	"CloudEvents": {
		`{"specversion":"1.0","id":"1","source":"/shop","type":"paid","time":"2026-01-02T03:04:05.123456789Z","sequence":1,"data":{"total":10}}`,
		`{"specversion":"1.0","id":"2","source":"/shop","type":"paid","sequence":"002","data":{"total":19.99}}`,
		`{"specversion":"1.0","id":"3","source":"/shop","type":"note","datacontenttype":"text/xml","data":"<a b=\"c\"/>"}`,
		`{"specversion":"1.0","id":"4","source":"/shop","type":"tick","subject":null,"data":1.5}`,
		`{"specversion":"1.0","id":"5","source":"/shop","type":"blob","data_base64":"AAE="}`,
		`[{"specversion":"1.0","id":"6","source":"/shop","type":"batch","data":[1,"a"]},{"specversion":"1.0","id":"7","data":true}]`,
	},
	"OpenTelemetry logs": {
		`{"resourceLogs":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"cart"}}]},"scopeLogs":[{"scope":{},
			"logRecords":[{"timeUnixNano":1767323045123456789,"severityNumber":9,"body":{"stringValue":"up"},
			"attributes":[{"key":"n","value":{"intValue":3}},{"key":"load","value":{"doubleValue":1}}]}]}]}]}`,
		`{"resourceLogs":[{"resource":{},"scopeLogs":[{"scope":{"name":"http"},"logRecords":[{"timeUnixNano":"1767323045123456790",
			"severityNumber":"SEVERITY_NUMBER_WARN","traceId":"","attributes":[{"key":"n","value":{"intValue":"4"}},
			{"key":"load","value":{"doubleValue":0.75}},{"key":"ratio","value":{"doubleValue":"NaN"}},{"key":"none","value":{}}],
			"body":{"kvlistValue":{"values":[{"key":"a","value":{"arrayValue":{"values":[{"kvlistValue":{"values":[{"key":"b",
			"value":{"arrayValue":{"values":[{"boolValue":true}]}}}]}}]}}}]}}}]}]}]}`,
		`{"body":"plain","attributes":{"http.status_code":200,"http_status_code":"200"}}`, `{"body":{"msg":"structured"}}`,
	},
	"Debezium": {
		`{"before":null,"after":{"id":1,"score":6,"tags":[],"photo":"AAE="},"source":{"lsn":26000000,"ts_ns":1767323045123456789},"op":"r"}`,
		`{"before":{"id":1,"score":null},"after":{"id":1,"score":6.5,"tags":["__debezium_unavailable_value"]},"op":"u","transaction":null}`,
		`{"schema":{"type":"struct","fields":[{"type":"int32","default":0,"field":"id"},{"type":"string","default":"free","field":"tier"},
			{"type":"boolean","default":false,"field":"paid"},{"type":"bytes","parameters":{"scale":"2","connect.decimal.precision":"10"}}]},
			"payload":{"after":{"id":1,"amount":{"scale":2,"value":"GAY="}},"op":"c"}}`,
		`{"schema":null,"payload":null}`, `{"id":1,"score":"NaN","__deleted":"false"}`, `null`,
	},
}

func TestCommonProducersMakeNoDeadLetters(t *testing.T) {
	t.Parallel()
	for name, documents := range producerSamples {
		t.Run(name, func(t *testing.T) {
			// Whichever comes first decides the columns' types.
			for first := range documents {
				require.Equal(t, len(documents), requireLossless(t, documents[first:], documents[:first]))
			}
		})
	}
}
