package table

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	"github.com/tarnlog/tarn/storage/batch"
)

func withoutNulls(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			if value[key] = withoutNulls(member); member == nil {
				delete(value, key)
			}
		}
	case []any:
		for _, element := range value {
			withoutNulls(element)
		}
	}
	return value
}

func TestNestedValuesSurvivePartitioningEvolutionAndMerging(t *testing.T) {
	r, random := newRig(t, "json"), rand.New(rand.NewPCG(1, 2))
	var object func(depth, width int) map[string]any
	object = func(depth, width int) map[string]any {
		o := map[string]any{"n": random.IntN(100), fmt.Sprint("s", random.IntN(width)): fmt.Sprint(random.Int())}
		if depth > 0 && random.IntN(3) > 0 {
			o["inner"] = object(depth-1, width)
		}
		if depth > 0 && random.IntN(3) > 0 {
			o["list"] = []any{object(depth-1, width), nil, object(depth-1, width)}[:1+random.IntN(3)]
		}
		if random.IntN(3) == 0 {
			o["grid"] = []any{[]any{true, nil}, nil, []any{}, []any{false}}
		}
		return o
	}
	var want []string
	for commit := range tierFiles {
		for range 30 {
			value := object(2, commit+1)
			text, err := json.Marshal(value)
			require.NoError(t, err)
			want = append(want, string(text))
			r.add(0, batch.Record{Timestamp: noon.Add(time.Duration(random.IntN(2)) * 24 * time.Hour).UnixMilli(), Value: fmt.Appendf(nil, `{"v":%s}`, text)})
		}
		r.catchUp()
	}
	replaced, err := r.Merge(t.Context(), Merging{})
	require.NoError(t, err)
	require.Equal(t, 2*tierFiles, replaced)
	var got []string
	for _, row := range r.rows(name, all, "v") {
		var value any
		require.NoError(t, json.Unmarshal([]byte(row), &value))
		text, err := json.Marshal(withoutNulls(value))
		require.NoError(t, err)
		got = append(got, string(text))
	}
	slices.Sort(want)
	slices.Sort(got)
	require.Equal(t, want, got)
}

func TestNoOddJSONStallsATable(t *testing.T) {
	for i, value := range []string{
		`{"é":1,"_xE9":2,"名":{"é":"a","_xE9":"b"}}`,
		`{"a":{"element":[1],"key":1,"value":2,"list":[{"element":1}],"key_value":[1]},"array":[{"array":1}]}`,
		`{"s":"` + strings.Repeat("\U0010FFFF", 40) + `","e":"","z":"\u0000","t":"` + strings.Repeat("\ud7ff", 40) + `"}`,
		`{"d":99999999999999999999999999999999999999,"m":-99999999999999999999999999999999999999,"l":[18446744073709551615],"f":-0.0}`,
		`{"a":[{},{"b":{}}, {"c":1}],"b":{},"c":[[],[[1]]],"d":[{"x":[]},[1]]}`,
		`{"a":` + strings.Repeat(`[`, 15) + "1" + strings.Repeat(`]`, 15) + `,"b":` + strings.Repeat(`{"b":`, 30) + "1" + strings.Repeat(`}`, 31),
		`{}`,
		strings.Repeat("\xff", 10_000),
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			r := newRig(t, "json")
			for _, ms := range []int64{minTimestampMs, maxTimestampMs, -1, -2} {
				r.add(0, batch.Record{Timestamp: ms, Key: []byte(strings.Repeat("\xff", 40)), Value: []byte(value)})
			}
			r.catchUp()
			r.commitEach(value, value)
			require.NoError(t, r.Tidy(t.Context(), keeping(1)))
			_, err := r.Merge(t.Context(), Merging{})
			require.NoError(t, err)
			r.requireEachOnce()
			if i == 0 {
				require.Equal(t, slices.Repeat([]string{"1 2"}, 6), r.rows(name, all, "é", "_xE9"))
			}
		})
	}
}

func TestEveryDeclaredTypeCanBeWrittenAndMerged(t *testing.T) {
	long := func(n int64) []byte { return binary.AppendVarint(nil, n) }
	decimal := func(precision int) string {
		return fmt.Sprintf(`{"type":"bytes","logicalType":"decimal","precision":%d,"scale":2}`, precision)
	}
	logical := func(wire, kind string) string { return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, wire, kind) }
	for i, c := range []struct {
		first, then string
		body        []byte
	}{
		{decimal(5), decimal(12), []byte{2, 0x85}},
		{decimal(12), decimal(30), []byte{2, 0x85}},
		{`"int"`, `"long"`, long(math.MinInt32)},
		{`"float"`, `"float"`, []byte{0, 0, 0xc0, 0x7f}},
		{logical("string", "uuid"), "", append(long(36), "ffffffff-ffff-ffff-ffff-ffffffffffff"...)},
		{logical("int", "date"), "", long(100_000_000)},
		{logical("long", "time-micros"), "", long(1)},
		{logical("long", "timestamp-micros"), "", long(-9e18)},
		{logical("long", "local-timestamp-micros"), "", long(9e18)},
		{logical("long", "timestamp-micros"), "", long(math.MaxInt64)}, // It goes to _rest.
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			r := newRig(t, "registry")
			registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
				kind := c.first
				if c.then != "" && strings.HasSuffix(request.URL.Path, "/2") {
					kind = c.then
				}
				_ = json.NewEncoder(w).Encode(map[string]string{"schema": fmt.Sprintf(`{"type":"record","name":"r","fields":[{"name":"v","type":%s},
					{"name":"l","type":{"type":"array","items":%[1]s}},{"name":"m","type":{"type":"map","values":%[1]s}}]}`, kind)})
			}))
			defer registry.Close()
			r.Registry = schemas.NewRegistry(schemas.Config{URL: registry.URL})
			for _, id := range []byte{1, 2} {
				r.add(0, batch.Record{Timestamp: 0})
				r.add(0, batch.Record{Timestamp: noon.UnixMilli()})
				r.commitEach(string(slices.Concat([]byte{0, 0, 0, 0, id}, c.body, long(1), c.body, long(0), long(1), long(1), []byte("k"), c.body, long(0))))
			}
			require.Zero(t, r.catchUp().DeadLetters)
			r.commitEach(string(r.log[0][2].Value))
			require.NoError(t, r.Tidy(t.Context(), keeping(1)))
			replaced, err := r.Merge(t.Context(), Merging{})
			require.NoError(t, err)
			require.NotZero(t, replaced)
			r.requireEachOnce()
			if i < 3 {
				require.Len(t, slices.Compact(r.rows(name, all, "v", "l", "m")), 2, "one value, and the tombstones")
			}
		})
	}
}

func TestDeletesOutliveTheMergingOfManifests(t *testing.T) {
	r := newRig(t, "json")
	r.produce(0, `{"keep":true}`, `{"keep":false}`)
	r.catchUp()
	r.outside(func(tx *ice.Transaction) error {
		return tx.SetProperties(iceberg.Properties{ice.WriteDeleteModeKey: ice.WriteModeMergeOnRead, ice.ManifestMinMergeCountKey: "2"})
	})
	r.outside(func(tx *ice.Transaction) error {
		return tx.Delete(t.Context(), iceberg.EqualTo(iceberg.Reference("keep"), false), nil)
	})
	r.commitEach(`{"keep":true}`, `{"keep":true}`, `{"keep":true}`)
	require.NoError(t, r.Tidy(t.Context(), keeping(1)))
	require.Equal(t, slices.Repeat([]string{"true"}, 4), r.rows(name, all, "keep"))
}
