package table

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

// addNestedBounds gives the fields of structs the bounds that iceberg-go gives only to top-level columns.
func addNestedBounds(table ice.Metadata, nested map[int]catalog.Bounds, lower, upper map[int][]byte) {
	for id, bounds := range nested {
		field, found := table.CurrentSchema().FindFieldByID(id)
		name, _ := table.CurrentSchema().FindColumnName(id)
		length := boundLength(table.Properties(), name)
		if !found || length == 0 {
			continue
		}
		low, high := bounds.Min, bounds.Max
		switch field.Type.(type) {
		case iceberg.StringType:
			low, high = cutText(low, length), raiseText(high, length)
		case iceberg.BinaryType:
			low, high = low[:min(len(low), length)], raiseBytes(high, length)
		case iceberg.DecimalType:
			low, high = unscaled(low, bounds.IsInteger), unscaled(high, bounds.IsInteger)
		}
		lower[id] = low
		if high != nil {
			upper[id] = high
		}
	}
}

// boundLength returns how many characters or bytes a column's bounds may have, by the table's properties. 0 means no bounds.
func boundLength(properties iceberg.Properties, column string) int {
	mode := properties.Get(ice.MetricsModeColumnConfPrefix+"."+column,
		properties.Get(ice.DefaultWriteMetricsModeKey, ice.DefaultWriteMetricsModeDefault))
	mode = strings.ToLower(strings.TrimSpace(mode))
	if mode == "full" {
		return math.MaxInt
	}
	length, _ := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(mode, "truncate("), ")"))
	return max(length, 0)
}

func cutText(text []byte, length int) []byte {
	characters := []rune(string(text))
	return []byte(string(characters[:min(len(characters), length)]))
}

// raiseText returns a text of at most that length which is no less than the given one, or nil if there is none.
func raiseText(text []byte, length int) []byte {
	characters := []rune(string(text))
	if len(characters) <= length {
		return text
	}
	for end := length; end > 0; end-- {
		if next := characters[end-1] + 1; utf8.ValidRune(next) {
			return []byte(string(characters[:end-1]) + string(next))
		}
	}
	return nil
}

func raiseBytes(value []byte, length int) []byte {
	if len(value) <= length {
		return value
	}
	for end := length; end > 0; end-- {
		if value[end-1] < math.MaxUint8 {
			return append(slices.Clone(value[:end-1]), value[end-1]+1)
		}
	}
	return nil
}

// unscaled turns a decimal as Parquet has it into Iceberg's form: big-endian, in the fewest bytes.
func unscaled(value []byte, isInteger bool) []byte {
	if isInteger {
		value = slices.Clone(value)
		slices.Reverse(value)
	}
	for len(value) > 1 {
		if top := binary.BigEndian.Uint16(value) >> 7; top != 0 && top != 0x1ff { // The first byte says more than the sign.
			break
		}
		value = value[1:]
	}
	return value
}
