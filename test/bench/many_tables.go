package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const (
	manyTablesMemory    metric = "200 tables at a record a second: resident memory, peak (MiB)"
	manyTablesGrowth    metric = "200 tables: resident memory in the last quarter of the run ÷ in the second"
	manyTablesFreshness metric = "200 tables: from acknowledgement to queryable, 99th percentile (s)"
	manyTablesCPU       metric = "200 tables: broker CPU (% of a core)"

	manyTables = 200
	// One table in watchedEvery is watched, since watching all would cost more than writing them.
	watchedEvery = 10
	watchPoll    = 250 * time.Millisecond
	// defaultManyTablesRun is how long the tables are written to.
	defaultManyTablesRun = 20 * time.Minute
)

var manyTablesRows = []row{
	{"many-tables", diskless, manyTablesMemory},
	{"many-tables", diskless, manyTablesGrowth},
	{"many-tables", diskless, manyTablesFreshness},
	{"many-tables", diskless, manyTablesCPU},
}

// quietTopic is a topic of one partition that gets a record a second. Its times are by offset.
type quietTopic struct {
	name               string
	acknowledged, seen []time.Time
}

// measureManyTables checks that tables which get few records stay fresh, and cost a level amount of memory.
func (b *bench) measureManyTables(ctx context.Context) error {
	if !b.wants(diskless, manyTablesMemory) {
		return nil
	}
	return b.withCluster(ctx, diskless, 1, func(c *cluster) error {
		topics, err := c.createQuietTopics(ctx)
		if err != nil {
			return err
		}
		log.Printf("the broker's profiles are at http://%s/debug/pprof/", c.nodes[0].http)
		ctx, cancel := context.WithTimeout(ctx, b.manyTablesRun+patience)
		defer cancel()
		seconds := int(b.manyTablesRun / time.Second)
		var resident []float64
		spent, err := c.cost(func() error {
			group, ctx := errgroup.WithContext(ctx)
			group.Go(func() error { return c.trickle(ctx, topics, seconds) })
			group.Go(func() (err error) {
				resident, err = c.sampleResident(ctx, seconds)
				return err
			})
			for i := 0; i < len(topics); i += watchedEvery {
				group.Go(func() error { return c.watchRows(ctx, topics[i], seconds) })
			}
			return group.Wait()
		})
		if err != nil {
			return err
		}

		var waits []float64
		for _, topic := range topics {
			for offset, seen := range topic.seen {
				waits = append(waits, seen.Sub(topic.acknowledged[offset]).Seconds())
			}
			if err := c.watchRows(ctx, topic, seconds); err != nil { // Those that were not watched must be whole too.
				return err
			}
		}
		quarter := seconds / 4
		b.recordAll(diskless, figures{
			manyTablesMemory:    spent.peakMiB,
			manyTablesGrowth:    median(resident[3*quarter:]) / median(resident[quarter:2*quarter]),
			manyTablesFreshness: quantile(waits, 0.99),
			manyTablesCPU:       100 * spent.cpuSeconds / spent.wallSeconds,
		})
		return nil
	}, "tarn.http.pprof=true")
}

func (c *cluster) createQuietTopics(ctx context.Context) (topics []*quietTopic, err error) {
	configs := map[string]*string{"iceberg.enable": new("true"), "iceberg.value.format": new("json")}
	for i := range manyTables {
		topic := &quietTopic{name: fmt.Sprint("quiet", i)}
		if _, err := c.admin.CreateTopic(ctx, 1, -1, configs, topic.name); err != nil {
			return nil, fmt.Errorf("create %s: %w", topic.name, err)
		}
		topics = append(topics, topic)
	}
	_, err = c.awaitInSync(ctx, topics[len(topics)-1].name)
	return topics, err
}

// trickle sends each topic an order a second, at evenly spread moments.
func (c *cluster) trickle(ctx context.Context, topics []*quietTopic, seconds int) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	defer client.Close()
	outcome, began := kgo.AbortingFirstErrPromise(client), time.Now()
	for i := 0; i < seconds*len(topics) && ctx.Err() == nil; i++ {
		time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / time.Duration(len(topics)))))
		topic, record, done := topics[i%len(topics)], order(i), outcome.Promise()
		record.Topic = topic.name
		client.Produce(ctx, record, func(r *kgo.Record, err error) {
			topic.acknowledged = append(topic.acknowledged, time.Now()) // Promises run one at a time, and in order.
			done(r, err)
		})
	}
	return errors.Join(outcome.Err(), ctx.Err())
}

// sampleResident returns the nodes' resident memory in MiB, for each second.
func (c *cluster) sampleResident(ctx context.Context, seconds int) (resident []float64, err error) {
	began := time.Now()
	for second := 1; second <= seconds && ctx.Err() == nil; second++ {
		time.Sleep(time.Until(began.Add(time.Duration(second) * time.Second)))
		used, err := c.usage()
		if err != nil {
			return nil, err
		}
		resident = append(resident, used.residentMiB)
		if second%60 == 0 {
			log.Printf("minute %d: %.0f MiB resident, %.0f CPU-seconds so far", second/60, used.residentMiB, used.cpuSeconds)
		}
	}
	return resident, ctx.Err()
}

// watchRows notes when the catalog first serves a snapshot with each row, until it has so many.
func (c *cluster) watchRows(ctx context.Context, topic *quietTopic, rows int) error {
	for {
		held, err := c.rowsInTable(ctx, topic.name)
		if err != nil {
			return fmt.Errorf("load the table of %s: %w", topic.name, err)
		}
		if held > rows {
			return fmt.Errorf("the table of %s has %d rows, and %d were sent", topic.name, held, rows)
		}
		for len(topic.seen) < held {
			topic.seen = append(topic.seen, time.Now())
		}
		if held == rows {
			return nil
		}
		time.Sleep(watchPoll)
	}
}

// rowsInTable decodes no more of the catalog's answer than it needs, as it shares the broker's cores.
func (c *cluster) rowsInTable(ctx context.Context, table string) (int, error) {
	url := "http://" + c.nodes[0].http + "/iceberg/v1/namespaces/default/tables/" + table
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return 0, nil
	} else if response.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("the catalog answers %s", response.Status)
	}
	var loaded struct {
		Metadata struct {
			Current   int64 `json:"current-snapshot-id"`
			Snapshots []struct {
				ID      int64 `json:"snapshot-id"`
				Summary struct {
					Rows string `json:"total-records"`
				} `json:"summary"`
			} `json:"snapshots"`
		} `json:"metadata"`
	}
	if err := json.NewDecoder(response.Body).Decode(&loaded); err != nil {
		return 0, err
	}
	for _, snapshot := range loaded.Metadata.Snapshots {
		if snapshot.ID == loaded.Metadata.Current {
			return strconv.Atoi(snapshot.Summary.Rows)
		}
	}
	return 0, nil
}
