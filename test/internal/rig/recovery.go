package rig

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/cmd/tarn/node"
	"github.com/tarnlog/tarn/test/tarntest"
)

// FewOffsetPartitions spares each test 50 logs.
var FewOffsetPartitions = tarntest.Set("offsets.topic.num.partitions", "2")

// RunRecover runs `tarn recover` on a node's settings. An error holds what it printed as its cause.
func RunRecover(t *testing.T, c *tarntest.Cluster, id int, args ...string) (string, error) {
	for key, value := range c.Settings(id) {
		args = append(args, "--set", key+"="+value)
	}
	return RunCommand(t, append([]string{"recover"}, args...)...)
}

func RunCommand(t *testing.T, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), TarnBinary(t), args...)
	cmd.Stderr, cmd.Env = &stderr, []string{}
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, &stderr)
	}
	return string(output), err
}

func MustRecover(t *testing.T, c *tarntest.Cluster, id int, args ...string) (report node.Recovered) {
	t.Helper()
	output, err := RunRecover(t, c, id, append(args, "--json")...)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal([]byte(output), &report))
	return report
}

func ConfirmRecovery(t *testing.T, c *tarntest.Cluster, id int) {
	t.Helper()
	output, err := RunCommand(t, "recover", "--confirm", "--bootstrap-server", c.BrokerAddr(id))
	require.NoError(t, err)
	require.Contains(t, output, "Confirmed")
}

func LoseNodes(c *tarntest.Cluster, ids ...int) {
	for _, id := range ids {
		c.Stop(id)
		c.Wipe(id)
	}
}

// AwaitCopy waits until the bucket's copy has all that was written. It follows from the WAL being
// empty, as an object is deleted only once the copy no longer points to it.
func AwaitCopy(t *testing.T, c *tarntest.Cluster) { AwaitEmptyWAL(t, c) }

func RequireLog(t *testing.T, c *tarntest.Cluster, topic string, start int64, values ...string) []*kgo.Record {
	t.Helper()
	records := ConsumeRecords(t, c, topic, len(values))
	require.Equal(t, values, ValuesOf(records))
	for i, record := range records {
		require.Equal(t, start+int64(i), record.Offset)
	}
	return records
}

// GapEnd is where a partition goes on after its first recovery.
const GapEnd = 1_000_000_000_000
