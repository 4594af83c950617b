//go:build compat && lake

package compat

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/storage/object/miniotest"
	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

// spark is one session, in which each cluster is a catalog of its own.
type spark struct {
	*process
	catalogs int
}

func startSpark(t *testing.T) *spark {
	dir := t.TempDir()
	cmd := peers.Spark(t.Context(), "drivers/SparkDriver.java", sparkSettings(t)[0],
		"spark.ui.enabled=false", "spark.driver.host=127.0.0.1", "spark.driver.bindAddress=127.0.0.1",
		"spark.sql.session.timeZone=UTC",
		"spark.sql.shuffle.partitions=1", "spark.sql.codegen.wholeStage=false", "spark.local.dir="+dir, "spark.sql.warehouse.dir="+dir,
		"spark.sql.ansi.doubleQuotedIdentifiers=true") // So that it takes the other engines' SQL.
	cmd.Env = []string{"HOME=" + dir, "PATH=" + os.Getenv("PATH"), "SPARK_LOCAL_IP=127.0.0.1", "AWS_EC2_METADATA_DISABLED=true"}
	s := &spark{process: startProcess(t, cmd)}
	s.replies.UseNumber()
	return s
}

// sparkSettings returns the manual's, of which the first is the session's and the rest the catalog's.
func sparkSettings(t *testing.T) []string { return lines(example(t, "guides/tables.md", "### Spark")) }

// attach returns a lakehouse whose steps Spark takes.
func (s *spark) attach(l lakehouse) lakehouse {
	s.catalogs++
	name := fmt.Sprint("tarn", s.catalogs)
	local := strings.NewReplacer("catalog.tarn", "catalog."+name, " tarn.", " "+name+".", "http://127.0.0.1:8080/iceberg", l.catalog)
	sql := func(statement string) []tableRow {
		statement = local.Replace(statement)
		var reply struct {
			Rows  []tableRow
			Error string
		}
		require.NoError(l.t, s.requests.Encode(statement))
		require.NoError(l.t, s.replies.Decode(&reply))
		require.Empty(l.t, reply.Error, statement)
		return reply.Rows
	}
	for _, setting := range append(sparkSettings(l.t)[1:],
		"spark.sql.catalog.tarn.s3.access-key-id="+l.accessKey, "spark.sql.catalog.tarn.s3.secret-access-key="+l.secretKey) {
		sql("SET `" + strings.Replace(setting, "=", "`=", 1))
	}
	l.instead = func(steps []step) (results [][]tableRow) {
		for _, step := range steps {
			statement, isSQL := step["sql"].(string)
			if !isSQL {
				statement = fmt.Sprintf("SELECT %s FROM tarn.%s WHERE %s", strings.Join(step["columns"].([]string), ","), step["table"], step["filter"])
			}
			results = append(results, sql(statement))
		}
		return results
	}
	return l
}

func TestSpark(t *testing.T) {
	s := startSpark(t)
	t.Run("ReturnsExactlyTheRecordsProduced", func(t *testing.T) {
		onBothStores(t, func(l lakehouse) { checkOrders(s.attach(l)) })
	})
	t.Run("ReadsRealJSON", func(t *testing.T) {
		checkRealJSON(s.attach(startLakehouse(t, nil)))
	})
	t.Run("ReadsEveryDeclaredType", func(t *testing.T) { checkEveryType(t, s) })
	t.Run("ReadsAndDeletesBesideReservedNames", func(t *testing.T) { checkReservedNames(s.attach(startLakehouse(t, nil))) })
	t.Run("TellsNaNFromTheNumbersBesideIt", func(t *testing.T) { checkNaN(t, s) })
	t.Run("SumsAWidenedColumn", func(t *testing.T) {
		checkWidening(s.attach(startLakehouse(t, nil)))
	})
	for _, mode := range []string{"copy-on-write", "merge-on-read"} {
		t.Run("ExpiresRowsBesideCommitsAndUpkeep/"+mode, func(t *testing.T) {
			checkExpiry(s.attach(startLakehouse(t, new(miniotest.Start(t)), eagerUpkeep()...)), mode)
		})
	}
}

// eagerUpkeep has upkeep run every few commits. It finds nothing to expire until expireAll.
func eagerUpkeep() []tarntest.Option {
	return []tarntest.Option{tarntest.Set("tarn.iceberg.upkeep.interval.ms", "3000"), tarntest.Set("tarn.iceberg.commit.interval.ms", "1000")}
}

func checkExpiry(l lakehouse, mode string) {
	t, newYear := l.t, time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	sql := func(statement string) []tableRow { return l.query("orders", step{"sql": statement})[0] }
	createTopic(t, l.Addr(), "orders", 1, diskless.configs("iceberg.enable", "true", "iceberg.value.format", "json"))
	next, kept := 0, []tableRow{}
	order := func(at time.Time) *kgo.Record {
		if next++; !at.Before(newYear.Add(12 * time.Hour)) {
			kept = append(kept, tableRow{"id": next, "_offset": next - 1})
		}
		return &kgo.Record{Topic: "orders", Timestamp: at, Value: fmt.Appendf(nil, `{"id":%d}`, next)}
	}
	someOfEachAge := func() []*kgo.Record {
		return []*kgo.Record{order(newYear.Add(-time.Hour)), order(newYear.Add(time.Hour)), order(newYear.Add(13 * time.Hour))}
	}
	for range 3 {
		l.write("orders", someOfEachAge())
	}
	sql(`ALTER TABLE tarn.default.orders SET TBLPROPERTIES ('commit.retry.num-retries' = '20', 'write.delete.mode' = '` + mode + `')`)

	// Tarn commits and merges a later day's rows while Spark deletes a whole day, and then half of one.
	// Spark's commit must fit between two of Tarn's.
	producer, stop, stopped := newClient(t, l.Addr()), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for ticks := time.Tick(5 * time.Second); assert.NoError(t, producer.ProduceSync(t.Context(), order(newYear.AddDate(0, 1, 0))).FirstErr()); {
			select {
			case <-stop:
				return
			case <-ticks:
			}
		}
	}()
	func() {
		defer func() { close(stop); <-stopped }()
		sql(strings.Replace(example(t, "guides/tables.md", "### Expiring rows"), "TIMESTAMPTZ", "TIMESTAMP", 1))
		sql(`DELETE FROM tarn.default.orders WHERE _timestamp < TIMESTAMP '2026-01-01 12:00:00+00'`)
	}()

	for range 9 { // Enough to merge what Spark left of that day.
		l.write("orders", []*kgo.Record{order(newYear.Add(14 * time.Hour))})
	}
	requireRows(t, kept, sql("SELECT id, _offset FROM tarn.default.orders"))
	l.expireAll("orders", 2)
	requireRows(t, kept, sql("SELECT id, _offset FROM tarn.default.orders"))
	require.Empty(t, sql("SELECT file_path FROM tarn.default.orders.delete_files"))
	require.NotContains(t, l.describe("orders"), "Problem")
}

func checkWidening(l lakehouse) {
	t := l.t
	sql := func(statement string) []tableRow { return l.query("t", step{"sql": statement})[0] }
	createTopic(t, l.Addr(), "t", 1, diskless.configs("iceberg.enable", "true", "iceberg.value.format", "json"))
	l.writeJSON("t", `{"ID":7}`)
	l.writeJSON("t", `{"price":10}`, `{"price":1000}`)
	sql("ALTER TABLE tarn.default.t SET TBLPROPERTIES ('write.delete.mode'='merge-on-read')")
	sql("ALTER TABLE tarn.default.t WRITE ORDERED BY price")
	sql("DELETE FROM tarn.default.t WHERE price = 1000")
	before := l.loadTable("t").CurrentSnapshot().SnapshotID
	l.writeJSON("t", `{"price":2.5,"id":8}`)
	sql("ALTER TABLE tarn.default.t RENAME COLUMN ID_1 TO ID")
	l.writeJSON("t", `{"price":19.99,"ID":1,"id":8}`, `{"price":0.5}`)
	sql("DELETE FROM tarn.default.t WHERE price = 0.5")

	const sums = "SELECT round(sum(price), 2) AS price, sum(ID) AS id FROM tarn.default.t"
	requireRows(t, []tableRow{{"price": 32.49, "id": 8}}, sql(sums))
	requireRows(t, []tableRow{{"price": 10, "id": 7}}, sql(fmt.Sprintf("%s VERSION AS OF %d", sums, before)))
}
