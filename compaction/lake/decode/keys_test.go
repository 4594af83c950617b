package decode_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/decode"
	"github.com/tarnlog/tarn/compaction/lake/decode/decodetest"
	"github.com/tarnlog/tarn/storage/batch"
)

func TestTheKeysColumnEvolvesAndNeverCostsARow(t *testing.T) {
	t.Parallel()
	p := newTopic(t, decode.Options{ValueFormat: "json", KeyFormat: "json"})
	p.does("put", `{"id":1}`, `{"_key_data":"mine"}`)
	p.does("put", "not JSON", `{"n":1}`)
	p.refuses("not valid JSON", `{"dropped":1}`, "{")
	p.commits("_key_data {id int64}, _key_data_2 utf8, n int64", `{"_key_data":{"id":1},"_key_data_2":"mine"}`, `{"n":1}`)

	p.does("put", `{"id":1.5,"zone":"a","zone":"b"}`, absent)
	p.does("put", `7`, `{"n":"odd"}`)
	p.does("put", absent, `{"_key_data":"mine"}`)
	fields := p.commits("_key_data {id float64, zone utf8, _rest map[utf8]utf8}, _key_data_2 utf8, n int64, _rest map[utf8]utf8",
		`{"_key_data":{"id":1.5,"zone":"b","_rest":{"zone#1":"\"a\""}}}`, `{"_rest":{"n":"\"odd\"","_key_data":"7"}}`, `{"_key_data_2":"mine"}`)
	path, _ := decode.ColumnPath(fields[:1], "_key_data.zone")
	require.Equal(t, []string{"_key_data", "zone"}, path)
}

func TestAFieldKeepsItsColumnWhenKeysComeToBeDecoded(t *testing.T) {
	t.Parallel()
	p := newTopic(t, decode.Options{ValueFormat: "json", KeyFormat: "json"}, arrow.Field{Name: "_key_data", Type: arrow.BinaryTypes.String})
	for range 2 {
		p.does("put", "1", `{"_key_data":"mine"}`)
		p.commits("_key_data utf8, _key_data_2 int64", `{"_key_data":"mine","_key_data_2":1}`)
	}
}

func TestRegistryKeysUseTheirOwnSubjectAndHeader(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	m.serve("/schemas/ids/1?subject=t-key", "", `{"type":"int","connect.name":"io.debezium.time.Date"}`, nil)
	m.serve("/schemas/ids/1?subject=t-value", "", `"string"`, nil)
	p := newTopic(t, decode.Options{Topic: "t", ValueFormat: "registry", KeyFormat: "registry", Registry: m.Registry})
	frame := decodetest.Frame(1)
	p.does("put", frame+avroLong(1), frame+avroBytes("a"))
	p.change(avroLong(2), absent, batch.Header{Key: []byte("__key_schema_id"), Value: []byte(frame)})
	p.does("put", decodetest.Frame(9)+"unknown", frame+avroBytes("b"))
	p.commits("_key_data date32, value utf8", `{"_key_data":"1970-01-02","value":"a"}`, `{"_key_data":"1970-01-03"}`, `{"value":"b"}`)

	m.fault.Store(new(http.HandlerFunc(http.NotFound)))
	_, err := p.Rows.Add(t.Context(), recordOf(decodetest.Frame(2)+"\x00", absent))
	decodetest.RequireOutage(t, err)
	require.Zero(t, p.Len())
}

func TestAKeyGoesWithARowThatDoesNotFitTheBatch(t *testing.T) {
	t.Parallel()
	p := newTopic(t, decode.Options{ValueFormat: "json", KeyFormat: "json"})
	for range 1 << 20 {
		p.AddNulls()
	}
	wide := `{"f":0`
	for i := range 200 {
		wide += fmt.Sprintf(`,"f%d":0`, i)
	}
	wide += "}"
	for _, record := range []batch.Record{recordOf(wide, `{"n":1}`), recordOf(`{"id":1}`, wide)} {
		_, err := p.Rows.Add(t.Context(), record)
		require.ErrorIs(t, err, decode.ErrFull)
	}
	p.Discard()
	p.does("put", "1", `{"n":1}`)
	p.commits("_key_data int64, n int64", `{"_key_data":1,"n":1}`)
}

func TestOnlyTimeFieldsBecomeTimes(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"json", "connect"} {
		options := decode.Options{ValueFormat: format, TimeFields: []string{"at", "order.day", "word", "old"}}
		p := newTopic(t, options, arrow.Field{Name: "old", Type: arrow.BinaryTypes.String})
		p.does("put", absent, `{"old":"2026-01-02","at":"2026-01-02T03:04:05+01:00","day":"2026-01-02","order":{"day":"2026-01-02"},"word":"soon"}`)
		p.does("put", absent, `{"at":"soon"}`)
		p.commits("old utf8, at timestampUTC, day utf8, order {day date32}, word utf8, _rest map[utf8]utf8",
			`{"old":"2026-01-02","at":"2026-01-02 02:04:05","day":"2026-01-02","order":{"day":"2026-01-02"},"word":"soon"}`,
			`{"_rest":{"at":"\"soon\""}}`)
	}
}
