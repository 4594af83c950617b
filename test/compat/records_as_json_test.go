//go:build compat

package compat

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/peers"
)

// The script itself requires that Confluent's deserializers read back what --encode made of these lines.
func TestDecodeAndEncodeAgreeWithConfluentsSerializers(t *testing.T) {
	t.Parallel()
	c := startTarn(t)
	script := peers.Serializers(patient(t), "drivers/records_as_json.py", tarnBinary(t), c.Addr(), c.URL(1)+"/registry")
	var printed map[string]string
	require.NoError(t, json.Unmarshal([]byte(run(t, script, "")), &printed))

	for topic, line := range map[string]string{
		"avro": `{"id":9223372036854775807,"raw":"AP8=","ratio":"NaN","total":"-12345678901234567890.12","day":"1990-01-02",` +
			`"at":"2024-01-02T03:04:05.000006Z","either":[null,{"string":"7"},{"long":7}]}`,
		"json": `{"id":9223372036854775807,"name":"Zoë"}`,
		"protobuf": `{"id":"18446744073709551615","raw":"/w==","price":{"cents":"-5"},"at":"1970-01-01T00:00:01Z",` +
			`"gift":false,"ratios":{"1":"Infinity"}}`,
	} {
		assert.Equal(t, line, printed[topic])
		assert.Equal(t, line, printed[topic+"-header"])
	}
}
