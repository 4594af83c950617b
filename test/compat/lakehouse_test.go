//go:build compat

package compat

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/storage/object/miniotest"
	"github.com/tarnlog/tarn/storage/object/s3"
	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

type (
	step     = map[string]any
	tableRow = map[string]any
)

// lakehouse is a cluster with tables, and the engines that read them.
type lakehouse struct {
	*tarntest.Cluster
	t                    *testing.T
	binary               string
	accessKey, secretKey string
	catalog              string
	endpoint             string // The bucket's, if the catalog does not tell it.
	// instead, if set, takes the steps in place of DuckDB and PyIceberg.
	instead func(steps []step) [][]tableRow
}

func onBothStores(t *testing.T, test func(l lakehouse)) {
	t.Run("directory", func(t *testing.T) { test(startLakehouse(t, nil)) })
	t.Run("MinIO", func(t *testing.T) { test(startLakehouse(t, new(miniotest.Start(t)))) })
}

// startLakehouse uses the directory store if there is no bucket.
func startLakehouse(t *testing.T, bucket *s3.Config, options ...tarntest.Option) lakehouse {
	l := lakehouse{t: t, binary: tarnBinary(t), accessKey: "unused", secretKey: "unused"}
	options = append([]tarntest.Option{tarntest.Set("tarn.iceberg.commit.interval.ms", "100"), tarntest.Set("tarn.compaction.interval.ms", "100")}, options...)
	if bucket != nil {
		l.accessKey, l.secretKey = bucket.AccessKey, bucket.SecretKey
		for key, value := range map[string]string{
			"backend.type": "S3", "path": "tarn", "s3.bucket": bucket.Bucket, "s3.endpoint": bucket.Endpoint,
			"s3.access.key": bucket.AccessKey, "s3.secret.key": bucket.SecretKey,
		} {
			options = append(options, tarntest.Set("ursa.storage."+key, value))
		}
	}
	l.Cluster = startTarn(t, options...)
	l.catalog = l.URL(1) + "/iceberg"
	return l
}

func (l lakehouse) describe(topic string, flags ...string) string {
	return run(l.t, peers.Command(patient(l.t), l.binary, append([]string{"topic", "describe", topic, "--bootstrap-server", l.Addr()}, flags...)...), "")
}

// write produces records, and waits until the table has them.
func (l lakehouse) write(topic string, records []*kgo.Record) {
	writeTopic(l.t, l.Addr(), topic, records)
	admin := newAdmin(l.t, l.Addr())
	require.EventuallyWithT(l.t, func(t *assert.CollectT) {
		described, err := admin.DescribeTopicConfigs(l.t.Context(), topic)
		require.NoError(t, err)
		require.Contains(t, described[0].Configs[len(described[0].Configs)-1].MaybeValue(), `"pending_offsets":0,`)
	}, patience, 20*time.Millisecond)
}

// query pastes what `tarn topic describe` prints into DuckDB, and then takes the steps.
func (l lakehouse) query(topic string, steps ...step) (results [][]tableRow) {
	if l.instead != nil {
		return l.instead(steps)
	}
	described := l.describe(topic)
	require.NotContains(l.t, described, l.secretKey)
	_, pasted, found := strings.Cut(described, "-- In DuckDB:")
	require.True(l.t, found, described)
	results = l.take(append([]step{{"sql": pasted}}, steps...)...)
	require.NotEmpty(l.t, results[0], "the pasted SQL shows rows")
	return results[1:]
}

// take has DuckDB and PyIceberg take the steps, and returns the rows of each.
func (l lakehouse) take(steps ...step) (results [][]tableRow) {
	request, err := json.Marshal(step{"catalog": l.catalog, "endpoint": l.endpoint, "steps": steps})
	require.NoError(l.t, err)
	cmd := peers.Lakehouse(patient(l.t), "drivers/lakehouse.py")
	cmd.Env = []string{"HOME=" + l.t.TempDir(), "TZ=UTC", "AWS_EC2_METADATA_DISABLED=true", "AWS_ACCESS_KEY_ID=" + l.accessKey, "AWS_SECRET_ACCESS_KEY=" + l.secretKey}
	decodeExactly(l.t, []byte(run(l.t, cmd, string(request))), &results)
	return results
}

// inBoth returns a step for each engine that selects the same rows.
func inBoth(table, columns, filter string) []step {
	return []step{
		{"sql": fmt.Sprintf(`SELECT %s FROM tarn."default".%s WHERE %s`, columns, table, filter)},
		{"table": "default." + table, "columns": strings.Split(columns, ","), "filter": filter},
	}
}

func decodeExactly(t *testing.T, text []byte, into any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(into))
}

func hexOrNil(data []byte) any {
	if data == nil {
		return nil
	}
	return hex.EncodeToString(data)
}

// canonical spells a value without its nulls, as a table cannot tell null from absent, and with equal
// numbers alike.
func canonical(value any) any {
	switch value := value.(type) {
	case map[string]any:
		kept := map[string]any{}
		for key, field := range value {
			if field != nil {
				kept[key] = canonical(field)
			}
		}
		return kept
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = canonical(item)
		}
		return items
	case json.Number:
		return json.Number(strings.TrimSuffix(string(value), ".0"))
	}
	return value
}

func spellRows(t *testing.T, rows []tableRow) (lines []string) {
	for _, row := range rows {
		text, err := json.Marshal(canonical(row))
		require.NoError(t, err)
		lines = append(lines, string(text))
	}
	return slices.Sorted(slices.Values(lines))
}

func requireRows(t *testing.T, want, got []tableRow) {
	t.Helper()
	requireSameLines(t, spellRows(t, want), spellRows(t, got))
}

// rowOf returns the row that a record with a JSON object for its value should become.
func rowOf(t *testing.T, topicID string, r *kgo.Record) tableRow {
	row := tableRow{}
	if r.Value != nil {
		decodeExactly(t, r.Value, &row)
	}
	headers := []any{}
	for _, h := range r.Headers {
		headers = append(headers, map[string]any{"key": h.Key, "value": hexOrNil(h.Value)})
	}
	row["_kafka_partition"], row["_offset"], row["_timestamp"], row["_key"] = r.Partition, r.Offset, r.Timestamp.UnixMilli(), hexOrNil(r.Key)
	row["_headers"], row["_topic_id"] = headers, topicID
	return row
}

func (l lakehouse) topicID(topic string) string {
	var described struct{ ID string }
	decodeExactly(l.t, []byte(l.describe(topic, "--json")), &described)
	return described.ID
}

func TestEnginesReturnExactlyTheRecordsProduced(t *testing.T) {
	onBothStores(t, checkOrders)
}

func checkOrders(l lakehouse) {
	t, start := l.t, time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	createTopic(t, l.Addr(), "Orders.v1", 3, diskless.configs("iceberg.enable", "true", "iceberg.value.format", "json"))
	var records, bad []*kgo.Record
	for round := range 10 { // Enough for a merge.
		var some []*kgo.Record
		for i := round * 12; i < round*12+12; i++ {
			r := &kgo.Record{Partition: int32(i % 3), Timestamp: start.Add(time.Duration(i%4)*12*time.Hour - time.Duration(i%2)*time.Millisecond)}
			r.Value = fmt.Appendf(nil, `{"id":%d,"big":%d,"price":%d.5,"tags":["é","%[1]d"],"at":{"x":%[1]d,"late%[4]d":true},"note":%[5]s}`,
				i, 1<<53+i, i, round/4, map[bool]string{true: "null", false: `"n"`}[i%5 == 0])
			if i%7 != 0 {
				r.Key, r.Headers = fmt.Append(nil, "k", i%10), []kgo.RecordHeader{{Key: "h", Value: []byte{0xff}}, {Key: "h"}}
			}
			if i == 1 { // Too long for Parquet to keep as a bound.
				r.Value = bytes.Replace(r.Value, []byte(`"n"`), []byte(`"`+strings.Repeat("z", 5000)+`"`), 1)
			}
			if i%11 == 10 {
				r.Value = nil
			}
			some = append(some, r)
		}
		records, bad = append(records, some...), append(bad, &kgo.Record{Value: fmt.Append(nil, "{broken ", round)})
		l.write("Orders.v1", append(some, bad[round]))
	}

	const noon, midnight = "'2026-03-01T12:00:00+00:00'", "'2026-03-02T00:00:00+00:00'"
	filters := []struct {
		sql     string
		matches func(tableRow, *kgo.Record) bool
	}{
		{"true", func(tableRow, *kgo.Record) bool { return true }},
		{`"_key" IS NULL`, func(_ tableRow, r *kgo.Record) bool { return r.Key == nil }},
		{"note IS NULL", func(row tableRow, _ *kgo.Record) bool { return row["note"] == nil }},
		{"note > 'x'", func(row tableRow, _ *kgo.Record) bool { return row["id"] == json.Number("1") }},
		{"id IS NOT NULL", func(_ tableRow, r *kgo.Record) bool { return r.Value != nil }},
		{"big = 9007199254740993", func(row tableRow, _ *kgo.Record) bool { return row["id"] == json.Number("1") }},
		{`"_timestamp" < ` + noon, func(_ tableRow, r *kgo.Record) bool { return r.Timestamp.Before(start.Add(12 * time.Hour)) }},
		{`"_timestamp" >= ` + midnight, func(_ tableRow, r *kgo.Record) bool { return !r.Timestamp.Before(start.Add(24 * time.Hour)) }},
	}
	steps := inBoth("orders_v1_dlt", "_offset,_value", "true")
	for _, filter := range filters {
		steps = append(steps, inBoth("orders_v1", "*", filter.sql)...)
	}
	results, id := l.query("Orders.v1", steps...), l.topicID("Orders.v1")
	for i, got := range results {
		var want []tableRow
		if i < 2 {
			for _, r := range bad {
				want = append(want, tableRow{"_offset": r.Offset, "_value": hexOrNil(r.Value)})
			}
		}
		for _, r := range records {
			if row := rowOf(t, id, r); i >= 2 && filters[i/2-1].matches(row, r) {
				want = append(want, row)
			}
		}
		t.Log(steps[i])
		require.NotEmpty(t, want)
		requireRows(t, want, got)
	}
}

func TestEnginesReadRealJSON(t *testing.T) {
	onBothStores(t, checkRealJSON)
}

func checkRealJSON(l lakehouse) {
	t, written := l.t, map[string][]*kgo.Record{}
	sources := map[string]string{
		"packages": run(t, peers.Command(patient(t), "go", "list", "-json", "std"), ""),
		"events":   run(t, peers.Command(patient(t), "go", "test", "-json", "-vet=off", "../../storage/buffer", "../../storage/wal"), ""),
	}
	for topic, text := range sources {
		for decoder := json.NewDecoder(strings.NewReader(text)); ; {
			var value json.RawMessage
			if err := decoder.Decode(&value); err == io.EOF {
				break
			} else {
				require.NoError(t, err)
			}
			written[topic] = append(written[topic], &kgo.Record{Value: value, Timestamp: time.Now()})
		}
		createTopic(t, l.Addr(), topic, 1, diskless.configs("iceberg.enable", "true", "iceberg.value.format", "json"))
		for some := range slices.Chunk(written[topic], len(written[topic])/3+1) {
			l.write(topic, some)
		}
	}
	engine, err := rest.NewCatalog(patient(t), "tarn", l.catalog)
	require.NoError(t, err)
	schemas := map[string]iceberg.Type{}
	for topic := range sources {
		table, err := engine.LoadTable(patient(t), []string{"default", topic})
		require.NoError(t, err)
		schemas[topic] = new(table.Schema().AsStruct())
	}
	results := l.query("events", slices.Concat(inBoth("packages", "*", "true"), inBoth("events", "*", "true"))...)
	for i, got := range results {
		topic := []string{"packages", "events"}[i/2]
		var want []tableRow
		id := l.topicID(topic)
		for _, r := range written[topic] {
			want = append(want, rowOf(t, id, r))
		}
		for at, row := range got {
			got[at] = asProduced(t, row, schemas[topic]).(tableRow)
		}
		requireRows(t, want, got)
	}
}

// asProduced puts the values of columns back under the fields that the columns' comments name.
func asProduced(t *testing.T, value any, kind iceberg.Type) any {
	switch value := value.(type) {
	case []any:
		for i := range value {
			value[i] = asProduced(t, value[i], kind.(*iceberg.ListType).Element)
		}
	case map[string]any:
		object := map[string]any{}
		for _, field := range kind.(*iceberg.StructType).FieldList {
			name, cell := field.Name, value[field.Name]
			if quoted, err := strconv.QuotedPrefix(strings.TrimPrefix(field.Doc, "From field ")); err == nil {
				name, _ = strconv.Unquote(quoted)
			}
			if cell != nil {
				object[name] = asProduced(t, cell, field.Type)
			}
		}
		return object
	}
	return value
}

func TestEnginesWriteThroughTheCatalogBesideTarn(t *testing.T) {
	onBothStores(t, func(l lakehouse) {
		t := l.t
		createTopic(t, l.Addr(), "t", 1, diskless.configs("iceberg.enable", "true", "iceberg.value.format", "json"))
		write := func(from, to int) {
			for n := from; n < to; n++ {
				l.write("t", []*kgo.Record{{Key: fmt.Append(nil, n%2), Value: fmt.Appendf(nil, `{"n":%d}`, 2*n)}, {Key: []byte("odd"), Value: fmt.Appendf(nil, `{"n":%d}`, 2*n+1)}})
			}
		}
		write(0, 3)
		results := l.query("t",
			step{"table": "default.t", "delete": "n = 1"},
			step{"sql": `DELETE FROM tarn."default".t WHERE n = 3`},
			step{"table": "default.by_python", "create": []tableRow{{"a": 1}}},
			step{"sql": `CREATE TABLE tarn."default".by_duckdb (a BIGINT); INSERT INTO tarn."default".by_duckdb SELECT a + 1 FROM tarn."default".by_python`},
			step{"table": "default.by_duckdb"})
		requireRows(t, []tableRow{{"a": 2}}, results[4])

		write(3, 10) // With a merge, over DuckDB's delete file.
		var want []tableRow
		for n := range 20 {
			if n != 1 && n != 3 {
				want = append(want, tableRow{"n": n})
			}
		}
		results = l.query("t", append(inBoth("t", "n", "true"), step{"sql": latestPerKey(t)})...)
		requireRows(t, want, results[0])
		requireRows(t, want, results[1])
		var latest []string
		for _, row := range results[2] {
			latest = append(latest, fmt.Sprint(row["n"]))
		}
		require.ElementsMatch(t, []string{"16", "18", "19"}, latest)
	})
}

// latestPerKey returns the manual's query, for the table t.
func latestPerKey(t *testing.T) string {
	return strings.NewReplacer(".orders", ".t", "id IS", "n IS").Replace(example(t, "guides/tables.md", "### The latest record of each key"))
}

// example returns the first block of code after some text in a page of the manual.
func example(t *testing.T, page, after string) string {
	manual, err := os.ReadFile("../../docs/" + page)
	require.NoError(t, err)
	_, section, found := strings.Cut(string(manual), after)
	require.True(t, found, after)
	_, code, _ := strings.Cut(strings.Split(section, "```")[1], "\n")
	return code
}

func TestTheManualsQueriesGiveWhatItSays(t *testing.T) {
	l := startLakehouse(t, nil)
	newYear := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, topic := range []string{"orders", "events", "addresses"} {
		createTopic(t, l.Addr(), topic, 1, diskless.configs("iceberg.enable", "true", "iceberg.value.format", "json"))
	}
	l.write("orders", []*kgo.Record{{Value: []byte(`{"price":1}`), Timestamp: newYear.Add(-time.Millisecond)}})
	l.write("orders", []*kgo.Record{{Value: []byte(`{"price":2.5}`), Timestamp: newYear}})
	users := map[string]any{}
	for i := range 300 {
		users[fmt.Sprint("a", i)] = i
	}
	users["u1234"] = map[string]string{"name": "Ada"}
	event, err := json.Marshal(map[string]any{"users": users})
	require.NoError(t, err)
	l.write("events", []*kgo.Record{{Value: event}})
	l.write("addresses", []*kgo.Record{{Value: []byte(`{"zip":10115}`)}, {Value: []byte(`{"zip":"01067"}`)}})

	sum := step{"sql": "SELECT sum(price) FROM orders"}
	results := l.query("orders",
		step{"sql": `DETACH tarn; ` + strings.Replace(example(t, "guides/tables.md", "### DuckDB"), "http://127.0.0.1:8080/iceberg", l.catalog, 1)},
		step{"sql": `USE tarn."default"`}, sum, step{"sql": example(t, "reference/value-formats.md", "A nested object has")},
		step{"sql": example(t, "guides/tables.md", "### Expiring rows")}, sum,
		step{"sql": example(t, "reference/value-formats.md", "### `_rest`")})
	require.Len(t, results[0], 2)
	var zips []any
	for _, row := range results[6] {
		zips = slices.AppendSeq(zips, maps.Values(row))
	}
	require.ElementsMatch(t, []any{"10115", "01067"}, zips)
	for i, want := range map[int]any{2: json.Number("3.5"), 3: "Ada", 5: json.Number("2.5")} {
		require.Len(t, results[i], 1)
		require.Equal(t, []any{want}, slices.Collect(maps.Values(results[i][0])))
	}
}
