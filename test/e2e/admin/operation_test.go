package admin

import (
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cmd/tarn/node"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestConsumersThatStopReadingStarveNoOther(t *testing.T) {
	t.Parallel()
	const batchBytes, batches, stalled = 1_000_000, 24, 7 // Together, more than a broker holds in memory.
	c := tarntest.Start(t)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	conn, records := rig.Dial(t, c.Addr()), rig.BatchOf(t, nil, strings.Repeat("v", batchBytes))
	for range batches {
		rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, "t", records).ErrorCode)
	}
	request := rig.FetchRequest("t", 0)
	request.MaxBytes, request.Topics[0].Partitions[0].PartitionMaxBytes = 50<<20, 50<<20
	for range stalled {
		reader := rig.Dial(t, c.Addr())
		require.NoError(t, reader.Send(request))
		require.NoError(t, binary.Read(reader, binary.BigEndian, new(int32)), "the reply has begun")
	}
	got := rig.Ask[*kmsg.FetchResponse](t, conn, request).Topics[0].Partitions[0]
	rig.RequireCode(t, nil, got.ErrorCode)
	require.GreaterOrEqual(t, len(got.RecordBatches), batchBytes)
}

// startNode starts a lone node from settings given as key=value.
func startNode(t *testing.T, options node.Options, flags ...string) (*node.Node, error) {
	values, _, err := settings.Load(settings.Sources{Flags: append(flags, "listeners=PLAINTEXT://127.0.0.1:0")})
	require.NoError(t, err)
	n, err := node.Start(rig.Patient(t), values, options)
	if err == nil {
		t.Cleanup(func() { _ = n.Close() }) // Its directories may be gone.
	}
	return n, err
}

func TestANodeStopsWhenItHasNowhereToWrite(t *testing.T) {
	t.Parallel()
	for removed, want := range map[string]string{
		"metadata":      "the metadata log is gone",
		"metadata/raft": "the metadata log is gone",
		"logs":          "none of log.dirs can be used",
	} {
		t.Run(removed, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			n, err := startNode(t, node.Options{}, "tarn.http.listen=", "log.dirs="+dir+"/logs", "metadata.log.dir="+dir+"/metadata")
			require.NoError(t, err)
			require.NoError(t, os.Rename(filepath.Join(dir, removed), filepath.Join(dir, "elsewhere")))
			select {
			case cause := <-n.Failed():
				require.ErrorContains(t, cause, want)
			case <-rig.Patient(t).Done():
				require.Fail(t, "the node goes on")
			}
		})
	}
}

func TestAnEmptiedLogDirectoryTakesNoMoreRecords(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := tarntest.Start(t, tarntest.Set("log.dirs", dir+"/a,"+dir+"/b"), tarntest.Set("metadata.log.dir", dir+"/metadata"))
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "first")
	folders, err := filepath.Glob(dir + "/*/t-0")
	require.NoError(t, err)
	contents, err := filepath.Glob(filepath.Dir(folders[0]) + "/*")
	require.NoError(t, err)
	for _, path := range contents {
		require.NoError(t, os.RemoveAll(path))
	}
	rig.Eventually(t, func(t *assert.CollectT) { require.Contains(t, c.Log(1), "a log directory has failed") })
	conn := rig.Dial(t, c.Addr())
	rig.Eventually(t, func(t *assert.CollectT) {
		require.NotZero(t, rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, nil, "v")).ErrorCode)
	})
}

func TestOnlyAnHTTPPortThatWasAskedForMustBeFree(t *testing.T) {
	t.Parallel()
	taken := node.Options{Listen: func(address string) (net.Listener, error) {
		if address == "127.0.0.1:8080" {
			return nil, fmt.Errorf("%s is already in use", address)
		}
		return node.Listen(address)
	}}
	n, err := startNode(t, taken, "log.dirs="+t.TempDir())
	require.NoError(t, err, "Kafka's settings name no HTTP port, and may run several nodes on a machine")
	status, _ := rig.HTTPGet(t, "http://"+n.HTTPAddr()+"/readyz")
	require.Equal(t, 200, status)

	_, err = startNode(t, taken, "log.dirs="+t.TempDir(), "tarn.http.listen=127.0.0.1:8080")
	require.ErrorContains(t, err, "already in use")
}

func TestDevSaysWhenItRunsFewerBrokersThanItHasDataFor(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, run := range []struct {
		brokers string
		warned  bool
	}{{"3", false}, {"1", true}, {"3", false}} {
		cmd, printed := startDev(t, "--dir", dir, "--brokers", run.brokers)
		require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		require.NoError(t, cmd.Wait())
		require.Equal(t, run.warned, strings.Contains(printed, "--brokers 3"), printed)
	}
}
