//go:build compat

package compat

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/object/miniotest"
	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

const customersTopic, customersTable = "shop.public.customers", "shop_public_customers"

// PostgreSQL keeps a large value out of line, and does not log it again while it is unchanged.
const firstCustomers = `
CREATE TABLE customers (
  id integer PRIMARY KEY, name text NOT NULL, active boolean, visits bigint, score double precision, balance numeric(12,2),
  born date, joined timestamp, seen timestamptz, token uuid, prefs jsonb, tags text[], photo bytea, bio text, retired text);
CREATE FUNCTION essay(seed integer) RETURNS text
  RETURN (SELECT string_agg(md5(seed || ':' || n), '') FROM generate_series(1, 300) n);
INSERT INTO customers SELECT n, 'Gone ' || n FROM generate_series(5001, 5020) n;`

var customerChanges = []struct{ doing, sql string }{
	{"Truncating the table, and filling it in the same transaction", `
TRUNCATE customers;
INSERT INTO customers SELECT n, 'Zoë ' || n, n % 2 = 0, n * 10000000000, n / 4.0, n * 10.25, date '1960-01-01' + 9 * n,
  timestamp '2020-02-29 12:00:00.000001' + n * interval '1 hour', now(), gen_random_uuid(), jsonb_build_object('n', n),
  ARRAY['a', 'b' || n], int4send(n), CASE WHEN n % 50 = 0 THEN essay(n) END, 'x'
FROM generate_series(1, 2000) n;
UPDATE customers SET tags = string_to_array(essay(id), 'a'), photo = essay(id)::bytea, prefs = to_jsonb(essay(id)) WHERE id % 200 = 0;`},
	{"Updating and deleting rows, some with large values that stay as they are", `
UPDATE customers SET balance = 99.99, score = NULL WHERE id % 5 = 0;
DELETE FROM customers WHERE id % 7 = 0;`},
	{"Changing primary keys, and using the old ones again", `
UPDATE customers SET id = id + 10000 WHERE id % 25 = 0;
INSERT INTO customers (id, name) SELECT n, 'Successor' FROM generate_series(100, 1000, 100) n;
UPDATE customers SET name = name || '!' WHERE id % 4 = 0;`},
	{"Adding a column, widening one and dropping one", `
ALTER TABLE customers ADD COLUMN tier text, ALTER COLUMN id TYPE bigint, DROP COLUMN retired;
UPDATE customers SET tier = 'gold' WHERE id % 3 = 0;
UPDATE customers SET id = 5000000000 WHERE id = 10050;
DELETE FROM customers WHERE id % 11 = 0;`},
}

// customerColumns has each column's type in Iceberg and in DuckDB, and how the engines spell its values alike.
var customerColumns = []struct{ name, iceberg, duckDB, spelling string }{
	{"id", "long", "BIGINT", ""}, {"name", "string", "VARCHAR", ""}, {"active", "boolean", "BOOLEAN", ""},
	{"visits", "long", "BIGINT", ""}, {"score", "double", "DOUBLE", ""}, {"balance", "decimal(12, 2)", "DECIMAL(12,2)", "text"},
	{"born", "date", "DATE", "text"}, {"joined", "timestamp", "TIMESTAMP", "micros"},
	{"seen", "timestamptz", "TIMESTAMP WITH TIME ZONE", "micros"}, {"token", "uuid", "UUID", "text"},
	{"prefs", "string", "VARCHAR", "text"}, {"tags", "list<string>", "VARCHAR[]", ""}, {"photo", "binary", "BLOB", "hex"},
	{"bio", "string", "VARCHAR", ""}, {"tier", "string", "VARCHAR", ""},
}

// selectCustomers takes an engine's expression for each spelling.
func selectCustomers(from string, spellings map[string]string) string {
	var columns []string
	for _, c := range customerColumns {
		if expression, has := spellings[c.spelling]; has {
			columns = append(columns, fmt.Sprintf(expression, c.name)+" AS "+c.name)
		} else {
			columns = append(columns, c.name)
		}
	}
	return "SELECT " + strings.Join(columns, ", ") + " FROM " + from
}

// database is a PostgreSQL server that lasts as long as the test.
type database struct {
	t         *testing.T
	dir, port string
}

func startDatabase(t *testing.T) database {
	dir, err := peers.PostgresDir()
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	_, port, _ := net.SplitHostPort(tarntest.FreeAddr(t))
	db := database{t, dir, port}
	run(t, peers.Postgres(patient(t), dir, "initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync", "data"), "")
	server := peers.Postgres(t.Context(), dir, "postgres", "-D", "data", "-p", port, "-c", "listen_addresses=127.0.0.1",
		"-c", "unix_socket_directories=", "-c", "wal_level=logical", "-c", "fsync=off")
	server.Cancel = func() error { return server.Process.Signal(syscall.SIGQUIT) } // It then takes its children with it.
	startServer(t, server)
	require.Eventually(t, func() bool { return db.client("SELECT 1").Run() == nil }, patience, pollInterval)
	return db
}

// startServer runs a command whose context is the test's, and shows the end of its output if the test fails.
func startServer(t *testing.T, cmd *exec.Cmd) {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait()
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("the output of %.60s ends:\n%s", cmd, text[max(0, len(text)-4000):])
		}
	})
}

func (db database) client(sql string) *exec.Cmd {
	return peers.Postgres(patient(db.t), db.dir, "psql", "--no-psqlrc", "--quiet", "--tuples-only", "--no-align",
		"--dbname=host=127.0.0.1 user=postgres client_encoding=UTF8 port="+db.port, "--command="+sql)
}

func (db database) execute(sql string) string { return run(db.t, db.client(sql), "") }

func (db database) customers() (rows []tableRow) {
	query := selectCustomers("customers", map[string]string{
		"text": "%s::text", "micros": "(extract(epoch FROM %s) * 1000000)::bigint", "hex": "encode(%s, 'hex')",
	})
	decodeExactly(db.t, []byte(db.execute("SELECT json_agg(c) FROM ("+query+") c")), &rows)
	return rows
}

// startConnect runs a worker with the manual's connector.
func startConnect(l lakehouse, db database) {
	t := l.t
	worker := writeFile(t, strings.Join([]string{
		"bootstrap.servers=" + l.Addr(), "listeners=http://" + tarntest.FreeAddr(t), "plugin.discovery=service_load",
		"key.converter=org.apache.kafka.connect.json.JsonConverter", "value.converter=org.apache.kafka.connect.json.JsonConverter",
		"offset.storage.file.filename=" + filepath.Join(t.TempDir(), "offsets"),
	}, "\n"))
	connector := writeFile(t, strings.NewReplacer("db.example.com", "127.0.0.1", "5432", db.port).Replace(
		example(t, "guides/databases.md", "## From PostgreSQL")))
	startServer(t, peers.WithDebezium(peers.Java(t.Context(), "org.apache.kafka.connect.cli.ConnectStandalone", worker, connector)))
}

// awaitCustomers waits until the table has a row that was the last to be written.
func (l lakehouse) awaitCustomers(db database, marker int) {
	db.execute(fmt.Sprintf("INSERT INTO customers (id, name) VALUES (%d, 'Marker')", marker))
	admin := newAdmin(l.t, l.Addr())
	require.EventuallyWithT(l.t, func(t *assert.CollectT) {
		described, err := admin.DescribeTopicConfigs(l.t.Context(), customersTopic)
		require.NoError(t, err)
		require.NoError(t, described[0].Err)
		state := described[0].Configs[len(described[0].Configs)-1].MaybeValue()
		require.Contains(t, state, `"pending_offsets":0,`)
		found := l.take(step{"table": "default." + customersTable, "columns": []string{"id"}, "filter": fmt.Sprint("id = ", marker), "refusable": true})
		require.Equal(t, []tableRow{{"id": json.Number(strconv.Itoa(marker))}}, found[0], state)
	}, patience/2, time.Second)
}

// followDatabase has a table follow a database through changes of rows, keys and columns, while the brokers that serve
// and write it are killed. It returns the rows that the database has in the end.
func followDatabase(t *testing.T) (lakehouse, []tableRow) {
	t.Log("Starting PostgreSQL, MinIO, three brokers, and Debezium in Kafka Connect")
	db := startDatabase(t)
	db.execute(firstCustomers)
	l := startLakehouse(t, new(miniotest.Start(t)), tarntest.Brokers(3), tarntest.Binary(tarnBinary(t)),
		tarntest.Set("broker.heartbeat.interval.ms", "500"), tarntest.Set("broker.session.timeout.ms", "3000"),
		tarntest.Set("tarn.iceberg.commit.interval.ms", "500"))
	startConnect(l, db)
	require.Eventually(t, func() bool {
		return db.execute("SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'") == "1\n"
	}, patience/2, 5*pollInterval)
	l.awaitCustomers(db, -1)

	for i, change := range customerChanges {
		t.Log(change.doing)
		db.execute(change.sql)
		if i == 0 { // So that the next changes need values which only the table's files have.
			l.awaitCustomers(db, -2)
			continue
		}
		t.Logf("Killing broker %d", i)
		l.Kill(i)
		db.execute("UPDATE customers SET visits = visits + 1 WHERE id % 10 = 0")
		l.Restart(i)
	}
	l.awaitCustomers(db, -3)
	return l, db.customers()
}

// awaitRows allows for the partitions that are behind the marker's.
func awaitRows(t *testing.T, want []tableRow, read func() []tableRow) {
	got := read()
	for deadline := time.Now().Add(patience / 5); !slices.Equal(spellRows(t, want), spellRows(t, got)) && time.Now().Before(deadline); {
		time.Sleep(time.Second)
		got = read()
	}
	requireRows(t, want, got)
}

func TestATableEqualsTheDatabaseThatDebeziumFollows(t *testing.T) {
	l, want := followDatabase(t)
	table := `tarn."default".` + customersTable
	query := selectCustomers(table, map[string]string{"text": "%s::VARCHAR", "micros": "epoch_us(%s)", "hex": "lower(hex(%s))"})
	awaitRows(t, want, func() []tableRow { return l.query(customersTopic, step{"sql": query})[0] })

	var names []string
	for _, c := range customerColumns {
		names = append(names, c.name)
	}
	results := l.query(customersTopic, step{"table": "default." + customersTable, "columns": names, "exact": true},
		step{"table": "default." + customersTable, "schema": true}, step{"sql": "SELECT column_name, column_type FROM (DESCRIBE " + table + ")"})
	requireRows(t, want, results[0])
	for _, c := range customerColumns {
		require.Contains(t, results[1], tableRow{"name": c.name, "type": c.iceberg, "identifies": c.name == "id"})
		require.Contains(t, results[2], tableRow{"column_name": c.name, "column_type": c.duckDB})
	}
	require.Regexp(t, `"dead_letters": *0`, l.describe(customersTopic, "--json"))
	t.Logf("DuckDB and PyIceberg find the database's %d rows, with the types of its %d columns", len(want), len(customerColumns))
}
