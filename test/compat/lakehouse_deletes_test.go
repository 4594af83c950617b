//go:build compat

package compat

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/peers"
)

func (l lakehouse) writeValues(topic string, values ...string) {
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Value: []byte(value)})
	}
	l.write(topic, records)
}

func TestTarnWidensAndMergesOverTheFilesThatDuckDBWrites(t *testing.T) {
	l := startLakehouse(t, nil)
	for _, topic := range []string{"widened", "merged"} {
		createTopic(t, l.Addr(), topic, 1, diskless.configs("iceberg.enable", "true", "iceberg.value.format", "json", "iceberg.partition.by", "none"))
		l.writeValues(topic, `{"n":1}`, `{"n":2}`, `{"n":3}`)
		l.query(topic, step{"sql": fmt.Sprintf(`DELETE FROM tarn."default".%s WHERE n = 1; UPDATE tarn."default".%[1]s SET n = 20 WHERE n = 2`, topic)})
	}
	l.writeValues("widened", `{"n":4.5}`)
	for _, got := range l.query("widened", inBoth("widened", "n", "true")...) {
		requireRows(t, []tableRow{{"n": 20}, {"n": 3}, {"n": 4.5}}, got)
	}

	want := []tableRow{{"n": 20}, {"n": 3}}
	for n := 4; n < 12; n++ {
		l.writeValues("merged", fmt.Sprintf(`{"n":%d}`, n))
		want = append(want, tableRow{"n": n})
	}
	engine, err := rest.NewCatalog(t.Context(), "test", l.catalog)
	require.NoError(t, err)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		table, err := engine.LoadTable(context.Background(), []string{"default", "merged"})
		require.NoError(t, err)
		tasks, err := table.Scan().PlanFiles(context.Background())
		require.NoError(t, err)
		require.Less(t, len(tasks), 8)
	}, patience, 50*time.Millisecond)
	for _, got := range l.query("merged", inBoth("merged", "n", "true")...) {
		requireRows(t, want, got)
	}
}

func TestARetryLeavesOutTheDeadLettersThatEnginesHaveDeleted(t *testing.T) {
	l := startLakehouse(t, nil)
	createTopic(t, l.Addr(), "t", 1, diskless.configs("iceberg.enable", "true", "iceberg.value.format", "json"))
	l.writeValues("t", "{}", "a", "b", "c", "d")
	l.query("t", step{"table": "default.t_dlt", "delete": "_offset = 1"}, step{"sql": `DELETE FROM tarn."default".t_dlt WHERE _offset = 2`})
	_, err := newAdmin(t, l.Addr()).AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "iceberg.value.format", Value: new("raw")}}, "t")
	require.NoError(t, err)

	printed := run(t, peers.Command(patient(t), l.binary, "table", "retry", "t", "--bootstrap-server", l.Addr()), "")
	require.Contains(t, printed, "Moved 2 dead letters into default.t, leaving 0.")
	results := l.query("t", append(inBoth("t", "_offset", "true"), inBoth("t_dlt", "_offset", "true")...)...)
	for _, got := range results[:2] {
		requireRows(t, []tableRow{{"_offset": 0}, {"_offset": 3}, {"_offset": 4}}, got)
	}
	require.Empty(t, results[2])
	require.Empty(t, results[3])
}
