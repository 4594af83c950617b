package commands

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

const (
	orderKey   = `{"type":"record","name":"Key","fields":[{"name":"id","type":"string"}]}`
	orderValue = `{"type":"record","name":"Order","fields":[{"name":"n","type":"long"},
		{"name":"total","type":["null",{"type":"bytes","logicalType":"decimal","precision":6,"scale":2}],"default":null}]}`
)

func register(t *testing.T, c *tarntest.Cluster, subject string, typ sr.SchemaType, text string) {
	client, err := sr.NewClient(sr.URLs(c.URL(1) + "/registry"))
	require.NoError(t, err)
	_, err = client.CreateSchema(t.Context(), subject, sr.Schema{Type: typ, Schema: text})
	require.NoError(t, err)
}

// withOrders starts a cluster whose topic t has the schema 1 for values, and 2 for keys.
func withOrders(t *testing.T) (shell, *tarntest.Cluster) {
	sh, c := newShell(t)
	sh.run("topic create t --partitions 1")
	register(t, c, "t-value", sr.TypeAvro, orderValue)
	register(t, c, "t-key", sr.TypeAvro, orderKey)
	return sh, c
}

func TestWhatDecodePrintsEncodeTakesBack(t *testing.T) {
	sh, c := withOrders(t)
	const lines = `{"id":"a:b"}:{"n":9007199254740993,"total":"99.99"}` + "\n" + `:{"n":2,"total":null}` + "\n" + `{"id":"gone"}:null` + "\n"
	sh.pipe("\ufeff"+strings.ReplaceAll(lines, "\n", "\r\n\r\n"), "produce t --encode --key-separator :")
	printed := sh.run("consume t --from-beginning -e --decode --key-separator :")
	require.Equal(t, lines, printed)

	sh.run("topic create copy --partitions 1")
	sh.pipe(printed, "produce copy --encode --key-separator : --subject t-value --key-subject t-key --registry-url "+c.URL(1)+"/registry")
	originals, copies := rig.ConsumeRecords(t, c, "t", 3), rig.ConsumeRecords(t, c, "copy", 3)
	for i, original := range originals {
		assert.Equal(t, original.Key, copies[i].Key)
		assert.Equal(t, original.Value, copies[i].Value)
	}
	assert.Equal(t, "\x00\x00\x00\x00\x01\x04\x00", string(originals[1].Value))
	assert.Nil(t, originals[1].Key)
	assert.Nil(t, originals[2].Value)

	assert.Contains(t, sh.run("consume t --from-beginning --max-messages 1 --decode --json"),
		`"key":{"id":"a:b"},"value":{"n":9007199254740993,"total":"99.99"},`+
			`"key_schema":{"id":2,"type":"AVRO"},"value_schema":{"id":1,"type":"AVRO"}}`)
}

func TestKeysWithoutASubjectStayTextBesideAChosenMessage(t *testing.T) {
	sh, c := newShell(t)
	register(t, c, "t-value", sr.TypeProtobuf, `syntax = "proto3"; package p; message A {} message B { string s = 1; }`)
	sh.pipe(`plain={"s":"x"}`, "produce t --encode --message B --key-separator =")
	assert.Equal(t, "plain\t"+`{"s":"x"}`+"\n", sh.run("consume t --from-beginning -e --decode --print-keys"))
	assert.Contains(t, sh.run("consume t --from-beginning -e --decode --json"), `"type":"PROTOBUF","message":"p.B"`)
}

func TestEncodeNamesTheLineAndTheField(t *testing.T) {
	sh, _ := withOrders(t)
	sh.fails("{\"n\":1}\n\n{\"n\":2,\"total\":1.001}\n{\"n\":3}\n", "produce t --encode",
		"line 3 does not suit schema 1: field total: expected a decimal of up to 4 digits before the point and 2 after it, "+
			"and got 1.001; 1 record stored")
	sh.fails(`a={"n":1}`, "produce t --encode --key-separator =", "the key of line 1 does not suit schema 2: it is not valid JSON")
	sh.fails("{}", "produce other --encode", `no such subject as "other-value"`)
	sh.fails("{}", "produce t --encode --message M", "only Protobuf has messages")
	sh.fails("{}", "produce t --subject t-value", "--subject needs --encode")
	sh.fails("{}", "produce t --encode --raw", "cannot be used with --raw")
	sh.fails("", "consume t --registry-url http://localhost", "needs --decode")
	assert.Equal(t, `{"n":1,"total":null}`+"\n", sh.run("consume t --from-beginning -e --decode"))
	assert.NotContains(t, sh.run("topic list"), "other")
}

func TestDecodeLosesNoRecord(t *testing.T) {
	sh, _ := withOrders(t)
	sh.pipe("plain\n\x00\x00\x00\x00\x63unknown\n\x00\x00\x00\x00\x01\x04\x00\n", "produce t --raw")

	// A registry's outage stops the command before the record, which the group therefore gets again.
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	defer down.Close()
	const consume = "consume t --from-beginning -e --group g --decode"
	var out bytes.Buffer
	require.ErrorContains(t, sh.exec(t.Context(), consume+" --registry-url "+down.URL, nil, &out), "502 Bad Gateway")
	assert.True(t, strings.HasSuffix(out.String(), "it names no schema\nplain\n"), out.String())

	out.Reset()
	require.ErrorContains(t, sh.exec(t.Context(), consume+" --json", nil, &out), "1 value could not be decoded")
	assert.NotContains(t, out.String(), "plain")
	assert.Contains(t, out.String(), `cunknown","value_error":"schema 99 cannot be used: the registry does not have it"}`)
	assert.Contains(t, out.String(), `"value":{"n":2,"total":null}`)
}

func TestTheConsoleShowsJSON(t *testing.T) {
	sh, c := withOrders(t)
	const key, value = `{"id":"a"}`, `{"n":9007199254740993,"total":"0.50"}`
	sh.pipe(key+"="+value, "produce t --encode --key-separator =")
	sh.pipe("\x00\x00\x00\x00\x63", "produce t --raw")
	_, answer := rig.HTTPGet(t, c.URL(1)+"/api/v1/topics/t/records")
	assert.Contains(t, answer, `"end_offset":2`)
	assert.Contains(t, answer, `"json":`+strconv.Quote(value)+`,"schema":{"id":1,"type":"AVRO"}`)
	assert.Contains(t, answer, `"json":`+strconv.Quote(key)+`,"schema":{"id":2,"type":"AVRO"}`)
	assert.Contains(t, answer, `"base64":"AAAAAGM=","decode_error":"schema 99 cannot be used`)
}
