//go:build compat

package stores

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	iceio "github.com/apache/iceberg-go/io"
	ice "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/test/internal/emulator"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// awaitRows reads the table of the topic "orders" as an engine does, until it has so many rows.
func awaitRows(t *testing.T, c *tarntest.Cluster, server *emulator.Server, warehouse string, rows int) {
	bucket, err := server.Open()
	require.NoError(t, err)
	files := catalog.NewWarehouse(bucket, "", server.BucketURL, time.Minute)
	rig.Eventually(t, func(collect *assert.CollectT) {
		_, body := rig.HTTPGet(collect, c.URL(1)+"/iceberg/v1/namespaces/default/tables/orders")
		var loaded struct {
			Location string `json:"metadata-location"`
			Metadata json.RawMessage
		}
		require.NoError(collect, json.Unmarshal([]byte(body), &loaded))
		require.True(collect, strings.HasPrefix(loaded.Location, warehouse+"/"), body)
		metadata, err := ice.ParseMetadataBytes(loaded.Metadata)
		require.NoError(collect, err)
		table := ice.New([]string{"default", "orders"}, metadata, loaded.Location, func(ctx context.Context) (iceio.IO, error) {
			return files.Files(ctx, metadata.Location()), nil
		}, nil)
		read, err := table.Scan().ToArrowTable(t.Context())
		require.NoError(collect, err)
		defer read.Release()
		require.EqualValues(collect, rows, read.NumRows())
	})
}

// awaitEmptyWAL waits until all records are compacted, and the copy of the metadata knows it.
func awaitEmptyWAL(t *testing.T, server *emulator.Server) {
	bucket, err := server.Open()
	require.NoError(t, err)
	rig.Eventually(t, func(collect *assert.CollectT) {
		require.NoError(collect, bucket.List(t.Context(), "", func(info object.Info) error {
			assert.NotContains(collect, info.Key, "/wal/")
			return nil
		}))
	})
}

func TestRecordsAndATableOutliveTheLossOfEveryDisk(t *testing.T) {
	onBoth(t, func(t *testing.T, server *emulator.Server) {
		for name, folder := range map[string]string{"the default warehouse": "records", "a warehouse of its own": "lake"} {
			t.Run(name, func(t *testing.T) {
				options := []tarntest.Option{
					rig.FewOffsetPartitions, tarntest.Set("tarn.iceberg.commit.interval.ms", "100"),
					tarntest.Set("ursa.storage.path", "records/"+folder),
				}
				warehouse := server.BucketURL + "/" + folder
				if folder == "lake" {
					options = append(options, tarntest.Set("tarn.iceberg.warehouse", warehouse))
				}
				for key, value := range server.Settings(server.Origin) {
					options = append(options, tarntest.Set(key, value))
				}
				loseEveryDisk(t, rig.Briskly(t, options...), server, warehouse)
			})
		}
	})
}

func loseEveryDisk(t *testing.T, c *tarntest.Cluster, server *emulator.Server, warehouse string) {
	check := []string{"config", "check", "--store"}
	for key, value := range c.Settings(1) {
		check = append(check, "--set", key+"="+value)
	}
	output, err := rig.RunCommand(t, check...)
	require.NoError(t, err)
	require.Regexp(t, `ok +delete +`+warehouse, output)

	values := rig.Numbered(1, 2, 3, 4)
	rig.CreateTopic(t, c, rig.Diskless, "orders", 1, "iceberg.enable=true")
	producer := rig.Client(t, c)
	rig.ProduceValues(t, producer, "orders", values[:3]...)
	producer.Close()
	rig.RequireLog(t, c, "orders", 0, values[:3]...)
	awaitRows(t, c, server, warehouse, 3)
	awaitEmptyWAL(t, server)

	rig.LoseNodes(c, 1)
	require.Empty(t, rig.MustRecover(t, c, 1).Bucket.Missing)
	c.Restart(1)
	rig.ConfirmRecovery(t, c, 1)
	rig.ProduceValues(t, rig.Client(t, c), "orders", values[3])
	require.Equal(t, values, rig.ValuesOf(rig.ConsumeRecords(t, c, "orders", 4)))
	awaitRows(t, c, server, warehouse, 4)
}
