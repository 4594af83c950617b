//go:build browser

package console

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tarnlog/tarn/cmd/tarn/cli"
	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

// markup is users' text that would show, or run, if a page took it for HTML.
const markup = `<img src=x onerror="document.title='ran'"><b>bold</b>/?#%`

func TestTheConsoleInChromium(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	defer cancel()
	c := tarntest.Start(t, tarntest.Brokers(3),
		tarntest.Set("client.quota.callback.static.storage.per.volume.limit.min.available.bytes", fmt.Sprint(64<<20)))
	client, err := kgo.NewClient(kgo.SeedBrokers(c.Addrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(10*time.Millisecond))
	require.NoError(t, err)
	defer client.Close()
	fill(ctx, t, client)
	startMirrors(ctx, t, c)
	registry, err := sr.NewClient(sr.URLs(c.URL(1) + "/registry"))
	require.NoError(t, err)
	_, err = registry.CreateSchema(ctx, "invoices-value", sr.Schema{
		Schema: `{"type":"record","name":"Invoice","fields":[{"name":"number","type":"long"},{"name":"note","type":["null","string"]}]}`,
	})
	require.NoError(t, err)
	invoice := binary.AppendVarint([]byte{0, 0, 0, 0, 1}, 9007199254740993)
	invoice = append(binary.AppendVarint(append(invoice, 2), int64(len(markup))), markup...)
	require.NoError(t, client.ProduceSync(ctx, &kgo.Record{Topic: "invoices", Value: invoice}).FirstErr())

	var traffic sync.WaitGroup
	defer traffic.Wait()
	defer cancel()
	traffic.Go(func() { trickle(ctx, client) })

	root, err := peers.Root()
	require.NoError(t, err)
	screenshots := filepath.Join(root, "bin", "console")
	require.NoError(t, os.MkdirAll(screenshots, 0o755))
	output, err := peers.Browser(ctx, "drive.js", c.URL(2), screenshots, markup).CombinedOutput()
	require.NoError(t, err, "%s", output)
	t.Logf("%s", output)
}

func record(topic string, n int, at time.Time) *kgo.Record {
	return &kgo.Record{
		Topic: topic, Partition: int32(n % 3), Timestamp: at, Key: fmt.Appendf(nil, "customer-%d", n*7%100),
		Value: fmt.Appendf(nil, `{"id":%d,"item":%q,"quantity":%d}`, n, []string{"kettle", "teapot", "mug", "tray"}[n%4], n%5+1),
	}
}

// fill writes 50 minutes of history to each topic, and leaves groups at several places in it.
func fill(ctx context.Context, t *testing.T, client *kgo.Client) {
	admin, on := kadm.NewClient(client), new("true")
	for topic, configs := range map[string]map[string]*string{
		"orders":   {"ursa.storage.enable": on, "iceberg.enable": on, "iceberg.value.format": new("json")},
		"clicks":   {"ursa.storage.enable": on, "retention.ms": new("3600000")},
		"payments": {"retention.ms": new("14400000")},
		"oddities": nil,
		"invoices": nil,
		"readings": {"remote.storage.enable": on, "local.retention.ms": new("0")},
		"webhooks": {"ursa.storage.enable": on, "iceberg.enable": on, "iceberg.value.format": new("json")},
	} {
		_, err := admin.CreateTopic(ctx, 3, map[bool]int16{true: 3, false: 1}[configs["ursa.storage.enable"] == nil], configs, topic)
		require.NoError(t, err)
	}
	const steps, each = 10, 3000
	for step := range steps {
		var records []*kgo.Record
		for n := step * each; n < (step+1)*each; n++ {
			at := time.Now().Add(time.Duration(n-steps*each) * 100 * time.Millisecond)
			records = append(records, record("orders", n, at), record("clicks", n, at), record("payments", n, at))
		}
		require.NoError(t, client.ProduceSync(ctx, records...).FirstErr())
	}
	odd := []*kgo.Record{
		{Key: []byte(markup), Value: []byte(markup), Headers: []kgo.RecordHeader{{Key: markup, Value: []byte(markup)}}},
		{Value: []byte{0, 0xff, 0x10}}, {Key: []byte{}}, {Value: []byte(strings.Repeat("long ", 5000))},
	}
	for _, r := range odd {
		r.Topic = "oddities"
	}
	odd = append(odd, &kgo.Record{Topic: "webhooks", Value: []byte(markup)})
	odd = append(odd, record("readings", 0, time.Now()))
	require.NoError(t, client.ProduceSync(ctx, odd...).FirstErr())

	for _, commit := range []struct {
		group, topic string
		at           int64
	}{
		{"archiver", "clicks", 0}, {"recommender", "clicks", 900}, {"search-index", "clicks", 8000},
		{"fraud-check", "payments", 7000}, {"billing", "orders", 9000}, {markup, "oddities", 0},
	} {
		offsets := kadm.Offsets{}
		for partition := range int32(3) {
			offsets.AddOffset(commit.topic, partition, commit.at, -1)
		}
		require.NoError(t, admin.CommitAllOffsets(ctx, commit.group, offsets))
	}
	unread := kadm.Offsets{}
	unread.AddOffset("clicks", 0, 800, -1)
	deleted, err := admin.DeleteRecords(ctx, unread)
	require.NoError(t, err)
	require.NoError(t, deleted.Error())
}

// startMirrors leaves a cluster with one mirror that has caught up, and one that is stopped and so of unknown lag.
func startMirrors(ctx context.Context, t *testing.T, c *tarntest.Cluster) {
	source := tarntest.Start(t)
	client, err := kgo.NewClient(kgo.SeedBrokers(source.Addr()), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	require.NoError(t, err)
	defer client.Close()
	for _, topic := range []string{"shipments", "returns"} {
		_, err := kadm.NewClient(client).CreateTopic(ctx, 3, 1, nil, topic)
		require.NoError(t, err)
	}
	require.NoError(t, client.ProduceSync(ctx, record("shipments", 0, time.Now())).FirstErr())
	for _, args := range [][]string{
		{"start", "old", "--source", source.Addr(), "--topics", "ship.*", "--exclude", markup},
		{"start", "retired", "--source", source.Addr(), "--topics", "returns"},
		{"stop", "retired"},
	} {
		root := &cobra.Command{}
		root.AddCommand(cli.Commands()...)
		root.SetOut(io.Discard)
		root.SetArgs(append([]string{"mirror", "--bootstrap-server", c.Addr()}, args...))
		require.NoError(t, root.ExecuteContext(ctx))
	}
}

// trickle writes at rates that rise and fall, so that the plots have a shape.
func trickle(ctx context.Context, client *kgo.Client) {
	for tick, n := 0.0, 0; ctx.Err() == nil; tick++ {
		for topic, rate := range map[string]float64{"clicks": 20 + 10*math.Sin(tick/30), "orders": 6 + 3*math.Cos(tick/20), "payments": 3 + 2*math.Sin(tick/45)} {
			for range int(rate) {
				n++
				client.Produce(ctx, record(topic, n, time.Now()), nil)
			}
		}
		time.Sleep(100 * time.Millisecond)
	}
}
