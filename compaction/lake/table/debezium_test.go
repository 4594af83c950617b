package table

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/batch"
)

const unavailable = `"__debezium_unavailable_value"`

// connector writes events without schemas, each later than the last.
type connector struct {
	*rig
	events int
}

func newConnector(t *testing.T) *connector {
	r := newUpsertRig(t)
	r.source.Settings.Mode, r.source.Settings.ValueFormat, r.source.Settings.KeyFormat = "debezium", "connect", "connect"
	return &connector{rig: r}
}

func (c *connector) event(partition int, key, fields string, headers ...batch.Header) {
	c.events++
	record := batch.Record{Timestamp: time.Now().UnixMilli(), Headers: headers, Value: fmt.Appendf(nil, `{%s,"ts_ns":%d}`, fields, c.events)}
	if key != "" {
		record.Key = []byte(`{"id":` + key + `}`)
	}
	c.add(partition, record)
}

func (c *connector) put(partition int, id, fields string) {
	c.event(partition, id, `"op":"u","source":{},"after":{"id":`+id+`,`+fields+`}`)
}

func (c *connector) leave(partition int, from, to string) {
	c.event(partition, from, `"op":"d","source":{"lsn":`+to+`},"after":null`, batch.Header{Key: []byte("__debezium.newkey"), Value: []byte(to)})
}

func (c *connector) arrive(partition int, from, to, fields string) {
	c.event(partition, to, `"op":"c","source":{"lsn":`+to+`},"after":{"id":`+to+`,`+fields+`}`,
		batch.Header{Key: []byte("__debezium.oldkey"), Value: []byte(from)})
}

func TestAnUnavailableValueIsKeptFromAFileOrFromTheSameCommit(t *testing.T) {
	c := newConnector(t)
	c.put(0, "1", `"bio":"one","tags":["a"],"n":1`)
	c.put(0, "2", `"bio":"two","tags":["b"],"n":1`)
	c.catchUp()
	c.put(0, "1", `"bio":`+unavailable+`,"tags":[`+unavailable+`],"n":2`)
	c.put(0, "2", `"bio":"new","tags":[`+unavailable+`],"n":2`)
	c.put(0, "2", `"bio":`+unavailable+`,"tags":[`+unavailable+`],"n":3,"more":{"x":1}`)
	c.put(1, "3", `"bio":`+unavailable+`,"n":1`)
	require.EqualValues(t, 1, c.catchUp().Unfilled)
	require.Equal(t, []string{`1 "one" ["a"] 2`, `2 "new" ["b"] 3`, `3 null null 1`}, c.rows(name, all, "id", "bio", "tags", "n"))
	require.Equal(t, []string{"id"}, c.identifiers())
}

func TestAChangedKeyWaitsForItsOtherHalfAndKeepsItsValues(t *testing.T) {
	for lagging := range 2 {
		t.Run(fmt.Sprint("partition ", lagging, " lags"), func(t *testing.T) {
			c := newConnector(t)
			c.put(0, "1", `"bio":"old"`)
			c.catchUp()
			early := c.now()
			c.put(0, "1", `"bio":"latest"`)
			c.leave(0, "1", "9")
			c.arrive(1, "1", "9", `"bio":`+unavailable)
			c.put(0, "1", `"bio":"successor"`)
			c.produce(1, "not an event")

			source := c.now()
			source.Partitions[lagging] = early.Partitions[lagging]
			outcome, err := c.Append(t.Context(), source)
			require.NoError(t, err)
			require.True(t, outcome.Waits)
			require.Equal(t, []string{"1"}, c.rows(name, all, "id"))

			c.restart()
			require.EqualValues(t, 1, c.catchUp().DeadLetters)
			require.Equal(t, []string{`1 "successor"`, `9 "latest"`}, c.rows(name, all, "id", "bio"))
		})
	}
}

func TestKeysThatChangeThroughoutABacklogOfSeveralCommitsAllArrive(t *testing.T) {
	c, padding := newConnector(t), strings.Repeat("x", maxBufferedBytes/40)
	var want []string
	for id := 10; id < 54; id++ {
		from, to := fmt.Sprint(id), fmt.Sprint(id+100)
		c.put(0, from, `"bio":"`+from+`","padding":"`+padding+`"`)
		c.leave(0, from, to)
		c.arrive(1, from, to, `"bio":`+unavailable)
		want = append(want, to+` "`+from+`"`)
	}
	require.Zero(t, c.catchUp().Unfilled)
	require.Equal(t, want, c.rows(name, all, "id", "bio"))
}

func TestAnUpdateOfTheIDColumnsMovesTheRow(t *testing.T) {
	c := newConnector(t)
	c.source.Settings.IDColumns = []string{"code"}
	c.event(0, "", `"op":"c","source":{},"after":{"code":"a","bio":"kept"}`)
	c.catchUp()
	c.event(0, "", `"op":"u","source":{},"before":{"code":"a","bio":"kept"},"after":{"code":"b","bio":`+unavailable+`}`)
	c.catchUp()
	require.Equal(t, []string{`"b" "kept"`}, c.rows(name, all, "code", "bio"))
}

func TestATruncationSparesLaterRowsAndStopsEarlierOnesThatComeLate(t *testing.T) {
	c := newConnector(t)
	c.put(0, "1", `"n":1`)
	c.put(1, "2", `"n":1`)
	c.event(0, "", `"op":"t","source":{}`)
	c.put(1, "3", `"n":1`)
	for _, ends := range [][2]batch.Offset{{1, 2}, {2, 2}} {
		source := c.now()
		source.Partitions[0].End, source.Partitions[1].End = ends[0], ends[1]
		_, err := c.Append(t.Context(), source)
		require.NoError(t, err)
	}
	c.restart()
	c.events = 0
	c.put(1, "4", `"n":1`)
	c.catchUp()
	require.Equal(t, []string{"3"}, c.rows(name, all, "id"))
}

func TestAnIDThatDoesNotSuitItsColumnCostsTheIdentifierAndNotTheRow(t *testing.T) {
	c := newConnector(t)
	c.put(0, "1", `"n":1`)
	c.catchUp()
	c.put(0, "99999999999999999999", `"n":2`)
	c.put(0, "1", `"n":3`)
	c.catchUp()
	require.Equal(t, []string{`"1" 3`, `"99999999999999999999" 2`}, c.rows(name, all, "id", "n"))
	require.Empty(t, c.identifiers())
}

func TestRowsAreReplacedInPartitionsOfEveryType(t *testing.T) {
	c := newConnector(t)
	c.source.Settings.PartitionBy = "day(at), born, price, paid, raw, truncate(2, price), token"
	const schema = `{"type":"struct","fields":[{"field":"op","type":"string"},{"field":"after","type":"struct","fields":[
		{"field":"id","type":"int32"},{"field":"n","type":"int32"},{"field":"at","type":"int64","name":"io.debezium.time.MicroTimestamp"},
		{"field":"born","type":"int32","name":"io.debezium.time.Date"},{"field":"token","type":"string","name":"io.debezium.data.Uuid"},
		{"field":"paid","type":"boolean"},{"field":"raw","type":"bytes"},
		{"field":"price","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2","connect.decimal.precision":"9"}}]}]}`
	for n := range 2 * tierFiles {
		for _, id := range []int{n, n + 100, n - 1} {
			c.add(0, batch.Record{Key: fmt.Append(nil, id), Value: fmt.Appendf(nil, `{"schema":%s,"payload":{"op":"u","source":{},"after":{"id":%d,"n":%d,
				"at":86400000001,"born":7306,"token":"a74711e8-55c6-49d9-804f-ceefa7753009","paid":true,"raw":"AP8=","price":"Jw8="}}}`, schema, id, n)})
		}
		require.Contains(t, c.catchUp().Unpartitioned, "truncate(2, price), as only one term")
		if n == tierFiles {
			require.Positive(t, c.merge(Merging{}))
			c.restart()
		}
	}
	require.Len(t, c.partitionFields(), 5)
	require.Len(t, c.rows(name, all, "id"), 4*tierFiles+1)
}

func TestHalfAChangedKeyWaitsByTheWritersClockHoweverOldItIs(t *testing.T) {
	c := newConnector(t)
	c.put(0, "1", `"n":1`)
	c.leave(0, "1", "9")
	c.log[0][1].Timestamp = noon.UnixMilli()
	for _, undecided := range []bool{false, true} {
		c.source.Partitions[1].Undecided = undecided
		outcome, err := c.Append(t.Context(), c.now())
		require.NoError(t, err)
		require.True(t, outcome.Waits)
		c.pace.awaitedSince = c.pace.awaitedSince.Add(-movePatience)
	}
	c.source.Partitions[1].Undecided = false
	c.catchUp()
	require.Empty(t, c.rows(name, all, "id"))
}

func TestATombstoneDeletesTheRowWhoseDeleteLogCompactionHasRemoved(t *testing.T) {
	c := newConnector(t)
	c.put(0, "1", `"n":1`)
	c.put(1, "2", `"n":1`)
	c.catchUp()
	c.add(0, batch.Record{Key: []byte(`{"id":1}`)})
	c.add(0, batch.Record{Key: []byte(`{"id":2}`)}) // The key has since moved to another partition.
	c.catchUp()
	require.Equal(t, []string{"2"}, c.rows(name, all, "id"))
}
