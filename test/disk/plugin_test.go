//go:build disk && plugin

package disk

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/peers"
)

const (
	comparedMebibytes = 512
	// The plugin's current release has no storage.hard, so both brokers get its newer key.
	keptAvailableBytes = 256 * mebibyte
	// A flood ends when it has sent more than the volume holds.
	comparedRequests = 2400
	// noticeTime lets a broker check its volume twice. With an interval of 1, the plugin's checks all time out.
	noticeTime = 12 * time.Second
)

// TestTheSameFloodOnKafkaWithStrimzisPlugin prints the table of docs/reference/benchmarks.md.
func TestTheSameFloodOnKafkaWithStrimzisPlugin(t *testing.T) {
	table := "| Volume at the start | Broker | Stored | Refused | Past the limit | Longest pause asked for | Afterwards |\n| --- | --- | ---: | ---: | ---: | ---: | --- |\n"
	for _, beginning := range []string{"Empty", "At the limit"} {
		for _, broker := range []string{"Tarn", "Kafka"} {
			t.Run(beginning+" "+broker, func(t *testing.T) {
				small := mount(t, comparedMebibytes)
				address, exited := startCompared(t, broker, small)
				createTopic(t, client(t, []string{address}), "flood", 1)
				if beginning != "Empty" {
					small.fill(t, keptAvailableBytes)
				}
				time.Sleep(noticeTime)
				f := startFlood(t, address, produceRequest(t, "flood", -1, floodBytes), small)
				require.Eventually(t, func() bool {
					sofar := f.sofar()
					return sofar.stored+sofar.refused+sofar.unanswered >= comparedRequests
				}, 3*patience, 20*time.Millisecond)
				f.stop()
				state := "Serving"
				select {
				case <-exited:
					state = "Exited"
				default:
				}
				over := float64(f.peakBytes-(comparedMebibytes*mebibyte-keptAvailableBytes)) / mebibyte
				table += fmt.Sprintf("| %s | %s | %d | %d | %.2f MiB | %v | %s |\n", beginning, broker, f.stored, f.refused, over, f.longestPause.Round(time.Second), state)
				require.Positive(t, f.stored+f.refused)
				if broker == "Tarn" {
					require.LessOrEqual(t, over, float64(flooders*floodBytes)/mebibyte)
				} else if beginning != "Empty" {
					require.Positive(t, f.longestPause, "the plugin is at work")
				}
			})
		}
	}
	fmt.Print("\n" + table + "\n")
}

// startCompared gives either broker the same file.
func startCompared(t *testing.T, broker string, small volume) (address string, exited <-chan struct{}) {
	addresses, err := peers.FreeAddresses(2)
	require.NoError(t, err)
	dir := t.TempDir()
	file := filepath.Join(dir, "server.properties")
	write := func(lines []string) { require.NoError(t, os.WriteFile(file, []byte(strings.Join(lines, "\n")), 0o600)) }
	lines := []string{
		"process.roles=broker,controller", "node.id=1", "controller.listener.names=CONTROLLER", "tarn.http.listen=",
		"listeners=PLAINTEXT://" + addresses[0] + ",CONTROLLER://" + addresses[1], "controller.quorum.voters=1@" + addresses[1],
		"log.dirs=" + small.dir(), "metadata.log.dir=" + filepath.Join(dir, "metadata"),
		static + "kafka.admin.bootstrap.servers=" + addresses[0], static + "storage.check-interval=5",
		fmt.Sprint(static, "storage.per.volume.limit.min.available.bytes=", keptAvailableBytes),
	}
	if write(lines); broker == "Kafka" { // The storage tool would look for the plugin's class.
		require.NoError(t, peers.FormatKafka(t.Context(), file))
	}
	write(append(lines, "client.quota.callback.class=io.strimzi.kafka.quotas.StaticQuotaCallback"))

	tarn, err := peers.Tarn(t.Context())
	require.NoError(t, err)
	cmd := peers.Command(t.Context(), tarn, "broker", "--config", file)
	if broker == "Kafka" {
		cmd = peers.WithQuotaPlugin(peers.KafkaBroker(t.Context(), file))
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(t, cmd.Start())
	done := make(chan struct{})
	go func() { _ = cmd.Wait(); close(done) }()
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGKILL) // It fails only if the process has gone.
		<-done
		log.Close()
		text, _ := os.ReadFile(log.Name())
		for line := range strings.Lines(string(text)) {
			if strings.Contains(line, "ERROR") || strings.Contains(line, "Throttle Factor changed") {
				t.Log(strings.TrimSpace(line))
			}
		}
	})
	cl := client(t, addresses[:1])
	require.EventuallyWithT(t, func(c *assert.CollectT) { require.NoError(c, cl.Ping(t.Context())) }, 3*patience, 200*time.Millisecond)
	return addresses[0], done
}
