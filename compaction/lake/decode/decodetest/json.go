package decodetest

import (
	"encoding/json"
	"math/big"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"
)

var (
	someKeys = []string{"a", "A", "a.b", "a_b", "a_double", "a_json", "", "_rest", "_key", "é", `q\"`, "n", "l", "o"}
	// The earlier numbers are drawn more often, so that columns go through their types one at a time.
	someNumbers = []string{
		"0", "1", "-7", "-0", "2.0", "0.1", "-2.5e-3", "9007199254740993", "1e21", "9223372036854775807",
		"18446744073709551615", "0.30000000000000004", "1e999", "3.14159265358979323846", "1e-30", "12345678901234567.89",
	}
	someScalars = []string{"null", "true", "false", `""`, `"x"`, `"\u0000\\\ud83d\ude00"`, "[]", "{}"}
)

// DriftingJSON makes an object whose keys mostly keep to one type each. Choose returns a number below n.
func DriftingJSON(choose func(n int) int) string { return drawJSON(choose, 0, 0) }

func drawJSON(choose func(n int) int, sort, depth int) string {
	if depth > 0 && choose(10) == 9 {
		sort = choose(6)
	}
	var members []string
	switch {
	case sort == 1 || depth > 4:
		return someNumbers[choose(1+choose(len(someNumbers)))]
	case sort == 0:
		for i := choose(len(someKeys)); i < len(someKeys); i += 1 + choose(len(someKeys)) {
			members = append(members, `"`+someKeys[i]+`":`+drawJSON(choose, (i+1)%6, depth+1))
		}
		return "{" + strings.Join(members, ",") + "}"
	case sort <= 4:
		for range choose(4) {
			members = append(members, drawJSON(choose, sort-2, depth+1))
		}
		return "[" + strings.Join(members, ",") + "]"
	}
	return someScalars[choose(len(someScalars))]
}

// RowsOf returns the rows of a batch as Finish does.
func RowsOf(batch arrow.RecordBatch) []map[string]any {
	rows := make([]map[string]any, batch.NumRows())
	for row := range rows {
		rows[row] = map[string]any{}
		for i, values := range batch.Columns() {
			if values.IsValid(row) {
				rows[row][batch.ColumnName(i)] = valueAt(values, row)
			}
		}
	}
	return rows
}

// RequireGivesBack checks a row against its document, knowing only what docs/reference/value-formats.md says:
// each field is in its one column if it suits that, and otherwise in _rest, and nothing else is there.
func RequireGivesBack(t require.TestingT, document string, fields []arrow.Field, row map[string]any) {
	sent := ParseJSON(t, strings.TrimPrefix(document, "\uFEFF"))
	if _, isObject := sent.(map[string]any); !isObject {
		sent = map[string]any{"_root": sent}
	}
	checker{t, document}.match(sent, arrow.StructOf(fields...), false, row)
}

type checker struct {
	t        require.TestingT
	document string
}

func (c checker) equal(sent, stored any) {
	require.Equal(c.t, canonical(sent), canonical(stored), "%.500s", c.document)
}

func (c checker) match(sent any, dataType arrow.DataType, isText bool, stored any) {
	_, isString := sent.(string)
	switch v := stored.(type) {
	case []any:
		require.IsType(c.t, v, sent, "%.500s", c.document)
		require.Len(c.t, sent, len(v), "%.500s", c.document)
		for i, element := range sent.([]any) {
			c.match(element, dataType.(*arrow.ListType).Elem(), isText, v[i])
		}
	case map[string]any:
		require.IsType(c.t, v, sent, "%.500s", c.document)
		c.matchObject(sent.(map[string]any), dataType.(*arrow.StructType), v)
	case string:
		if isText || !isString {
			stored = ParseJSON(c.t, v)
		}
		c.equal(sent, stored)
	default:
		c.equal(sent, stored)
	}
}

func (c checker) matchObject(sent map[string]any, dataType *arrow.StructType, stored map[string]any) {
	rest, _ := stored["_rest"].(map[string]any)
	for key, text := range rest {
		c.equal(sent[key], ParseJSON(c.t, text.(string)))
	}
	columns := map[string]string{}
	for _, field := range dataType.Fields() {
		key, how := field.Name, Doc(field)
		if said, ok := strings.CutPrefix(how, "From field "); ok {
			quoted, _ := strconv.QuotedPrefix(said)
			key, _ = strconv.Unquote(quoted)
			how = said[len(quoted):]
		}
		if field.Name == "_rest" {
			continue
		}
		require.Empty(c.t, columns[key], "%q has two columns", key)
		columns[key] = field.Name
		if rest[key] == nil {
			c.match(sent[key], field.Type, strings.Contains(how, "as JSON text"), stored[field.Name])
			continue
		}
		require.Nil(c.t, stored[field.Name], "%q is stored twice: %.500s", key, c.document)
		require.False(c.t, !isBlank(sent[key]) && suits(sent[key], field.Type), "%q suits its column: %.500s", key, c.document)
	}
	for key, value := range sent {
		require.True(c.t, value == nil || columns[key] != "" || rest[key] != nil, "%q is lost: %.500s", key, c.document)
		for other, name := range columns {
			require.False(c.t, columns[key] != "" && other != key && strings.EqualFold(name, key), "%q names the column of %q", key, other)
		}
	}
}

// isBlank reports whether a value shows no type, and so may have come before its column.
func isBlank(value any) bool {
	blank := true
	switch v := value.(type) {
	case []any:
		for _, element := range v {
			blank = blank && isBlank(element)
		}
	case map[string]any:
		for _, member := range v {
			blank = blank && isBlank(member)
		}
	default:
		return value == nil
	}
	return blank
}

func suits(value any, dataType arrow.DataType) bool {
	if value == nil || dataType.ID() == arrow.STRING {
		return true
	}
	switch v := value.(type) {
	case bool:
		return dataType.ID() == arrow.BOOL
	case map[string]any:
		return dataType.ID() == arrow.STRUCT
	case json.Number:
		return numberSuits(v, dataType)
	case []any:
		list, all := dataType.(*arrow.ListType)
		for _, element := range v {
			all = all && suits(element, list.Elem())
		}
		return all
	}
	return false
}

func numberSuits(n json.Number, dataType arrow.DataType) bool {
	double, err := n.Float64()
	if err != nil || hasVastExponent(n) {
		return false
	}
	exact, _ := new(big.Rat).SetString(string(n))
	isSmall := exact.Num().BitLen() <= 53
	isInteger := !strings.ContainsAny(string(n), ".eE")
	switch t := dataType.(type) {
	case *arrow.Int64Type:
		return exact.IsInt() && (isSmall || isInteger && exact.Num().IsInt64())
	case *arrow.Float64Type:
		return (isSmall || !isInteger) && canonical(n) == canonical(json.Number(strconv.FormatFloat(double, 'e', -1, 64)))
	case *arrow.Decimal128Type:
		shift, _ := new(big.Rat).SetString("1e" + strconv.Itoa(int(t.Scale)))
		exact.Abs(exact.Mul(exact, shift))
		return exact.IsInt() && len(exact.Num().String()) <= int(t.Precision)
	}
	return false
}

func hasVastExponent(n json.Number) bool {
	_, exponent, _ := strings.Cut(strings.ToLower(string(n)), "e")
	return len(strings.TrimLeft(exponent, "+-0")) > 3
}

// canonical returns a value in which equal numbers are written alike.
func canonical(value any) any {
	switch v := value.(type) {
	case map[string]any:
		object := map[string]any{}
		for key, member := range v {
			object[key] = canonical(member)
		}
		return object
	case []any:
		list := []any{}
		for _, element := range v {
			list = append(list, canonical(element))
		}
		return list
	case json.Number:
		mantissa, _, _ := strings.Cut(strings.ToLower(string(v)), "e")
		digits := strings.Trim(strings.ReplaceAll(mantissa, ".", ""), "-0")
		if digits == "" {
			return json.Number("0")
		}
		if hasVastExponent(v) {
			return v
		}
		exact, _ := new(big.Rat).SetString(string(v))
		// C prints a double with more digits than it needs.
		if double, err := v.Float64(); err == nil && len(digits) <= 17 {
			if longhand, _ := new(big.Rat).SetString(strconv.FormatFloat(double, 'e', len(digits)-1, 64)); longhand.Cmp(exact) == 0 {
				exact.SetString(strconv.FormatFloat(double, 'e', -1, 64))
			}
		}
		return json.Number(exact.RatString())
	}
	return value
}
