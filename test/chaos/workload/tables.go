package workload

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/chaos/history"
)

const (
	tabledTopic = "tabled"
	rowInterval = 300 * time.Millisecond
	// columnInterval is how often the values gain a field, and so the table a column.
	columnInterval = 15 * time.Second
)

func tablesWorkload() Workload {
	return Workload{
		Name: "tables", Summary: "JSON, some of it undecodable or aborted, goes to a changing topic that has an Iceberg table",
		Start:  func(e *Env) error { return startTables(e, !e.BeginsOnRelease()) },
		Timers: map[string]string{"tarn.iceberg.upkeep.interval.ms": "5000", "tarn.iceberg.snapshot.max.age.ms": "15000"},
	}
}

// startTables takes a topic that begins classic and keeps changing, or else a diskless one.
func startTables(e *Env, changing bool) error {
	topic := Topic{Name: tabledTopic, Partitions: 2, Changing: changing, Diskless: !changing, Configs: map[string]string{
		"iceberg.enable": "true", "iceberg.value.format": "json",
		"iceberg.commit.interval.ms": fmt.Sprint(e.Scaled(time.Second).Milliseconds()),
	}}
	if err := e.createCoordinators(); err != nil {
		return err
	}
	if err := e.createTopics(&topic); err != nil {
		return err
	}
	e.startRowWriter("tables.plain", topic)
	e.startRowTransactor("tables.transactor", topic)
	e.AtEnd(func(ctx context.Context) { e.auditTable(ctx, topic, e.auditCommitted(ctx, topic)) })
	return nil
}

// wrapped turns a send into a Stage, and most values into JSON.
func (e *Env) wrapped(op *history.Op, value []byte, random *rand.Rand) []byte {
	if op.Kind, op.Undecodable = history.Stage, random.IntN(6) == 0; op.Undecodable {
		return value
	}
	return fmt.Appendf(nil, `{"name": %q, "field%d": %d}`, value, op.Start/e.Scaled(columnInterval), op.Sequence)
}

func unwrapped(value []byte) []byte {
	var fields struct{ Name string }
	if json.Unmarshal(value, &fields) != nil {
		return value
	}
	return []byte(fields.Name)
}

func (e *Env) startRowWriter(name string, topic Topic) {
	e.expect(history.Stage, name, "", topic.all())
	e.Write(func(ctx context.Context, random *rand.Rand) {
		p := e.newPlainProducer(name, 1, allReplicas)
		defer p.close()
		p.shape = func(op *history.Op, record *batch.Record) { record.Value = e.wrapped(op, record.Value, random) }
		for turn := int32(0); e.Pace(ctx, rowInterval); turn++ {
			_ = p.send(topic, turn%topic.Partitions) // It has been recorded.
		}
	})
}

// startRowTransactor runs transactions with franz-go, and takes a new client after any error.
func (e *Env) startRowTransactor(name string, topic Topic) {
	e.expect(history.Decide, name, "", topic.all()[:1])
	e.Write(func(ctx context.Context, random *rand.Rand) {
		for v := (values{client: name}); ctx.Err() == nil; {
			client := e.newClient(name, 2, kgo.TransactionalID(name), kgo.TransactionTimeout(transactionTimeout),
				kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProduceRequestTimeout(requestTimeout))
			stop, aborted := sync.OnceFunc(client.Close), false
			for healthy := true; healthy && e.Rest(ctx, rowInterval); {
				overdue := time.AfterFunc(transactionTimeout, stop) // Nothing else ends a send whose outcome is unknown.
				commit := aborted || random.IntN(2) == 0            // A run of aborts would look like a stall.
				err := e.transactRows(client, topic, &v, random, commit)
				aborted = !commit
				healthy = overdue.Stop() && err == nil
			}
			stop()
		}
	})
}

func (e *Env) transactRows(client *kgo.Client, topic Topic, v *values, random *rand.Rand, commit bool) error {
	ctx, cancel := context.WithTimeout(e.running, transactionTimeout)
	defer cancel()
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	decision := history.Op{Kind: history.Decide, Client: v.client, Partition: topic.partition(0), Transaction: fmt.Sprintf("%s#%d", v.client, v.count)}
	var records []*kgo.Record
	stages := map[*kgo.Record]history.Op{}
	for i := range 2 * topic.Partitions {
		op, value := v.next(e, topic.partition(i%topic.Partitions))
		r := &kgo.Record{Topic: op.Topic, Partition: op.Index, Value: e.wrapped(&op, value, random)}
		records, stages[r] = append(records, r), op
	}
	results := client.ProduceSync(ctx, records...)
	for _, result := range results {
		op := stages[result.Record]
		op.Transaction, op.Offset = decision.Transaction, result.Record.Offset
		_ = e.conclude(op, result.Err)
	}
	if decision.Start = e.History.Now(); results.FirstErr() == nil && commit {
		return e.conclude(decision, client.EndTransaction(ctx, kgo.TryCommit))
	}
	decision.Outcome = history.Failed
	if e.History.Add(decision); results.FirstErr() != nil {
		return results.FirstErr()
	}
	return client.EndTransaction(ctx, kgo.TryAbort)
}

// auditTable records a topic's table and dead letters once they have as many rows as the topic has
// records, or patience has run out.
func (e *Env) auditTable(ctx context.Context, topic Topic, records int) {
	var rows, letters map[int32][]history.Entry
	var failure error
	_ = e.AwaitUpkeep(ctx, func() error {
		if rows, failure = e.readRows(ctx, topic.Name, "name"); failure != nil {
			return failure
		}
		if letters, failure = e.readRows(ctx, topic.Name+"_dlt", "_value"); failure != nil {
			return failure
		}
		missing := records
		for index := range topic.Partitions {
			missing -= len(rows[index]) + len(letters[index])
		}
		if missing > 0 {
			return fmt.Errorf("%d rows are missing", missing) // If it stays so, the checks say which.
		}
		return nil
	})
	if failure != nil {
		e.History.Trouble("audit", "unsettled", "the table of %s: %v", topic.Name, failure)
		return
	}
	for index := range topic.Partitions {
		e.History.Add(history.Op{Kind: history.Rows, Client: "audit", Partition: topic.partition(index), Outcome: history.OK, Entries: rows[index], Letters: letters[index]})
	}
}

// readRows returns a table's rows by partition. One that has not been created has none.
func (e *Env) readRows(ctx context.Context, table, valueColumn string) (map[int32][]history.Entry, error) {
	text, err := e.ReadTable(ctx, table, "_kafka_partition", "_offset", valueColumn)
	if err != nil {
		if strings.Contains(err.Error(), "NoSuchTableException") {
			err = nil
		}
		return nil, err
	}
	var rows []struct {
		Partition int32  `json:"_kafka_partition"`
		Offset    int64  `json:"_offset"`
		Name      string `json:"name"`
		Value     []byte `json:"_value"`
	}
	err = json.Unmarshal(text, &rows)
	entries := map[int32][]history.Entry{}
	for _, row := range rows {
		record := history.Record{Offset: row.Offset, Value: nameOf(unwrapped(append(row.Value, row.Name...)))}
		entries[row.Partition] = append(entries[row.Partition], history.Entry{Record: record})
	}
	return entries, err
}
