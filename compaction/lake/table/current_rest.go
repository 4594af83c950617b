package table

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarnlog/tarn/compaction/lake/decode/debezium"
)

// rest is a row's top-level _rest: JSON text, by field. A field whose value the table lacks has a mark there instead,
// which lists the places where the row keeps what may be that value. Tables store those marks.
type rest map[string]string

const markPrefix = `{"` + debezium.Placeholder + `":[`

func restIn(column *array.Map, row int) rest {
	if column.IsNull(row) {
		return nil
	}
	entries := rest{}
	for at, end := column.ValueOffsets(row); at < end; at++ {
		if column.Items().IsValid(int(at)) {
			entries[column.Keys().ValueStr(int(at))] = column.Items().ValueStr(int(at))
		}
	}
	return entries
}

// value returns a field's text, unless it has none or only a mark.
func (r rest) value(field string) (text string, found bool) {
	text, found = r[field]
	return text, found && !strings.HasPrefix(text, markPrefix)
}

// places returns what a field's mark lists.
func (r rest) places(field string) (places []string, isMarked bool) {
	var mark map[string][]string
	if !strings.HasPrefix(r[field], markPrefix) || json.Unmarshal([]byte(r[field]), &mark) != nil {
		return nil, false
	}
	return mark[debezium.Placeholder], true
}

func (r rest) mark(field string, places []string) {
	text, _ := json.Marshal(map[string][]string{debezium.Placeholder: append([]string{}, places...)}) // Strings cannot fail.
	r[field] = string(text)
}

// setAside stores a field's earlier value under the first free name of field#1, field#2 and so on, and returns that.
func (r rest) setAside(field, text string) string {
	for n := 1; ; n++ {
		key := field + "#" + strconv.Itoa(n)
		if _, taken := r[key]; !taken {
			r[key] = text
			return key
		}
	}
}

// withRests returns a _rest column with other entries in some of its rows.
func withRests(column *array.Map, rests map[int]rest) arrow.Array {
	builder := array.NewMapBuilderWithType(memory.DefaultAllocator, column.DataType().(*arrow.MapType))
	keys, texts := builder.KeyBuilder().(array.StringLikeBuilder), builder.ItemBuilder().(array.StringLikeBuilder)
	for row := range column.Len() {
		entries, isReplaced := rests[row]
		if !isReplaced {
			entries = restIn(column, row)
		}
		builder.Append(entries != nil)
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			keys.Append(key)
			texts.Append(entries[key])
		}
	}
	return builder.NewArray()
}
