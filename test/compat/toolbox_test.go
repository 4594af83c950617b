//go:build compat

package compat

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/peers"
)

// The classes that the scripts in Kafka's bin/ run.
const (
	aclsTool            = "org.apache.kafka.tools.AclCommand"
	apiVersionsTool     = "org.apache.kafka.tools.BrokerApiVersionsCommand"
	clusterTool         = "org.apache.kafka.tools.ClusterTool"
	configsTool         = "kafka.admin.ConfigCommand"
	consoleConsumerTool = "org.apache.kafka.tools.consumer.ConsoleConsumer"
	consoleProducerTool = "org.apache.kafka.tools.ConsoleProducer"
	consumerGroupsTool  = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"
	consumerPerfTool    = "org.apache.kafka.tools.ConsumerPerformance"
	deleteRecordsTool   = "org.apache.kafka.tools.DeleteRecordsCommand"
	dumpLogTool         = "org.apache.kafka.tools.DumpLogSegments"
	getOffsetsTool      = "org.apache.kafka.tools.GetOffsetShell"
	leaderElectionTool  = "org.apache.kafka.tools.LeaderElectionCommand"
	logDirsTool         = "org.apache.kafka.tools.LogDirsCommand"
	metadataQuorumTool  = "org.apache.kafka.tools.MetadataQuorumCommand"
	producerPerfTool    = "org.apache.kafka.tools.ProducerPerformance"
	reassignTool        = "org.apache.kafka.tools.reassign.ReassignPartitionsCommand"
	topicsTool          = "org.apache.kafka.tools.TopicCommand"
)

var blanks = regexp.MustCompile(`[ \t]+`)

// toolbox runs Kafka's tools against one cluster, one after another in the same JVM.
type toolbox struct {
	jvm  *process
	addr string
	// config is the file for --command-config, if any.
	config string
}

func newToolbox(t *testing.T, addr string) toolbox {
	cmd := peers.Java(patient(t), "drivers/ToolRunner.java")
	cmd.Args = slices.Insert(cmd.Args, 1, "--add-exports=java.base/sun.security.tools.keytool=ALL-UNNAMED")
	return toolbox{jvm: startProcess(t, cmd), addr: addr}
}

type toolResult struct {
	Status int
	// Output is standard output and standard error, with each run of blanks made one space.
	Output string
}

// try runs a tool with just these arguments. Here and below, arguments are split at spaces.
func (b toolbox) try(t *testing.T, tool string, args ...string) toolResult {
	t.Helper()
	result, err := call[toolResult](b.jvm, tool, strings.Fields(strings.Join(args, " ")))
	require.NoError(t, err)
	result.Output = blanks.ReplaceAllString(result.Output, " ")
	return result
}

// run runs a tool against the cluster, requires it to succeed, and returns what it printed.
func (b toolbox) run(t *testing.T, tool string, args ...string) string {
	t.Helper()
	return b.runAlone(t, tool, b.addressed(args)...)
}

// runAlone is run without the cluster's address.
func (b toolbox) runAlone(t *testing.T, tool string, args ...string) string {
	t.Helper()
	result := b.try(t, tool, args...)
	require.Zero(t, result.Status, "%s %s\n%s", tool, args, result.Output)
	return result.Output
}

// fail runs a tool against the cluster, requires it to fail, and returns what it printed.
func (b toolbox) fail(t *testing.T, tool string, args ...string) string {
	t.Helper()
	result := b.try(t, tool, b.addressed(args)...)
	require.NotZero(t, result.Status, "%s %s\n%s", tool, args, result.Output)
	return result.Output
}

func (b toolbox) addressed(args []string) []string {
	if b.config != "" {
		args = append([]string{"--command-config", b.config}, args...)
	}
	return append([]string{"--bootstrap-server", b.addr}, args...)
}

// await repeats a tool until what it prints matches a pattern.
func (b toolbox) await(t *testing.T, pattern, tool string, args ...string) {
	t.Helper()
	wanted, deadline := regexp.MustCompile(pattern), time.Now().Add(time.Minute)
	for {
		result := b.try(t, tool, b.addressed(args)...)
		if result.Status == 0 && wanted.MatchString(result.Output) {
			return
		}
		require.True(t, time.Now().Before(deadline), "%s %s never matched %s:\n%s", tool, args, pattern, result.Output)
		time.Sleep(pollInterval)
	}
}
