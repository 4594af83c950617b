//go:build compat

package compat

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

func startForConsumers(t *testing.T) *tarntest.Cluster {
	return startTarn(t, tarntest.Set("group.consumer.min.heartbeat.interval.ms", "100"), tarntest.Set("group.consumer.heartbeat.interval.ms", "100"),
		tarntest.Set("group.consumer.assignment.interval.ms", "0"), tarntest.Set("offsets.topic.num.partitions", "1"))
}

// groupMembers is a program that runs the members of a group, which is named after its topic.
type groupMembers struct {
	*testing.T
	program     *process
	addr, topic string
	written     []string
}

type memberRequest struct {
	Name    string            `json:"name"`
	Topic   string            `json:"topic"`
	Pattern string            `json:"pattern"`
	Configs map[string]string `json:"configs"`
}

type memberReport struct {
	Owners map[string]string // By topic-partition.
	Values []string
	Faults []string // Errors, lost partitions, and partitions that two members had at once.
}

func (g *groupMembers) do(t require.TestingT, method string, r memberRequest) memberReport {
	report, err := call[memberReport](g.program, method, r)
	require.NoError(t, err)
	return report
}

func (g *groupMembers) start(name, pattern string, configs ...string) {
	all := classic.configs(append(configs, "group.id", g.topic, "client.id", name, "auto.offset.reset", "earliest")...)
	g.do(g, "start", memberRequest{Name: name, Topic: g.topic, Pattern: pattern, Configs: all})
}

func (g *groupMembers) stop(name string) { g.do(g, "stop", memberRequest{Name: name}) }

// settle waits until the members have these shares, and have read a new record from each of six partitions.
func (g *groupMembers) settle(shares map[string]int) {
	g.Helper()
	var records []*kgo.Record
	for partition := range int32(6) {
		g.written = append(g.written, fmt.Sprint(g.topic, len(g.written)))
		records = append(records, &kgo.Record{Partition: partition, Value: []byte(g.written[len(g.written)-1])})
	}
	writeTopic(g.T, g.addr, g.topic, records)
	require.EventuallyWithT(g, func(t *assert.CollectT) {
		report, held := g.do(t, "report", memberRequest{}), map[string]int{}
		for owner := range maps.Values(report.Owners) {
			held[owner]++
		}
		require.Empty(t, report.Faults)
		require.Equal(t, shares, held)
		require.Subset(t, report.Values, g.written)
	}, time.Minute, pollInterval)
}

// move replaces classic members with those of the consumer protocol one by one, and then back.
func (g *groupMembers) move(strategy string) {
	classicConfigs := []string{"group.protocol", "classic", "heartbeat.interval.ms", "100", "partition.assignment.strategy", strategy}
	g.start("old1", "", classicConfigs...)
	g.start("old2", "", classicConfigs...)
	g.settle(map[string]int{"old1": 3, "old2": 3})
	g.start("new1", "", "group.protocol", "consumer")
	g.settle(map[string]int{"old1": 2, "old2": 2, "new1": 2})
	g.stop("old1")
	g.stop("old2")
	g.start("new2", g.topic+".*", "group.protocol", "consumer", "group.remote.assignor", "range")
	g.settle(map[string]int{"new1": 3, "new2": 3})
	createTopic(g.T, g.addr, g.topic+"-more", 2, nil)
	g.settle(map[string]int{"new1": 3, "new2": 5})
	g.stop("new2")
	g.start("old3", "", classicConfigs...)
	g.settle(map[string]int{"new1": 3, "old3": 3})
	g.stop("new1")
	g.settle(map[string]int{"old3": 6})
	g.stop("old3")
}

func TestRealClientsMoveALiveGroupBetweenProtocols(t *testing.T) {
	const javaPackage = "org.apache.kafka.clients.consumer."
	addr := startForConsumers(t).Addr()
	for name, test := range map[string]struct {
		mode     mode
		strategy string
	}{
		"java-eager":             {classic, javaPackage + "RangeAssignor"},
		"java-cooperative":       {diskless, javaPackage + "CooperativeStickyAssignor"},
		"librdkafka-eager":       {diskless, "range"},
		"librdkafka-cooperative": {classic, "cooperative-sticky"},
	} {
		t.Run(name, func(t *testing.T) {
			cmd := peers.Python(patient(t), "drivers/confluent_members.py", addr)
			if strings.HasPrefix(name, "java") {
				cmd = peers.Java(patient(t), "drivers/GroupMembers.java", addr)
			}
			createTopic(t, addr, name, 6, test.mode.configs())
			(&groupMembers{T: t, program: startProcess(t, cmd), addr: addr, topic: name}).move(test.strategy)

			committed, err := newAdmin(t, addr).FetchOffsets(patient(t), name)
			require.NoError(t, err)
			for partition := range int32(6) {
				require.EqualValues(t, 6, committed[name][partition].At)
			}
		})
	}
}

func TestKafkasToolsManageConsumerGroupsAndFeatures(t *testing.T) {
	const groupsTool, featuresTool = "org.apache.kafka.tools.GroupsCommand", "org.apache.kafka.tools.FeatureCommand"
	c := startForConsumers(t)
	addr, tools := c.Addr(), newToolbox(t, c.Addr())
	createTopic(t, addr, "orders", 6, nil)
	g := &groupMembers{T: t, program: startProcess(t, peers.Python(patient(t), "drivers/confluent_members.py", addr)), addr: addr, topic: "orders"}
	g.start("new", "ord.*", "group.protocol", "consumer", "auto.commit.interval.ms", "100", "group.instance.id", "first")
	g.start("old", "", "heartbeat.interval.ms", "100", "auto.commit.interval.ms", "100")
	g.settle(map[string]int{"new": 3, "old": 3})

	tools.await(t, `orders Consumer consumer`, groupsTool, "--list")
	tools.await(t, `orders Consumer Stable`, consumerGroupsTool, "--list --type consumer --state stable")
	tools.await(t, `uniform Stable \d+ \d+ 2`, consumerGroupsTool, "--describe --group orders --state --verbose")
	tools.await(t, `first /127.0.0.1 new 3 \d+ orders:\d,\d,\d \d+ orders:\d,\d,\d true`, consumerGroupsTool, "--describe --group orders --members --verbose")
	tools.await(t, `orders orders 5 1 1 0 `, consumerGroupsTool, "--describe --group orders")

	tools.run(t, configsTool, "--alter --entity-type groups --entity-name orders --add-config consumer.session.timeout.ms=50000")
	require.Contains(t, tools.run(t, configsTool, "--describe --entity-type groups"), "consumer.session.timeout.ms=50000")
	require.Contains(t, tools.fail(t, configsTool, "--alter --entity-type groups --entity-name orders --add-config consumer.session.timeout.ms=1"),
		"group.consumer.min.session.timeout.ms")

	segments, err := filepath.Glob(filepath.Join(c.DataDir(1), "__consumer_offsets-0*", "*.log"))
	require.NoError(t, err)
	require.NotEmpty(t, segments)
	dump := tools.runAlone(t, dumpLogTool, "--offsets-decoder --files", slices.Max(segments))
	require.NotContains(t, dump, "Error")
	for _, field := range []string{
		`"metadataHash":`, `"assignmentTimestamp":`, `"subscribedTopicRegex":"(^ord.*)"`, `"supportedProtocols":[{"name":"range"`,
		`"assignmentEpochs":[`, `"topics":["orders"]`, `"topicPartitions":[{`,
	} {
		require.Contains(t, dump, field)
	}

	g.stop("old")
	g.start("newer", "", "group.protocol", "consumer")
	g.settle(map[string]int{"new": 3, "newer": 3})
	require.Contains(t, tools.try(t, consumerGroupsTool, tools.addressed([]string{"--delete --group orders"})...).Output, "GroupNotEmptyException")

	require.Regexp(t, `group.version SupportedMinVersion: 1 SupportedMaxVersion: 1 FinalizedVersionLevel: 1`, tools.run(t, featuresTool, "describe"))
	require.Regexp(t, `metadata.version .* FinalizedVersionLevel: 4.3-IV0`, tools.run(t, featuresTool, "describe"))
	tools.run(t, featuresTool, "upgrade --feature group.version=1")
	require.Contains(t, tools.fail(t, featuresTool, "downgrade --feature group.version=0"), "Tarn supports only level 1")
	tools.run(t, featuresTool, "upgrade --feature share.version=1")
}
