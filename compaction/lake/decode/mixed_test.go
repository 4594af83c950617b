package decode_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/decode"
	"github.com/tarnlog/tarn/compaction/lake/decode/decodetest"
)

// jumble makes Connect's schemas, and values that take no notice of them.
type jumble struct{ *rand.Rand }

func (j jumble) oneOf(choices ...string) string { return choices[j.IntN(len(choices))] }

func (j jumble) schema(depth int) string {
	switch j.IntN(3 + 3*depth) {
	case 0:
		return fmt.Sprintf(`"type":"struct","fields":[{"field":"a",%s},{"field":"b",%s}]`, j.schema(depth+1), j.schema(depth+1))
	case 1:
		return `"type":"array","items":{` + j.schema(depth+1) + `}`
	case 2:
		return `"type":"map","keys":{` + j.schema(9) + `},"values":{` + j.schema(depth+1) + `}`
	}
	return j.oneOf(`"type":"int32"`, `"type":"int64"`, `"type":"float"`, `"type":"double"`, `"type":"string"`, `"type":"bytes"`, `"type":"boolean"`,
		connectDecimal(`"scale":"2"`), connectDecimal(`"scale":"0","connect.decimal.precision":"3"`), connectDecimal(`"scale":"50"`),
		named("int32", "io.debezium.time.Date"), named("int64", "io.debezium.time.NanoTimestamp"), named("int64", "io.debezium.time.NanoTime"),
		named("string", "io.debezium.time.ZonedTimestamp"), named("string", "io.debezium.data.Uuid"), named("string", "io.debezium.data.Json"),
		named("struct", "io.debezium.data.VariableScaleDecimal"))
}

func (j jumble) value(depth int) string {
	switch j.IntN(3 + 3*depth) {
	case 0:
		return fmt.Sprintf(`{"a":%s,%q:%s}`, j.value(depth+1), j.oneOf("a", "b", "b", "c"), j.value(depth+1))
	case 1:
		return "[" + j.value(depth+1) + "," + j.value(depth+1) + "]"
	case 2:
		return "[[" + j.value(9) + "," + j.value(depth+1) + "]]"
	}
	return j.oneOf(`null`, `true`, `1`, `-1001`, `2.5`, `9223372036854775807`, `1e40`, `""`, `"Jw8="`, `"NaN"`, `"7"`, `{}`, `[]`,
		`"2026-01-02T03:04:05.000000007Z"`, `"`+someUUID+`"`, `"`+unavailable+`"`, `{"scale":1,"value":"AQ=="}`)
}

func (j jumble) record() string {
	if j.IntN(4) == 0 {
		return j.value(0)
	}
	return `{"schema":{` + j.schema(0) + `},"payload":` + j.value(0) + `}`
}

func TestRecordsThatStrayFromEverChangingSchemasMakeSoundRows(t *testing.T) {
	t.Parallel()
	for seed := range uint64(200) {
		j := jumble{rand.New(rand.NewPCG(seed, 1))}
		options := decode.Options{Mode: j.oneOf("append", "upsert"), ValueFormat: "connect", KeyFormat: "connect", TimeFields: []string{"a", "a.b"}}
		var known []arrow.Field
		for range 2 {
			rows, puts := decodetest.NewRowsWith(t, options, known), 0
			for range 6 {
				key, value := j.record(), j.record()
				change, err := rows.Rows.Add(t.Context(), recordOf(key, value))
				if err != nil && options.Mode == "upsert" && strings.Contains(err.Error(), "has no key") {
					continue
				}
				require.NoError(t, err, "seed %d: %s %s", seed, key, value)
				require.True(t, utf8.Valid(change.Identity))
				if change.Op == decode.Put {
					puts++
				}
			}
			b := decodetest.Finish(t, rows)
			require.Len(t, b.Rows, puts)
			decodetest.RequireEvolved(t, arrow.StructOf(known...), arrow.StructOf(b.Fields...))
			known = b.Fields
		}
	}
}
