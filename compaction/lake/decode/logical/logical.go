// Package logical knows the types that Kafka Connect and Debezium send as plainer ones, such as a date as a
// count of days. It says which column each deserves, and reads its values.
package logical

import (
	"github.com/go-faster/jx"
	"github.com/google/uuid"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// The names of the decimals.
const (
	Decimal              = "org.apache.kafka.connect.data.Decimal"
	VariableScaleDecimal = "io.debezium.data.VariableScaleDecimal"
)

// counts are the types that are sent as an integer.
var counts = map[string]*tape.Logical{
	"org.apache.kafka.connect.data.Date":      date,
	"org.apache.kafka.connect.data.Time":      timeOfDay(millisecond),
	"org.apache.kafka.connect.data.Timestamp": timestamp(tape.TimestampTz, millisecond),
	"io.debezium.time.Date":                   date,
	"io.debezium.time.Time":                   timeOfDay(millisecond),
	"io.debezium.time.MicroTime":              timeOfDay(microsecond),
	"io.debezium.time.NanoTime":               timeOfDay(nanosecond),
	"io.debezium.time.Timestamp":              timestamp(tape.Timestamp, millisecond),
	"io.debezium.time.MicroTimestamp":         timestamp(tape.Timestamp, microsecond),
	"io.debezium.time.NanoTimestamp":          timestamp(tape.Timestamp, nanosecond),
}

// texts are the types that are sent as a string.
var texts = map[string]*tape.Logical{
	"io.debezium.time.ZonedTimestamp": timestamp(tape.TimestampTz, noUnit),
	"io.debezium.time.IsoTimestamp":   timestamp(tape.Timestamp, noUnit),
	"io.debezium.time.IsoDate":        date,
	"io.debezium.data.Uuid":           uuidText,
	"io.debezium.data.Json":           meaning(tape.JSON, readJSONText),
}

var uuidText = meaning(tape.UUID, readUUID)

// Named returns what values mean that Connect gives that name and those parameters, and that are sent as that
// kind. It is nil for a type that is best left as it is sent, as years, durations, enums and bits are.
func Named(name string, parameters map[string]string, sent tape.Kind) *tape.Logical {
	switch {
	case name == Decimal && sent != tape.Decimal && sent < tape.Struct:
		return DecimalOf(parameters["connect.decimal.precision"], parameters["scale"], sent)
	case name == VariableScaleDecimal && sent == tape.Struct:
		return variableScaleDecimal
	case sent == tape.Int, sent == tape.Long:
		return counts[name]
	case sent == tape.String:
		return texts[name]
	}
	return nil
}

func meaning(kind tape.Kind, read func(tape.Value, *tape.Scratch) (tape.Token, bool)) *tape.Logical {
	return &tape.Logical{Type: &tape.Type{Kind: kind}, Read: read}
}

func readUUID(v tape.Value, scratch *tape.Scratch) (tape.Token, bool) {
	if v.Token().Kind != tape.String {
		return tape.Token{}, false
	}
	id, err := uuid.ParseBytes(v.Token().Bytes)
	return tape.Token{Kind: tape.UUID, Bytes: scratch.Keep(append(*scratch, id[:]...))}, err == nil
}

func readJSONText(v tape.Value, _ *tape.Scratch) (tape.Token, bool) {
	text := v.Token().Bytes
	return tape.Token{Kind: tape.JSON, Bytes: text}, v.Token().Kind == tape.String && jx.Valid(text)
}

// Parameters returns the members of a JSON object as text.
func Parameters(object tape.Value) map[string]string {
	if !object.IsStruct() {
		return nil
	}
	parameters := map[string]string{}
	for at := object.At + 1; at < int(object.Token().End); at = int(object.Tokens[at].End) {
		parameters[string(object.Tokens[at].Key)] = string(object.Tokens[at].Bytes)
	}
	return parameters
}
