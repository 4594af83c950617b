//go:build compat

package compat

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

const lagKafkaProperties = `
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://%s,CONTROLLER://%[2]s
controller.listener.names=CONTROLLER
controller.quorum.voters=1@%[2]s
log.dirs=%s
log.cleaner.enable=false
group.initial.rebalance.delay.ms=0
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
`

func TestLagCommandOnKafkaAndOnTarn(t *testing.T) {
	t.Parallel()
	t.Run("Kafka", func(t *testing.T) {
		addr := tarntest.FreeAddr(t)
		properties := writeFile(t, fmt.Sprintf(lagKafkaProperties, addr, tarntest.FreeAddr(t), t.TempDir()))
		require.NoError(t, peers.FormatKafka(patient(t), properties))
		startProcess(t, peers.Java(t.Context(), "kafka.Kafka", properties))
		admin, ctx := newAdmin(t, addr), patient(t)
		require.Eventually(t, func() bool {
			brokers, err := admin.ListBrokers(ctx)
			return err == nil && len(brokers) == 1
		}, patience, pollInterval)
		testLagCommand(t, addr, classic)
	})
	inBothModes(t, func(t *testing.T, m mode) { testLagCommand(t, startTarn(t).Addr(), m) })
}

func testLagCommand(t *testing.T, addr string, m mode) {
	ctx, admin, began := patient(t), newAdmin(t, addr), time.Now()
	// Ten records in each, a minute apart, and the first 50 minutes old.
	for topic, configs := range map[string][]string{
		"timed": {"retention.ms", "3600000"}, "trimmed": {"retention.ms", "-1"}, "keyed": {"cleanup.policy", "compact"},
	} {
		createTopic(t, addr, topic, 1, m.configs(configs...))
		for i := range 10 {
			writeTopic(t, addr, topic, []*kgo.Record{{Key: []byte{byte(i)}, Timestamp: began.Add(time.Duration(i-50) * time.Minute)}})
		}
	}
	createTopic(t, addr, "sized", 1, m.configs("retention.ms", "-1", "retention.bytes", "10000000"))
	writer := newClient(t, addr, kgo.TransactionalID("writer"), kgo.DefaultProduceTopic("sized"))
	require.NoError(t, writer.BeginTransaction())
	require.NoError(t, writer.ProduceSync(ctx, kgo.StringRecord("a")).FirstErr())
	require.NoError(t, writer.EndTransaction(ctx, kgo.TryCommit))
	require.Eventually(t, func() bool {
		ends, err := admin.ListEndOffsets(ctx, "sized")
		return err == nil && ends["sized"][0].Offset == 2
	}, patience, pollInterval)

	at := func(topic string, offset int64) (offsets kadm.Offsets) {
		offsets.AddOffset(topic, 0, offset, -1)
		return offsets
	}
	for group, offsets := range map[string]kadm.Offsets{"idle": at("keyed", 2), "late": at("trimmed", 1), "filling": at("sized", 0), "marker": at("sized", 1)} {
		require.NoError(t, admin.CommitAllOffsets(ctx, group, offsets))
	}
	_, err := admin.DeleteRecords(ctx, at("trimmed", 4))
	require.NoError(t, err)
	for group, protocol := range map[string]kgo.Opt{"classic": kgo.Balancers(kgo.RangeBalancer()), "modern": kgo.ServerSideBalancer()} {
		member := newClient(t, addr, kgo.ConsumerGroup(group), kgo.ConsumeTopics("timed"), kgo.DisableAutoCommit(), protocol)
		for range len(group) - 5 {
			require.NoError(t, member.CommitRecords(ctx, member.PollRecords(ctx, 1).Records()...))
		}
	}
	modern, err := admin.ListGroupsByType(ctx, []string{"consumer"})
	require.NoError(t, err)
	require.Equal(t, []string{"modern"}, modern.Groups())

	tarnLag := func(args string) (status int, rows []lag.Row) {
		var stdout, stderr bytes.Buffer
		cmd := peers.Command(ctx, tarnBinary(t), append([]string{"lag", "--json", "--bootstrap-server", addr}, strings.Fields(args)...)...)
		cmd.Stdout, cmd.Stderr = &stdout, &stderr
		_ = cmd.Run() // The status says how it went.
		if t.Log(args, &stderr); stdout.Len() > 0 {
			require.NoError(t, json.Unmarshal(stdout.Bytes(), &rows))
		}
		return cmd.ProcessState.ExitCode(), rows
	}
	status, rows := tarnLag("")
	require.Equal(t, 1, status)
	var lines []string
	for _, r := range rows {
		lines = append(lines, fmt.Sprint(r.Group, " ", r.Topic, " ", r.Lag, r.Lost, r.MarginSeconds != nil))
	}
	require.Equal(t, []string{
		"late trimmed 6 3 false", "modern timed 9 0 true", "classic timed 8 0 true", "filling sized 2 0 true", "idle keyed 8 0 false", "marker sized 1 0 false",
	}, lines)
	took := time.Since(began).Seconds()
	assert.InDelta(t, 49*60, rows[1].LagSeconds, took)
	assert.InDelta(t, 11*60, rows[1].Margin(), took)
	assert.InDelta(t, 48*60, rows[4].LagSeconds, took)

	for args, want := range map[string]int{"--topic timed --fail-under 1m": 0, "--group modern --fail-under 15m": 1, "--group nobody": 2} {
		status, _ := tarnLag(args)
		assert.Equal(t, want, status, args)
	}
}

func testTableInTheGroupsTool(t *testing.T, tools toolbox) {
	const group = "__table.default.lake"
	createTopic(t, tools.addr, "lake", 1, diskless.configs("iceberg.enable", "true", "iceberg.commit.interval.ms", "100"))
	writeTopic(t, tools.addr, "lake", timedRecords(time.Now(), 3))
	assert.Contains(t, tools.run(t, consumerGroupsTool, "--list"), group)
	tools.await(t, group+" lake 0 3 3 0 ", consumerGroupsTool, "--describe --group", group)
	assert.Contains(t, tools.try(t, consumerGroupsTool, tools.addressed([]string{"--delete --group", group})...).Output, "InvalidGroupIdException")
}
