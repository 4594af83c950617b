package admin

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// startDev runs `tarn dev` on free ports, and returns it with what it printed when it was ready.
func startDev(t *testing.T, args ...string) (cmd *exec.Cmd, printed string) {
	cmd = rig.TarnCommand(t, append([]string{"dev", "--port", "0", "--http-port", "0"}, args...)...)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	for lines := bufio.NewScanner(stdout); !strings.Contains(printed, " consume "); printed += lines.Text() + "\n" {
		require.True(t, lines.Scan(), "tarn dev ended after printing %q", printed)
	}
	return cmd, printed
}

func TestDevKeepsItsDataAcrossRunsAndExitsCleanlyOnSIGTERM(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for run, brokers := range []int{1, 3, 3} {
		cmd, printed := startDev(t, "--dir", dir, "--brokers", fmt.Sprint(brokers))
		addrs := strings.Split(regexp.MustCompile(`Kafka +(\S+)`).FindStringSubmatch(printed)[1], ",")
		require.Len(t, addrs, brokers)
		for _, route := range []string{"/livez", "/readyz", "/metrics"} {
			status, _ := rig.HTTPGet(t, regexp.MustCompile(`http://\S+`).FindString(printed)+route)
			require.Equal(t, 200, status, route)
		}

		cl, err := kgo.NewClient(kgo.SeedBrokers(addrs...), kgo.AllowAutoTopicCreation(), kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"))
		require.NoError(t, err)
		rig.ProduceValues(t, cl, "t", fmt.Sprint(run))
		require.Equal(t, []string{fmt.Sprint(run)}, rig.ValuesOf(cl.PollFetches(rig.Patient(t)).Records()), "the group resumes where it was")
		require.NoError(t, cl.CommitUncommittedOffsets(rig.Patient(t)))
		cl.Close()

		require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		require.NoError(t, cmd.Wait())
	}
}

func TestStartUpNamesWhatIsInItsWay(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t)
	_, port, _ := net.SplitHostPort(c.Addr())
	kafkaDir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(kafkaDir, "meta.properties"), []byte("version=1\n"), 0o600))
	dev := func(args ...string) []string {
		return append([]string{"dev", "--dir", t.TempDir(), "--port", "0", "--http-port", "0"}, args...)
	}
	broker := func(setting string) []string {
		return []string{"broker", "--set=listeners=PLAINTEXT://127.0.0.1:0", "--set=tarn.http.listen=", "--set=log.dirs=" + t.TempDir(), "--set", setting}
	}
	for _, test := range []struct {
		args []string
		want string
	}{
		{dev("--port", port), "--port: " + c.Addr() + " is already in use"},
		{dev("--http-port", port), "--http-port: " + c.Addr() + " is already in use"},
		{dev("--dir", filepath.Dir(c.DataDir(1))), "is in use by another process"},
		{dev("--dir", kafkaDir), "was written by Apache Kafka"},
		{broker("listeners=PLAINTEXT://" + c.Addr()), c.Addr() + " is already in use"},
		{broker("log.dirs=" + c.DataDir(1)), "is in use by another process"},
		{broker("log.dirs=" + kafkaDir), "was written by Apache Kafka"},
		{broker("num.partitions=many"), "num.partitions"},
	} {
		output, err := rig.TarnCommand(t, test.args...).CombinedOutput()
		require.EqualError(t, err, "exit status 1", "%v: %s", test.args, output)
		require.Contains(t, string(output), test.want)
	}
	entries, err := os.ReadDir(kafkaDir)
	require.NoError(t, err)
	require.Len(t, entries, 1)
}
