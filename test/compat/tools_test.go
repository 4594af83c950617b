//go:build compat

package compat

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestKafkaTools(t *testing.T) {
	t.Parallel()
	tools := newToolbox(t, startTarn(t).Addr())
	inBothModes(t, func(t *testing.T, m mode) {
		t.Run("topics", func(t *testing.T) { testTopicsTool(t, tools, m) })
		t.Run("configs", func(t *testing.T) { testConfigsTool(t, tools, m) })
		t.Run("offsets", func(t *testing.T) { testOffsetTools(t, tools, m) })
		t.Run("groups", func(t *testing.T) { testGroupsTool(t, tools, m) })
		t.Run("console", func(t *testing.T) { testConsoleTools(t, tools.addr, m) })
		t.Run("perf", func(t *testing.T) { testPerfTools(t, tools, m) })
	})
	t.Run("broker configs", func(t *testing.T) {
		const brokers = "--entity-type brokers --entity-default"
		tools.run(t, configsTool, brokers, "--alter --add-config log.retention.ms=123456789")
		assert.Contains(t, tools.run(t, configsTool, brokers, "--describe"), "log.retention.ms=123456789")
		assert.Contains(t, tools.run(t, configsTool, "--entity-type brokers --entity-name 1 --describe --all"), "num.partitions=1 ")
		assert.Contains(t, tools.run(t, configsTool, "--entity-type topics --entity-name classic-configs --describe --all"),
			"retention.ms=123456789 sensitive=false synonyms={DYNAMIC_DEFAULT_BROKER_CONFIG:log.retention.ms=123456789")
	})
	t.Run("changing mode", func(t *testing.T) { testChangingModeWithTheConfigsTool(t, tools) })
	t.Run("tiers", func(t *testing.T) { testTieredTopicInTheTools(t, tools) })
	t.Run("a table as a group", func(t *testing.T) { testTableInTheGroupsTool(t, tools) })
	t.Run("quotas", func(t *testing.T) { testQuotasWithTheConfigsTool(t, tools) })
	t.Run("api versions", func(t *testing.T) {
		assert.Contains(t, tools.run(t, apiVersionsTool), "Produce(0): 0 to 13 [usable: 13]")
	})
}

func testTopicsTool(t *testing.T, tools toolbox, m mode) {
	name := m.name + "-topics"
	create := "--create --partitions 2 --config retention.ms=3600000 --topic " + name
	if m.diskless {
		// The tool itself refuses configs that Kafka lacks, so a topic is diskless from the start only by the broker's default.
		assert.Contains(t, tools.fail(t, topicsTool, create, "--config ursa.storage.enable=true"), "Unknown topic config name")
		tools.addr = startTarn(t, tarntest.Set("ursa.storage.topic.default.enable", "true")).Addr()
	}
	assert.Contains(t, tools.run(t, topicsTool, create), "Created topic "+name)
	assert.Contains(t, tools.fail(t, topicsTool, create), "already exists")
	assert.Contains(t, lines(tools.run(t, topicsTool, "--list")), name)

	tools.run(t, topicsTool, "--alter --partitions 3 --topic", name)
	described := tools.run(t, topicsTool, "--describe --topic", name)
	assert.Contains(t, described, "PartitionCount: 3 ReplicationFactor: 1")
	assert.Contains(t, described, "Partition: 2 Leader: 1 Replicas: 1 Isr: 1")
	for key, value := range m.configs("retention.ms", "3600000") {
		assert.Contains(t, described, key+"="+value)
	}

	tools.run(t, topicsTool, "--delete --topic", name)
	assert.NotContains(t, lines(tools.run(t, topicsTool, "--list")), name)
}

func testConfigsTool(t *testing.T, tools toolbox, m mode) {
	createTopic(t, tools.addr, m.name+"-configs", 1, m.configs())
	topic := "--entity-type topics --entity-name " + m.name + "-configs"

	tools.run(t, configsTool, topic, "--alter --add-config retention.ms=5000000,cleanup.policy=[compact,delete]")
	described := tools.run(t, configsTool, topic, "--describe")
	assert.Contains(t, described, "retention.ms=5000000 ")
	assert.Contains(t, described, "cleanup.policy=compact,delete ")

	tools.run(t, configsTool, topic, "--alter --delete-config retention.ms")
	assert.NotContains(t, tools.run(t, configsTool, topic, "--describe"), "retention.ms")
	assert.Contains(t, tools.run(t, configsTool, topic, "--describe --all"), " retention.ms=604800000 ")

	assert.Contains(t, tools.fail(t, configsTool, topic, "--alter --add-config retention.ms=soon"), "InvalidConfigurationException")
}

// timedRecords returns records for partition 0, a second apart from start.
func timedRecords(start time.Time, count int) []*kgo.Record {
	records := make([]*kgo.Record, count)
	for i := range records {
		records[i] = &kgo.Record{
			Timestamp: start.Add(time.Duration(i) * time.Second),
			Key:       fmt.Appendf(nil, "key-%d", i), Value: fmt.Appendf(nil, "value-%d", i),
		}
	}
	return records
}

func testOffsetTools(t *testing.T, tools toolbox, m mode) {
	topic, start := m.name+"-offsets", time.Now().Add(-time.Hour)
	createTopic(t, tools.addr, topic, 2, m.configs())
	records := timedRecords(start, 10)
	records[7].Timestamp = start.Add(time.Minute)
	writeTopic(t, tools.addr, topic, records)

	offsets := func(time any) string {
		return strings.ReplaceAll(tools.run(t, getOffsetsTool, "--topic", topic, "--time", fmt.Sprint(time)), topic+":", "")
	}
	assert.Equal(t, "0:0\n1:0\n", offsets("earliest"))
	assert.Equal(t, "0:10\n1:0\n", offsets("latest"))
	assert.Equal(t, "0:7\n", offsets("max-timestamp"))
	assert.Equal(t, "0:3\n", offsets(start.UnixMilli()+2500))

	plan := writeFile(t, fmt.Sprintf(`{"version":1,"partitions":[{"topic":%q,"partition":0,"offset":4}]}`, topic))
	assert.Contains(t, tools.run(t, deleteRecordsTool, "--offset-json-file", plan), "low_watermark: 4")
	assert.Equal(t, "0:4\n1:0\n", offsets("earliest"))
	assert.Equal(t, "0:4\n", offsets(start.UnixMilli()))
}

func testGroupsTool(t *testing.T, tools toolbox, m mode) {
	topic, name := m.name+"-groups", m.name+"-team"
	group := "--group " + name
	createTopic(t, tools.addr, topic, 1, m.configs())
	writeTopic(t, tools.addr, topic, timedRecords(time.Now().Add(-time.Hour), 10))

	ctx := patient(t)
	member := newClient(t, tools.addr, kgo.ConsumerGroup(name), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(), kgo.ClientID("reader"))
	require.NoError(t, member.CommitRecords(ctx, member.PollRecords(ctx, 4).Records()...))

	assert.Contains(t, tools.run(t, consumerGroupsTool, "--list --state stable"), name+" Stable")
	assert.Regexp(t, name+" "+topic+` 0 4 10 6 reader-\S+ /127.0.0.1 reader`, tools.run(t, consumerGroupsTool, group, "--describe"))
	assert.Contains(t, tools.run(t, consumerGroupsTool, group, "--describe --state"), "cooperative-sticky Stable 1")
	assert.Contains(t, tools.run(t, consumerGroupsTool, group, "--describe --members --verbose"), topic+":0")
	assert.Contains(t, tools.run(t, consumerGroupsTool, group, "--delete"), "GroupNotEmptyException")

	member.Close()
	tools.run(t, consumerGroupsTool, group, "--reset-offsets --shift-by 3 --execute --topic", topic)
	assert.Contains(t, tools.run(t, consumerGroupsTool, group, "--describe"), topic+" 0 7 10 3 ")

	assert.Contains(t, tools.run(t, consumerGroupsTool, group, "--delete-offsets --topic", topic), "Successful")
	committed, err := newAdmin(t, tools.addr).FetchOffsets(ctx, name)
	require.NoError(t, err)
	assert.Empty(t, committed)

	tools.run(t, consumerGroupsTool, group, "--reset-offsets --to-earliest --execute --topic", topic)
	assert.Contains(t, tools.run(t, consumerGroupsTool, group, "--delete"), "was successful")
	assert.NotContains(t, lines(tools.run(t, consumerGroupsTool, "--list")), name)
}

// The console tools own their standard streams, so each run has a JVM to itself.
func testConsoleTools(t *testing.T, addr string, m mode) {
	topic := m.name + "-console"
	createTopic(t, addr, topic, 1, m.configs())
	console := func(tool, args, input string) string {
		return run(t, peers.Java(patient(t), tool, strings.Fields("--bootstrap-server "+addr+" --topic "+topic+" "+args)...), input)
	}
	const text = "h:1,h:2\tkey\tvalue\nh:3\tnull\tno key\nh:4\tno value\tnull\nh:5\tempty\t\n"
	console(consoleProducerTool, "--compression-codec zstd --reader-property parse.key=true "+
		"--reader-property parse.headers=true --reader-property null.marker=null", text)

	stored := readTopic(t, addr, topic, 4)
	assert.Nil(t, stored[1].Key)
	assert.Nil(t, stored[2].Value)
	assert.Equal(t, text, console(consoleConsumerTool, "--from-beginning --max-messages 4 "+
		"--formatter-property print.key=true --formatter-property print.headers=true", ""))
}

func testPerfTools(t *testing.T, tools toolbox, m mode) {
	topic := m.name + "-perf"
	createTopic(t, tools.addr, topic, 4, m.configs())
	assert.Regexp(t, `(?m)^20000 records sent.*99.9th`,
		tools.run(t, producerPerfTool, "--num-records 20000 --record-size 512 --throughput -1 --topic", topic))

	// The columns are start, end, MiB, MiB/s and records.
	assert.Regexp(t, `(?m)^[^,]+, [^,]+, 9.7656, [^,]+, 20000, `,
		tools.run(t, consumerPerfTool, "--num-records 20000 --timeout 60000 --topic", topic))
}
