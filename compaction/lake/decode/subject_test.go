package decode_test

import (
	"net/http"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/decode"
	"github.com/tarnlog/tarn/compaction/lake/decode/decodetest"
)

// typedBy makes a schema the latest of a subject, and returns the options that name that.
func (m *mockRegistry) typedBy(kind, schema string) decode.Options {
	m.serve("/subjects/shop/orders/versions/latest", kind, schema, nil)
	return decode.Options{ValueFormat: "json", ValueSubject: "shop/orders", Registry: m.Registry}
}

func TestAnAvroSubjectGivesPlainJSONItsTypes(t *testing.T) {
	t.Parallel()
	p := newTopic(t, startRegistry(t).typedBy("AVRO", avroFields(`{"name":"n","type":"int"},{"name":"note","type":["null","string"]},
		{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},
		{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":6,"scale":2}},
		{"name":"either","type":["null","long","string"]},
		{"name":"next","type":["null",{"type":"record","name":"Link","fields":[{"name":"to","type":["null","Link"]}]}]}`)))
	p.does("put", absent, `{"n":1,"note":"a","at":"2026-01-02T03:04:05Z","price":"1.5","either":"x","next":{"to":{"to":null}}}`)
	p.does("put", absent, `{"note":{"string":"b"},"at":1500,"price":2,"either":{"long":3},"more":true}`)
	p.does("put", absent, `{"n":"many","either":4}`)
	p.refuses("not valid JSON", absent, "{")
	p.commits("n int32, note utf8, at timestampUTC, price decimal(6,2), either {long int64, string utf8}, next {to utf8}, more bool, _rest map[utf8]utf8",
		`{"n":1,"note":"a","at":"2026-01-02 03:04:05","price":1.50,"either":{"string":"x"},"next":{"to":"{\"to\":null}"}}`,
		`{"note":"b","at":"1970-01-01 00:00:01.5","price":2.00,"either":{"long":3},"more":true}`,
		`{"either":{"long":4},"_rest":{"n":"\"many\""}}`)
}

func TestAProtobufSubjectReadsProtobufsJSON(t *testing.T) {
	t.Parallel()
	p := newTopic(t, startRegistry(t).typedBy("PROTOBUF", proto3+`import "google/protobuf/timestamp.proto";
		message M { int64 order_id = 1; google.protobuf.Timestamp made_at = 2; bytes hash = 3; map<int32, float> rates = 4; }`))
	p.does("put", absent, `{"orderId":"9007199254740993","madeAt":"2026-01-02T03:04:05.000000007Z","hash":"AQ==","rates":{"2":0.1}}`)
	p.does("put", absent, `{"order_id":2}`)
	p.commits("order_id int64, made_at timestampUTC, hash binary, rates map[int32]float32, made_at_nanos int32",
		`{"order_id":9007199254740993,"made_at":"2026-01-02 03:04:05","made_at_nanos":7,"hash":"0x01","rates":{"2":0.1}}`, `{"order_id":2}`)
}

func TestASubjectLeavesOlderColumnsTheirValues(t *testing.T) {
	t.Parallel()
	const instant = `{"type":"long","logicalType":"timestamp-millis"}`
	options := startRegistry(t).typedBy("AVRO", avroFields(`{"name":"ms","type":`+instant+`},{"name":"at","aliases":["text"],"type":`+instant+`}`))
	p := newTopic(t, options, arrow.Field{Name: "ms", Type: arrow.PrimitiveTypes.Int64}, arrow.Field{Name: "text", Type: arrow.BinaryTypes.String})
	p.does("put", absent, `{"ms":1500,"at":"2026-01-02T03:04:05+01:00"}`)
	column, _ := p.ColumnOf("at")
	require.Equal(t, "text", column)
	p.commits("ms int64, text utf8", `{"ms":1500,"text":"2026-01-02T03:04:05+01:00"}`)
}

func TestUnderDebeziumASubjectMayDescribeTheRow(t *testing.T) {
	t.Parallel()
	options := startRegistry(t).typedBy("AVRO", avroFields(`{"name":"born","type":{"type":"int","logicalType":"date"}}`))
	options.Mode = "debezium"
	p := newTopic(t, options)
	p.does("put k", "k", event("c", "null", `{"born":1}`))
	p.commits("born date32", `{"born":"1970-01-02"}`)
}

func TestATableWaitsForItsSubjectAndThenFollowsIt(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	p := newTopic(t, decode.Options{ValueFormat: "json", ValueSubject: "shop/orders", Registry: m.Registry})
	for range 100 {
		err := p.Add(t.Context(), []byte(`{"day":"2026-01-02"}`))
		require.IsType(t, &decode.Blocked{}, err)
		require.ErrorContains(t, err, "Register a schema under it")
	}
	require.Less(t, m.requests.Load(), int64(50))
	p.commits("")

	m.typedBy("JSON", `{"properties":{"day":{"type":"string","format":"date"}}}`)
	p.does("put", absent, `{"day":"2026-01-02"}`)
	p.commits("day date32", `{"day":"2026-01-02"}`)
	m.typedBy("JSON", `{"properties":{"total":{"type":"number"}}}`)
	p.does("put", absent, `{"total":1}`)
	p.commits("day date32, total float64", `{"total":1}`)

	m.fault.Store(new(http.HandlerFunc(http.NotFound)))
	decodetest.RequireOutage(t, p.Add(t.Context(), []byte(`{}`)))
}
