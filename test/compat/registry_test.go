//go:build compat

package compat

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/peers"
)

func TestConfluentsSerializersUseTheBuiltInRegistryAndTablesReadTheirRecords(t *testing.T) {
	l := startLakehouse(t, nil)
	var values map[string][][]byte
	output := run(t, peers.Serializers(patient(t), "-B", "../internal/peers/use_registry.py", l.URL(1)+"/registry"), "")
	require.NoError(t, json.Unmarshal([]byte(output), &values))

	var steps []step
	for _, topic := range []string{"avro", "protobuf", "json"} {
		createTopic(t, l.Addr(), topic, 1, map[string]string{
			"ursa.storage.enable": "true", "iceberg.enable": "true", "iceberg.value.format": "registry",
			"confluent.value.schema.validation": "true",
		})
		var records []*kgo.Record
		for _, value := range values[topic] {
			records = append(records, &kgo.Record{Value: value})
		}
		l.write(topic, records)
		steps = append(steps, step{"sql": `SELECT id::VARCHAR AS id, place.city AS city FROM tarn."default".` + topic})
	}
	results := l.query("avro", steps...)
	inOslo := func(id string) tableRow { return tableRow{"id": id, "city": "Oslo"} }
	requireRows(t, []tableRow{inOslo("1"), inOslo("1099511627776"), inOslo("3")}, results[0])
	requireRows(t, []tableRow{inOslo("18446744073709551615"), {"id": "0"}}, results[1])
	requireRows(t, []tableRow{inOslo("1"), {"id": "2"}}, results[2])
}

// requireImportFrom imports another registry twice, and checks that Tarn's then has each subject as that one does.
func requireImportFrom(t *testing.T, url string) {
	c, binary := startTarn(t), tarnBinary(t)
	schema := func(args ...string) string {
		return run(t, peers.Command(patient(t), binary, append([]string{"schema", "--bootstrap-server", c.Addr()}, args...)...), "")
	}
	require.Contains(t, schema("import", "--from", url), "found 0 there already")
	require.Contains(t, schema("import", "--from", url), "Imported 0 versions")
	require.Equal(t, schema("list", "--registry-url", url), schema("list"))
}
