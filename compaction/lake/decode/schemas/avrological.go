package schemas

import (
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/google/uuid"

	"github.com/tarnlog/tarn/compaction/lake/decode/logical"
	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// avroLogicalTypes is keyed by the underlying and the logical type. Iceberg v2 has no nanoseconds,
// so those stay longs.
var avroLogicalTypes = map[[2]string]struct {
	kind   tape.Kind
	micros int64
}{
	{"int", "date"}:                    {tape.Date, logical.MicrosPerDay},
	{"int", "time-millis"}:             {tape.Time, 1000},
	{"long", "time-micros"}:            {tape.Time, 1},
	{"long", "timestamp-millis"}:       {tape.TimestampTz, 1000},
	{"long", "timestamp-micros"}:       {tape.TimestampTz, 1},
	{"long", "local-timestamp-millis"}: {tape.Timestamp, 1000},
	{"long", "local-timestamp-micros"}: {tape.Timestamp, 1},
	{"string", "uuid"}:                 {tape.UUID, 0},
}

// applyLogicalType ignores one that is unknown or invalid, as Avro's specification demands.
func (n *avroNode) applyLogicalType(underlying string, schema map[string]any) {
	name, _ := schema["logicalType"].(string)
	standard, known := avroLogicalTypes[[2]string{underlying, name}]
	switch {
	case known:
		n.typ.Kind, n.micros = standard.kind, standard.micros
		n.typ.UnitMicros = standard.micros
	case name == "uuid" && n.wire == avroFixed && n.size == 16:
		n.typ.Kind = tape.UUID
	case name == "decimal" && n.typ.Kind == tape.Binary:
		n.applyDecimal(schema)
	}
}

// applyConnectName reads the name that Connect's converters give a logical type, for which Avro may have none.
func (n *avroNode) applyConnectName(schema map[string]any) {
	name, _ := schema["connect.name"].(string)
	given, _ := schema["connect.parameters"].(map[string]any)
	parameters := map[string]string{}
	for key, value := range given {
		parameters[key] = fmt.Sprint(value)
	}
	n.typ.Logical = logical.Named(name, parameters, n.typ.Kind)
}

func (n *avroNode) applyDecimal(schema map[string]any) {
	precision, _ := wholeNumber(schema["precision"])
	scale, isWhole := wholeNumber(schema["scale"])
	if precision == 0 || scale > precision || (!isWhole && schema["scale"] != nil) {
		return
	}
	if n.wire == avroFixed && float64(precision) > float64(8*n.size-1)*math.Log10(2) {
		return // Its bytes cannot hold that many digits.
	}
	n.isDecimal = true
	*n.typ = tape.Type{Kind: tape.Decimal, Precision: precision, Scale: scale}
	if precision > tape.MaxDecimalDigits {
		n.typ.Kind = tape.String
	}
}

// integerToken returns the token for an int or a long.
func (n *avroNode) integerToken(value int64) tape.Token {
	fits := n.wire == avroLong || value == int64(int32(value))
	switch {
	case n.typ.Kind == tape.Time:
		fits = value >= 0 && value < logical.MicrosPerDay/n.micros
	case n.micros != 0:
		fits = value >= -logical.MaxMicros/n.micros && value <= logical.MaxMicros/n.micros
	}
	switch {
	case !fits:
		return tape.UnfitToken("%d", value)
	case n.micros == 0 || n.typ.Kind == tape.Date:
		return tape.Token{Kind: n.typ.Kind, Int: value}
	}
	return tape.Token{Kind: n.typ.Kind, Int: value * n.micros}
}

// bytesToken returns the token for a string, bytes or a fixed.
func (n *avroNode) bytesToken(raw []byte) tape.Token {
	switch {
	case n.isDecimal:
		return decimalToken(raw, n.typ)
	case n.typ.Kind == tape.String:
		return tape.TextToken(raw)
	case n.typ.Kind == tape.UUID && n.wire == avroBytes:
		id, err := uuid.ParseBytes(raw)
		if err != nil {
			text := tape.Tape{tape.TextToken(raw)}
			return tape.Token{Kind: tape.Unfit, Bytes: text.AppendJSON(nil, 0)}
		}
		return tape.Token{Kind: tape.UUID, Bytes: id[:]}
	}
	return tape.Token{Kind: n.typ.Kind, Bytes: raw}
}

func decimalToken(raw []byte, typ *tape.Type) tape.Token {
	if typ.Kind == tape.Decimal {
		if unscaled := logical.TwosComplement(raw); unscaled.BitLen() < 128 {
			if value := decimal128.FromBigInt(unscaled); value.FitsInPrecision(typ.Precision) {
				return tape.DecimalToken(value, typ.Scale)
			}
		}
	}
	digits, ok := logical.DecimalText(raw, typ.Scale)
	switch {
	case !ok:
		return tape.UnfitBytes(raw)
	case typ.Kind == tape.Decimal:
		return tape.Token{Kind: tape.Unfit, Bytes: digits}
	}
	return tape.Token{Kind: tape.String, Bytes: digits}
}
