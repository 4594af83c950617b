package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/compaction/lake/table"
	"github.com/tarnlog/tarn/test/internal/peers"
)

const (
	upsertRate      metric = "Random updates of 10 million keys per CPU-second of a compactor on one core"
	upsertMemory    metric = "That compactor's resident memory with those keys, told that it has 512 MiB, peak (MiB)"
	upsertQueryable metric = "From an update's acknowledgement to queryable at 50,000 a second, 99th percentile (s)"
	upsertScan      metric = "DuckDB's scan after a million updates, as a multiple of its scan of a fresh copy"

	accountsTopic = "accounts"
	// These are at the default size. The updates are enough for the first files to be written anew more than once.
	accountKeys, scannedUpdates, timedUpdates = 10_000_000, 1_000_000, 9_000_000
	updatesPerSecond                          = 50_000
	// timedShare is how many updates there are to each whose wait is timed.
	timedShare = 100
)

var upsertRows = []row{
	{"upserts", diskless, upsertRate}, {"upserts", diskless, upsertMemory},
	{"upserts", diskless, upsertQueryable}, {"upserts", diskless, upsertScan},
}

// measureUpserts takes several minutes, so it makes one round.
func (b *bench) measureUpserts(ctx context.Context) error {
	if !b.wants(diskless, upsertRate) {
		return nil
	}
	return b.withCluster(ctx, diskless, 1, func(c *cluster) error {
		ctx, cancel := context.WithTimeout(ctx, 3*loadTimeout)
		defer cancel()
		configs := map[string]*string{"iceberg.enable": new("true"), "iceberg.value.format": new("json"), "iceberg.mode": new("upsert")}
		if _, err := c.admin.CreateTopic(ctx, loadPartitions, -1, configs, accountsTopic); err != nil {
			return err
		}
		compactor, err := b.oneCoreCompactor(ctx, c, "--set=tarn.compaction.interval.ms=10000", fmt.Sprint("--set=tarn.memory.bytes=", 512*mebibyte))
		if err == nil {
			err = compactor.start()
		}
		if err != nil {
			return err
		}
		defer compactor.kill()
		return b.updateAccounts(ctx, c, compactor)
	}, noCompaction)
}

func (b *bench) updateAccounts(ctx context.Context, c *cluster, compactor *node) error {
	scaled := func(count int) int { return count * b.sizeMiB / defaultSizeMiB }
	client, err := c.client(kgo.DefaultProduceTopic(accountsTopic), kgo.ProducerLinger(10*time.Millisecond), kgo.MaxBufferedRecords(200_000))
	if err != nil {
		return err
	}
	defer client.Close()
	a := &accounts{cluster: c, client: client, keys: scaled(accountKeys)}
	if _, err := a.write(ctx, a.keys, 0); err != nil {
		return err
	}
	if _, err := a.write(ctx, scaled(scannedUpdates), updatesPerSecond); err != nil {
		return err
	}
	ratio, err := a.timeScans(ctx)
	if err != nil {
		return err
	}
	b.record(diskless, upsertScan, ratio)

	before, err := compactor.usage()
	if err != nil {
		return err
	}
	waits, err := a.write(ctx, scaled(timedUpdates), updatesPerSecond)
	if err != nil {
		return err
	}
	after, err := compactor.usage()
	b.record(diskless, upsertRate, float64(scaled(timedUpdates))/(after.cpuSeconds-before.cpuSeconds))
	b.record(diskless, upsertMemory, after.peakMiB)
	b.record(diskless, upsertQueryable, quantile(waits, 0.99))
	if err == nil {
		_, err = a.timeScans(ctx) // It checks the rows.
	}
	return err
}

// accounts writes each key once, and from then on keys at random.
type accounts struct {
	*cluster
	client        *kgo.Client
	keys, written int

	mu sync.Mutex
	// unseen has, by partition, some of the acknowledged records that the table lacks, in order.
	unseen [loadPartitions][]acknowledgement
}

type acknowledgement struct {
	offset int64
	at     time.Time
}

// next returns a record of about 130 bytes of JSON.
func (a *accounts) next() *kgo.Record {
	id := a.written
	if id >= a.keys {
		id = rand.IntN(a.keys)
	}
	a.written++
	return kgo.KeySliceRecord(fmt.Append(nil, id), fmt.Appendf(nil,
		`{"id":%d,"name":"Customer %[1]d","email":"customer%[1]d@example.com","status":%q,"balance":%d.%02d,"version":%d}`,
		id, []string{"active", "frozen", "closed"}[rand.IntN(3)], rand.IntN(100_000), rand.IntN(100), a.written))
}

// write produces at a rate, or with 0 as fast as it can, and waits for the table. It returns how long records took to get there.
func (a *accounts) write(ctx context.Context, records, perSecond int) (waits []float64, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watched, total := make(chan error, 1), int64(a.written+records)
	go func() {
		watched <- a.watch(ctx, total, func(wait time.Duration) { waits = append(waits, wait.Seconds()) })
	}()
	outcome, began := kgo.AbortingFirstErrPromise(a.client), time.Now()
	for i := 0; i < records && ctx.Err() == nil; i++ {
		done := outcome.Promise()
		if i%timedShare > 0 {
			a.client.Produce(ctx, a.next(), done)
			continue
		}
		if perSecond > 0 {
			time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / time.Duration(perSecond))))
		}
		a.client.Produce(ctx, a.next(), func(r *kgo.Record, err error) {
			a.mu.Lock()
			defer a.mu.Unlock()
			if err == nil {
				a.unseen[r.Partition] = append(a.unseen[r.Partition], acknowledgement{r.Offset, time.Now()})
			}
			done(r, err)
		})
	}
	if err := outcome.Err(); err != nil {
		cancel()
		return nil, errors.Join(err, <-watched)
	}
	err = <-watched
	return waits, err
}

// watch loads the table, as an engine does before each query, until it has taken in so many records.
func (a *accounts) watch(ctx context.Context, total int64, waited func(time.Duration)) error {
	engine, err := rest.NewCatalog(ctx, "bench", "http://"+a.nodes[0].http+"/iceberg", rest.WithCustomTransport(http.DefaultTransport))
	if err != nil {
		return err
	}
	for cursor := (table.Cursor{}); cursor.Rows < total; time.Sleep(2 * catalogPoll) {
		loaded, err := engine.LoadTable(ctx, []string{"default", accountsTopic})
		if ctx.Err() != nil {
			return fmt.Errorf("wait for %d records, of which the table has %d: %w", total, cursor.Rows, errors.Join(err, ctx.Err()))
		}
		if err != nil {
			continue
		}
		if cursor, err = cursorIn(loaded.Properties()); err != nil {
			return err
		}
		a.mu.Lock()
		for p, end := range cursor.Offsets {
			for ; len(a.unseen[p]) > 0 && a.unseen[p][0].offset < int64(end); a.unseen[p] = a.unseen[p][1:] {
				waited(time.Since(a.unseen[p][0].at))
			}
		}
		a.mu.Unlock()
	}
	return nil
}

// timeScans has DuckDB copy the table and scan both, and checks that there is one row for each key.
func (a *accounts) timeScans(ctx context.Context) (ratio float64, err error) {
	root, err := peers.Root()
	if err != nil {
		return 0, err
	}
	config := a.store.Config
	cmd := peers.Lakehouse(ctx, "-B", filepath.Join(root, "test", "bench", "drivers", "scan_table.py"),
		"http://"+a.nodes[0].http+"/iceberg", strings.TrimPrefix(config.Endpoint, "http://"), accountsTopic)
	cmd.Env = []string{"HOME=" + a.dir, "AWS_EC2_METADATA_DISABLED=true", "ACCESS_KEY=" + config.AccessKey, "SECRET_KEY=" + config.SecretKey}
	cmd.Dir = a.dir // DuckDB makes a folder there.
	var complaints strings.Builder
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		return 0, fmt.Errorf("scan the table: %w: %s", err, &complaints)
	}
	var scans struct {
		Rows, Keys, Newest int
		Table, Copy        float64
	}
	if err := json.Unmarshal(output, &scans); err != nil {
		return 0, err
	}
	if scans.Rows != a.keys || scans.Keys != a.keys || scans.Newest != a.written {
		return 0, fmt.Errorf("after %d records of %d keys, DuckDB finds %+v", a.written, a.keys, scans)
	}
	return scans.Table / scans.Copy, nil
}
