//go:build compat

package compat

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestDumpLogReadsOurFiles(t *testing.T) {
	t.Parallel()
	c := startTarn(t, tarntest.Set("offsets.topic.num.partitions", "1"))
	createTopic(t, c.Addr(), "orders", 1, classic.configs("segment.bytes", "1048576"))

	records := timedRecords(time.Now().Add(-time.Hour), 2000)
	var want []string
	for i, r := range records {
		r.Value = append(r.Value, bytes.Repeat([]byte("."), 1000)...)
		want = append(want, fmt.Sprintf("%d %d %s %s", i, r.Timestamp.UnixMilli(), r.Key, r.Value))
	}
	smallBatches := kgo.ProducerBatchMaxBytes(16 << 10)
	writeTopic(t, c.Addr(), "orders", records[:1500], smallBatches, kgo.ProducerBatchCompression(kgo.NoCompression()))
	writeTopic(t, c.Addr(), "orders", records[1500:], smallBatches, kgo.ProducerBatchCompression(kgo.ZstdCompression()))

	member := newClient(t, c.Addr(), kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit())
	require.NoError(t, member.CommitRecords(patient(t), member.PollRecords(patient(t), 7).Records()...))
	member.Close()
	c.Stop(1)

	tools := newToolbox(t, "")
	dump := func(t *testing.T, pattern, options string) string {
		files, err := filepath.Glob(filepath.Join(c.DataDir(1), pattern))
		require.NoError(t, err)
		require.NotEmpty(t, files, pattern)
		output := tools.runAlone(t, dumpLogTool, options, "--files", strings.Join(files, ","))
		require.Empty(t, regexp.MustCompile(`(?i).*(mismatch|invalid|isvalid: false|out of order|error).*`).FindString(output))
		return output
	}

	t.Run("segments", func(t *testing.T) {
		output := dump(t, "orders-0/*.log", "--print-data-log")
		assert.Equal(t, 2, strings.Count(output, "Dumping "), "segments")
		var got []string
		for _, match := range regexp.MustCompile(`\| offset: (\d+) CreateTime: (\d+) .* key: (\S+) payload: (\S+)`).FindAllStringSubmatch(output, -1) {
			got = append(got, strings.Join(match[1:], " "))
		}
		requireSameLines(t, want, got)
	})
	t.Run("indexes", func(t *testing.T) {
		// The tool checks each entry against the segment.
		assert.Greater(t, strings.Count(dump(t, "orders-0/*.index", ""), " position: "), 90)
		assert.Greater(t, strings.Count(dump(t, "orders-0/*.timeindex", ""), "timestamp: "), 90)
		assert.Equal(t, 2, strings.Count(dump(t, "orders-0/*.index", "--index-sanity-check"), "passed sanity check"))
	})
	t.Run("__consumer_offsets", func(t *testing.T) {
		output := dump(t, "__consumer_offsets-0/*.log", "--offsets-decoder")
		assert.Regexp(t, `"group":"billing","topic":"orders","partition":0\}\} payload: .*"offset":7,`, output)
		assert.Regexp(t, `"group":"billing"\}\} payload: .*"protocolType":"consumer","generation":1,"protocol":"cooperative-sticky"`, output)
	})
}

func TestDirectoryFormattedByKafkaIsRefusedAndUntouched(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	addresses, err := peers.FreeAddresses(2)
	require.NoError(t, err)
	properties := writeFile(t, strings.Join([]string{
		"process.roles=broker,controller",
		"node.id=1",
		"listeners=PLAINTEXT://" + addresses[0] + ",CONTROLLER://" + addresses[1],
		"controller.listener.names=CONTROLLER",
		"controller.quorum.voters=1@" + addresses[1],
		"log.dirs=" + dir,
	}, "\n"))
	require.NoError(t, peers.FormatKafka(patient(t), properties))
	before := listing(t, dir)
	require.Contains(t, before, "meta.properties")

	binary := tarnBinary(t)
	for _, args := range [][]string{
		{"broker", "--config", properties, "--set", "tarn.http.listen=127.0.0.1:0"},
		{"dev", "--dir", dir, "--port", "0", "--http-port", "0"},
	} {
		cmd := peers.Command(patient(t), binary, args...)
		output, _ := cmd.CombinedOutput()
		assert.Equal(t, 1, cmd.ProcessState.ExitCode(), args[0])
		assert.Contains(t, string(output), dir, args[0])
		assert.Contains(t, string(output), "Apache Kafka", args[0])
		assert.Equal(t, before, listing(t, dir), args[0])
	}
}

// listing maps each name in a tree to its mode, time and content.
func listing(t *testing.T, dir string) map[string]string {
	entries := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		entries[name] = fmt.Sprint(info.Mode(), info.ModTime())
		if !entry.IsDir() {
			entries[name] += digestOfFile(t, filepath.Join(dir, name))
		}
		return nil
	}))
	return entries
}
