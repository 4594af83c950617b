package decode_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/decode"
	"github.com/tarnlog/tarn/compaction/lake/decode/decodetest"
	"github.com/tarnlog/tarn/storage/batch"
)

const (
	guidText  = "30313233-3435-3637-3839-616263646566"
	guidFrame = "\x010123456789abcdef"
)

func idHeader(value string) batch.Header {
	return batch.Header{Key: []byte("__value_schema_id"), Value: []byte(value)}
}

// rowOf returns what a record of the topic "orders" becomes in a new table.
func (m *mockRegistry) rowOf(t *testing.T, value string, headers ...batch.Header) any {
	t.Helper()
	return m.rowIn(t, "orders", value, headers...)
}

func (m *mockRegistry) rowIn(t *testing.T, topic, value string, headers ...batch.Header) any {
	t.Helper()
	rows := decodetest.NewRowsWith(t, decode.Options{Topic: topic, ValueFormat: "registry", Registry: m.Registry}, nil)
	require.NoError(t, rows.Add(t.Context(), []byte(value), headers...))
	return decodetest.Finish(t, rows).Rows[0]
}

func TestASchemaIsNamedByIdOrGUIDInTheValueOrAHeader(t *testing.T) {
	t.Parallel()
	const two = proto3 + `message A { int32 a = 1; } message B { int32 n = 1; }`
	for name, test := range map[string]struct{ schemaType, text, indexes, body string }{
		"Avro that starts like a frame": {"AVRO", avroFields(`{"name":"z","type":["null"]},{"name":"n","type":"int"}`), "", "\x00\x0e"},
		"Protobuf":                      {"PROTOBUF", two, "\x02\x02", "\x08\x07"},
		"JSON":                          {"JSON", `{"properties":{"n":{"type":"integer"}}}`, "", `{"n":7}`},
	} {
		t.Run(name, func(t *testing.T) {
			m := startRegistry(t)
			m.serve("/schemas/guids/"+guidText, test.schemaType, test.text, nil)
			want := decodetest.ParseJSON(t, `{"n":7}`)
			for _, id := range []string{m.register(test.schemaType, test.text), guidFrame} {
				id += test.indexes
				require.Equal(t, want, m.rowOf(t, id+test.body))
				require.Equal(t, want, m.rowOf(t, test.body, idHeader(id)))
				require.Equal(t, want, m.rowOf(t, test.body, idHeader("stale"), idHeader(id), batch.Header{Key: []byte("__key_schema_id")}))
				require.Equal(t, want, m.rowOf(t, id+test.body, batch.Header{Key: []byte("__value_schema_id")}), "a null header is none")
			}
		})
	}
}

func TestAnEmptyValueWithAHeaderIsAMessageOfDefaults(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	id := m.register("PROTOBUF", proto3+`message M { int32 n = 1; }`)
	require.Equal(t, decodetest.ParseJSON(t, `{"n":0}`), m.rowOf(t, "", idHeader(id+"\x00")))
	require.Equal(t, decodetest.ParseJSON(t, `{"n":0}`), m.rowOf(t, "", idHeader(id)))
	err := decodetest.NewRows(t, "registry", nil, m.Registry).Add(t.Context(), []byte(id+"\x00"), idHeader("7"))
	require.IsType(t, &decode.Undecodable{}, err)
	require.ErrorContains(t, err, "the header __value_schema_id is not")
}

func TestAnIdAndItsReferencesAreLookedUpInTheTopicsContext(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	enum := func(symbol string) string { return `{"type":"enum","name":"E","symbols":["` + symbol + `"]}` }
	user := avroFields(`{"name":"e","type":"E"}`)
	m.share("E", "AVRO", enum("DEFAULT"))
	m.share(":.eu:E", "AVRO", enum("EU"))
	m.share(":.us:E", "AVRO", enum("US"))
	id := m.register("AVRO", user, "E")

	// One registry names the subject with the schema, and another only when asked.
	m.replies.Store("/schemas/ids/1?subject=eu-value", map[string]any{
		"schema": user, "subject": ":.eu:eu-value", "references": []any{map[string]any{"name": "E", "subject": "E", "version": 1}},
	})
	m.serve("/schemas/ids/1?subject=us-value", "AVRO", user, []string{"E"})
	m.replies.Store("/schemas/ids/1/versions?subject=us-value", []any{map[string]any{"subject": ":.us:us-value", "version": 1}})
	m.serve("/schemas/guids/"+guidText, "AVRO", user, []string{"E"})
	m.replies.Store("/schemas/guids/"+guidText+"/ids", []any{map[string]any{"context": ".eu", "id": 1}})

	for topic, symbol := range map[string]string{"eu": "EU", "us": "US", "other": "DEFAULT"} {
		require.Equal(t, map[string]any{"e": symbol}, m.rowIn(t, topic, id+"\x00"))
	}
	require.Equal(t, map[string]any{"e": "EU"}, m.rowOf(t, guidFrame+"\x00"))
}

func TestAnIdUnderAnotherSubjectIsFound(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	m.fault.Store(new(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("subject") {
			http.Error(w, `{"error_code":40403}`, http.StatusNotFound)
			return
		}
		_, _ = w.Write([]byte(`{"schema":"\"string\""}`))
	})))
	require.Equal(t, map[string]any{"value": "a"}, m.rowOf(t, decodetest.Frame(1)+"\x02a"))
}
