//go:build apps

package apps

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

const (
	orderPartitions = 2
	ordersPerStep   = 100

	kafkaProperties = `
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://%s,CONTROLLER://%[2]s
controller.listener.names=CONTROLLER
controller.quorum.voters=1@%[2]s
log.dirs=%s
log.cleaner.dedupe.buffer.size=4194304
group.initial.rebalance.delay.ms=0
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
`
	// mirrorOverrides follow the file in docs/guides/migrating.md.
	mirrorOverrides = `
old.bootstrap.servers=%s
new.bootstrap.servers=%s
listeners=http://%s
new.plugin.discovery=service_load
offset.storage.partitions=2
new.offset.flush.interval.ms=1000
sync.topic.configs.interval.seconds=2
`
	// withoutTiering adds one entry to MirrorMaker's default list. A Kafka without tiered storage refuses a tiered topic.
	withoutTiering = `
config.properties.exclude=follower.replication.throttled.replicas, leader.replication.throttled.replicas, \
  message.timestamp.difference.max.ms, message.timestamp.type, unclean.leader.election.enable, min.insync.replicas, \
  remote.storage.enable
`
)

// The test runs the file in docs/guides/migrating.md, from Kafka to Tarn and then to an emptied Kafka.
func TestMirrorMakerMovesTopicsAndGroupsBothWays(t *testing.T) {
	inEachMode(t, func(t *testing.T, c cluster) {
		kafka := startKafka(t)
		kafka.createTopic(t, "orders", orderPartitions, map[string]*string{"retention.ms": kadm.StringPtr("987654321")})
		// Deleted records make offsets differ between the clusters, so that they must be translated.
		kafka.write(t, "orders", orders(-ordersPerStep))
		admin := kafka.admin(t)
		ends, err := admin.ListEndOffsets(patient(t), "orders")
		require.NoError(t, err)
		deleted, err := admin.DeleteRecords(patient(t), ends.Offsets())
		require.NoError(t, err)
		require.NoError(t, deleted.Error())

		migrate(t, kafka, c.endpoint, 0, "")
		c.requireMode(t, "orders", "mm2-offsets.old.internal", "old.checkpoints.internal")

		_, err = admin.DeleteGroup(patient(t), "billing")
		require.NoError(t, err)
		_, err = admin.DeleteTopic(patient(t), "orders")
		require.NoError(t, err)
		var moreProperties string
		if c.mode == tiered {
			moreProperties = withoutTiering
		}
		migrate(t, c.endpoint, kafka, 2*ordersPerStep, moreProperties)
	})
}

// migrate moves the topic "orders", which has so many records that "billing" has read, and that
// group. It adds one step of records before the cut-over and one after.
func migrate(t *testing.T, from, to endpoint, existing int, moreProperties string) {
	from.write(t, "orders", orders(existing))
	require.ElementsMatch(t, describe(orders(existing)), describe(bill(t, from)))
	total := existing + ordersPerStep

	mirror := startMirrorMaker(t, from, to, moreProperties)
	to.awaitConfig(t, "orders", "retention.ms", "987654321")
	copied := to.reader(t, "orders").until(t, total)
	require.Equal(t, byPartition(from.reader(t, "orders").until(t, total)), byPartition(copied))

	limit := fmt.Sprint(2_000_000 + existing)
	altered, err := from.admin(t).AlterTopicConfigs(patient(t), []kadm.AlterConfig{{Name: "max.message.bytes", Value: &limit}}, "orders")
	require.NoError(t, err)
	require.NoError(t, altered[0].Err)
	to.awaitConfig(t, "orders", "max.message.bytes", limit)

	next, admin := map[int32]int64{}, to.admin(t)
	for _, r := range copied {
		next[r.Partition] = r.Offset + 1
	}
	await(t, "the group's offsets are translated", func(ctx context.Context, t *assert.CollectT) {
		offsets, err := admin.FetchOffsets(ctx, "billing")
		require.NoError(t, err)
		for partition, want := range next {
			require.Equal(t, want, offsets["orders"][partition].At)
		}
	})
	mirror.stop(t)

	to.write(t, "orders", orders(total))
	require.ElementsMatch(t, describe(orders(total)), describe(bill(t, to)), "what the group reads after the cut-over")
}

// bill reads one step of records as the group "billing", commits and leaves.
func bill(t *testing.T, e endpoint) []*kgo.Record {
	member := e.reader(t, "orders", kgo.ConsumerGroup("billing"), kgo.DisableAutoCommit())
	defer member.client.Close()
	records := member.until(t, ordersPerStep)
	require.NoError(t, member.client.CommitRecords(patient(t), records...))
	return records
}

var firstOrderTime = time.Now().Add(-time.Hour)

func orders(first int) (records []*kgo.Record) {
	for i := range ordersPerStep {
		n := first + i
		records = append(records, &kgo.Record{
			Partition: int32(i % orderPartitions), Timestamp: firstOrderTime.Add(time.Duration(n) * time.Second),
			Key: fmt.Append(nil, "key", n), Value: fmt.Append(nil, "order", n),
			Headers: []kgo.RecordHeader{{Key: "n", Value: fmt.Append(nil, n)}},
		})
	}
	return records
}

// describe gives all of each record but its offset.
func describe(records []*kgo.Record) (lines []string) {
	for _, r := range records {
		lines = append(lines, fmt.Sprintf("%d %d %s %s %s", r.Partition, r.Timestamp.UnixMilli(), r.Key, r.Value, r.Headers))
	}
	return lines
}

func byPartition(records []*kgo.Record) map[int32][]string {
	partitions := map[int32][]string{}
	for i, line := range describe(records) {
		partitions[records[i].Partition] = append(partitions[records[i].Partition], line)
	}
	return partitions
}

func startMirrorMaker(t *testing.T, from, to endpoint, moreProperties string) *program {
	page, err := os.ReadFile("../../docs/guides/migrating.md")
	require.NoError(t, err)
	documented := regexp.MustCompile("(?s)```properties\n(.*?)```").FindSubmatch(page)
	require.NotNil(t, documented)
	properties := string(documented[1]) + fmt.Sprintf(mirrorOverrides, from, to, tarntest.FreeAddr(t)) + moreProperties
	return start(t, "mirror", java(t, "org.apache.kafka.connect.mirror.MirrorMaker", writeFile(t, "mm2.properties", properties)))
}

// startKafka starts one Apache Kafka node with a small heap.
func startKafka(t *testing.T) endpoint {
	addr := tarntest.FreeAddr(t)
	properties := writeFile(t, "server.properties", fmt.Sprintf(kafkaProperties, addr, tarntest.FreeAddr(t), t.TempDir()))
	require.NoError(t, peers.FormatKafka(patient(t), properties))
	start(t, "kafka", peers.Java(t.Context(), "kafka.Kafka", properties))
	admin := endpoint(addr).admin(t)
	await(t, "Kafka serves", func(ctx context.Context, t *assert.CollectT) {
		brokers, err := admin.ListBrokers(ctx)
		require.NoError(t, err)
		require.Len(t, brokers, 1)
	})
	return endpoint(addr)
}
