package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/compaction/lake/table"
)

const (
	queryableMedian metric = "From acknowledgement to queryable, median (s)"
	queryableTail   metric = "From acknowledgement to queryable, 99th percentile (s)"
	tableRate       metric = "Compactor on one core, MiB of JSON made into a table per CPU-second"
	tableMemory     metric = "That compactor's resident memory, peak (MiB)"

	ordersTopic = "orders"
	// orderLoad is how long orders are sent at the steady rate, at the default size: six of the default commit intervals.
	orderLoad   = time.Minute
	catalogPoll = 100 * time.Millisecond
)

// measureTables times records on their way into a table, and lets a compactor with one core make a
// table of a backlog.
func (b *bench) measureTables(ctx context.Context) error {
	if !b.wants(diskless, tableRate) {
		return nil
	}
	for range b.rounds {
		if err := b.withTable(ctx, diskless, b.measureTableRate, noCompaction); err != nil {
			return err
		}
		if err := b.withTable(ctx, diskless, b.measureQueryable); err != nil {
			return err
		}
	}
	return nil
}

// measureClassicTable times records on their way into a classic topic's table, which they reach by an upload.
func (b *bench) measureClassicTable(ctx context.Context) error {
	if !b.wants(classicWithStore, queryableTail) {
		return nil
	}
	return b.withTable(ctx, classicWithStore, b.measureQueryable)
}

// withTable measures a new broker whose topic of orders has a table.
func (b *bench) withTable(ctx context.Context, s subject, measure func(context.Context, *cluster) error, settings ...string) error {
	return b.withCluster(ctx, s, 1, func(c *cluster) error {
		ctx, cancel := context.WithTimeout(ctx, loadTimeout)
		defer cancel()
		configs := map[string]*string{"iceberg.enable": new("true"), "iceberg.value.format": new("json")}
		if _, err := c.admin.CreateTopic(ctx, loadPartitions, -1, configs, ordersTopic); err != nil {
			return err
		}
		if _, err := c.awaitInSync(ctx, ordersTopic); err != nil {
			return err
		}
		return measure(ctx, c)
	}, settings...)
}

// order returns a record of about 350 bytes of JSON, with 15 values, some of which never repeat.
func order(id int) *kgo.Record {
	customer := rand.IntN(100_000)
	return kgo.KeySliceRecord(fmt.Append(nil, customer), fmt.Appendf(nil,
		`{"id":%d,"time":%q,"status":%q,"paid":%t,"total":%d.%02d,"trace":"%016x%016x",`+
			`"customer":{"id":%d,"name":"Customer %[9]d","email":"customer%[9]d@example.com"},`+
			`"items":[{"sku":"A-%d","count":%d,"price":%d.99},{"sku":"B-%d","count":1,"price":120.5}],"tags":["web","gift"],"note":null}`,
		id, time.Now().UTC().Format(time.RFC3339Nano), []string{"placed", "packed", "shipped"}[rand.IntN(3)], id%10 > 0,
		rand.IntN(1000), rand.IntN(100), rand.Uint64(), rand.Uint64(), customer, rand.IntN(5000), 1+rand.IntN(5), rand.IntN(200), rand.IntN(5000)))
}

// produceOrders sends orders as fast as they are taken, and returns how many made up the size.
func (c *cluster) produceOrders(ctx context.Context, sizeMiB int) (records int, err error) {
	client, err := c.client(kgo.DefaultProduceTopic(ordersTopic), kgo.ProducerLinger(10*time.Millisecond), kgo.MaxBufferedRecords(200_000))
	if err != nil {
		return 0, err
	}
	defer client.Close()
	outcome := kgo.AbortingFirstErrPromise(client)
	for bytes := 0; bytes < sizeMiB*mebibyte && ctx.Err() == nil; records++ {
		r := order(records)
		bytes += len(r.Value)
		client.Produce(ctx, r, outcome.Promise())
	}
	return records, errors.Join(client.Flush(ctx), outcome.Err())
}

func (b *bench) measureTableRate(ctx context.Context, c *cluster) error {
	records, err := c.produceOrders(ctx, b.sizeMiB)
	if err != nil {
		return err
	}

	compactor, err := b.oneCoreCompactor(ctx, c)
	if err == nil {
		err = compactor.start()
	}
	if err != nil {
		return err
	}
	defer compactor.kill()
	if err := c.watchTable(ctx, records, func(table.Cursor) {}); err != nil {
		return err
	}
	used, err := compactor.usage()
	b.record(diskless, tableRate, float64(b.sizeMiB)/used.cpuSeconds)
	b.record(diskless, tableMemory, used.peakMiB)
	return err
}

func (b *bench) measureQueryable(ctx context.Context, c *cluster) error {
	client, err := c.client(kgo.DefaultProduceTopic(ordersTopic))
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	// Both hold a time for each offset of each partition.
	var acknowledged, seen [loadPartitions][]time.Time
	records, watched := int(b.scaled(orderLoad)/steadyInterval), make(chan error, 1)
	go func() {
		watched <- c.watchTable(ctx, records, func(cursor table.Cursor) {
			now := time.Now()
			for p, end := range cursor.Offsets {
				for len(seen[p]) < int(end) {
					seen[p] = append(seen[p], now)
				}
			}
		})
	}()
	outcome, began := kgo.AbortingFirstErrPromise(client), time.Now()
	for i := 0; i < records && ctx.Err() == nil; i++ {
		time.Sleep(time.Until(began.Add(time.Duration(i) * steadyInterval)))
		done := outcome.Promise()
		client.Produce(ctx, order(i), func(r *kgo.Record, err error) {
			if err == nil { // Promises run one at a time, and a partition's in order.
				acknowledged[r.Partition] = append(acknowledged[r.Partition], time.Now())
			}
			done(r, err)
		})
	}
	if err := outcome.Err(); err != nil {
		return err
	}
	if err := <-watched; err != nil {
		return err
	}
	var waits []float64
	for p := range acknowledged {
		for offset, at := range acknowledged[p] {
			waits = append(waits, seen[p][offset].Sub(at).Seconds())
		}
	}
	b.record(c.subject, queryableMedian, median(waits))
	b.record(c.subject, queryableTail, quantile(waits, 0.99))
	return nil
}

// watchTable loads the table from the catalog, as an engine does before each query, until its
// snapshot has so many rows. It shows each version's cursor to visit.
func (c *cluster) watchTable(ctx context.Context, rows int, visit func(table.Cursor)) error {
	engine, err := rest.NewCatalog(ctx, "bench", "http://"+c.nodes[0].http+"/iceberg", rest.WithCustomTransport(http.DefaultTransport))
	if err != nil {
		return err
	}
	for ; ; time.Sleep(catalogPoll) {
		loaded, err := engine.LoadTable(ctx, []string{"default", ordersTopic})
		if ctx.Err() != nil {
			return fmt.Errorf("wait for %d rows: %w", rows, errors.Join(err, ctx.Err()))
		}
		if err != nil || loaded.CurrentSnapshot() == nil {
			continue
		}
		cursor, err := cursorIn(loaded.Properties())
		if err != nil {
			return err
		}
		visit(cursor)
		held := loaded.CurrentSnapshot().Summary.Properties.GetInt("total-records", 0)
		if int64(held) != cursor.Rows || held > rows || cursor.DeadLetters > 0 {
			return fmt.Errorf("the table has %d rows of %d, and the cursor %+v", held, rows, cursor)
		}
		if held == rows {
			return nil
		}
	}
}

// cursorIn returns the cursor among the properties of a table that has only ever had one topic.
func cursorIn(properties map[string]string) (cursor table.Cursor, err error) {
	for key, value := range properties {
		if strings.HasPrefix(key, "tarn.cursor.") {
			err = json.Unmarshal([]byte(value), &cursor)
		}
	}
	return cursor, err
}
