//go:build apps

package apps

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/tarntest"
)

// The topics whose names begin with one of these are mirrored in that mode.
var copyModes = []mode{classic, diskless}

func TestAMirrorMovesKafkasTopicsAndApplicationsWithTheirOffsets(t *testing.T) {
	source, err := filepath.Abs("WordCount.java")
	require.NoError(t, err)
	kafka, c := startSecureKafka(t), startCluster(t, classic, tarntest.Set("log.cleaner.backoff.ms", "1000"))
	kafka.createTopic(t, "lines", wordPartitions, nil)
	kafka.createTopic(t, "counts", wordPartitions, nil)
	state := t.TempDir()
	app, counts, text := start(t, "streams", java(t, source, string(kafka.endpoint), state, "classic")), kafka.reader(t, "counts"), startTyping(t, kafka.endpoint)
	history := beginHistory(t, kafka.endpoint)
	progress := func() {
		history.add(t)
		counts.until(t, int(text.lines.Load()+10)*wordsPerLine)
	}
	progress()

	mirrorCommand(t, c, "start", "old", "--source", kafka.secure, "--source-config", kafka.clientFile, "--topics", ".*", "--exclude", "diskless-.*")
	mirrorCommand(t, c, "start", "cheap", "--source", kafka.secure, "--source-config", kafka.clientFile, "--topics", "diskless-.*", "--diskless")
	c.beginChange(t, diskless, changelog)
	for id := 1; id <= 3; id++ {
		kafka.kill(id)
		c.Kill(id)
		progress()
		c.revive(t, id)
		kafka.revive(t, id)
	}
	behind := kafka.reader(t, "classic-trimmed", kgo.ConsumerGroup("behind"), kgo.DisableAutoCommit())
	readThere := behind.until(t, 30)
	require.NoError(t, behind.client.CommitRecords(patient(t), readThere...))
	behind.client.Close()
	want := text.finish()
	counts.until(t, int(text.lines.Load())*wordsPerLine)
	app.stop(t)
	history.leaveOpen(t)

	assert.Contains(t, mirrorCommand(t, c, "promote", "old"), "Aborted 1 open transaction")
	assert.Contains(t, mirrorCommand(t, c, "promote", "cheap"), "Aborted 1 open transaction")
	require.NoError(t, history.transactor.EndTransaction(patient(t), kgo.TryAbort))
	for _, m := range copyModes {
		for _, topic := range []string{string(m) + "-transactional", string(m) + "-trimmed"} {
			require.Equal(t, atOffsets(readWhole(t, kafka.endpoint, topic, 1)), atOffsets(readWhole(t, c.endpoint, topic, 1)), topic)
		}
		topic := string(m) + "-compacted"
		theirs, ours := readCompacted(t, kafka.endpoint, topic), readCompacted(t, c.endpoint, topic)
		require.Equal(t, theirs, ours, topic)
		c.awaitConfig(t, topic, "ursa.storage.enable", fmt.Sprint(m == diskless))
	}

	// The consumer that was behind reads each remaining record once.
	all := readWhole(t, kafka.endpoint, "classic-trimmed", 1)
	readHere := c.reader(t, "classic-trimmed", kgo.ConsumerGroup("behind"), kgo.DisableAutoCommit()).until(t, len(all)-len(readThere))
	require.Equal(t, atOffsets(all), atOffsets(append(readThere, readHere...)))

	// The application goes on from its local state.
	app, more := start(t, "streams", java(t, source, c.Addr(), state, "classic")), startTyping(t, c.endpoint)
	counts = c.reader(t, "counts")
	counts.until(t, int(text.lines.Load()+20)*wordsPerLine)
	for word, count := range more.finish() {
		want[word] += count
	}
	counts.until(t, int(text.lines.Load()+more.lines.Load())*wordsPerLine)
	app.stop(t)
	require.Equal(t, want, countsIn(t, readWhole(t, c.endpoint, "counts", wordPartitions)))
	for _, event := range jsonLines[struct{ Partition, Restored int }](app.output(t)) {
		require.Zero(t, event.Restored, "records restored into partition %d", event.Partition)
	}
}

func mirrorCommand(t *testing.T, c cluster, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(patient(t), tarnBinary(t), append([]string{"mirror", "--bootstrap-server", c.Addr()}, args...)...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	t.Logf("%s", output)
	return string(output)
}

// history writes a compacted topic, a transactional one and one whose start is deleted, for each of copyModes.
type history struct {
	endpoint
	transactor *kgo.Client
	rounds     int
}

func beginHistory(t *testing.T, e endpoint) *history {
	h := &history{endpoint: e, transactor: e.client(t, kgo.TransactionalID("history"), kgo.TransactionTimeout(patience))}
	for _, m := range copyModes {
		e.createTopic(t, string(m)+"-transactional", 1, nil)
		e.createTopic(t, string(m)+"-trimmed", 1, nil)
		e.createTopic(t, string(m)+"-compacted", 1, map[string]*string{
			"cleanup.policy": new("compact"), "segment.ms": new("100"), "min.cleanable.dirty.ratio": new("0.01"),
		})
	}
	h.add(t)
	for _, m := range copyModes {
		start := kadm.Offsets{}
		start.AddOffset(string(m)+"-trimmed", 0, 7, -1)
		deleted, err := e.admin(t).DeleteRecords(patient(t), start)
		require.NoError(t, err)
		require.NoError(t, deleted.Error())
		topic := string(m) + "-compacted"
		await(t, "Kafka has compacted "+topic, func(_ context.Context, c *assert.CollectT) {
			h.addKeys(t, topic)
			first := e.reader(t, topic)
			defer first.client.Close()
			require.Positive(c, first.until(t, 1)[0].Offset)
		})
	}
	return h
}

func (h *history) add(t *testing.T) {
	for _, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort, kgo.TryCommit} {
		h.leaveOpen(t)
		require.NoError(t, h.transactor.EndTransaction(patient(t), end))
	}
	for _, m := range copyModes {
		var records []*kgo.Record
		for i := range 20 {
			records = append(records, &kgo.Record{Value: fmt.Append(nil, h.rounds, i)})
		}
		h.write(t, string(m)+"-trimmed", records)
		h.addKeys(t, string(m)+"-compacted")
	}
}

// addKeys replaces some keys, adds one that is never replaced, and deletes one.
func (h *history) addKeys(t *testing.T, topic string) {
	h.rounds++
	value := fmt.Append(nil, h.rounds)
	h.write(t, topic, []*kgo.Record{
		{Key: []byte("a"), Value: value}, {Key: fmt.Append(nil, "only", h.rounds), Value: value}, {Key: []byte("b"), Value: value},
		{Key: fmt.Append(nil, "gone", h.rounds), Value: value}, {Key: fmt.Append(nil, "gone", h.rounds-1)},
	})
}

func (h *history) leaveOpen(t *testing.T) {
	h.rounds++
	require.NoError(t, h.transactor.BeginTransaction())
	for _, m := range copyModes {
		record := &kgo.Record{Topic: string(m) + "-transactional", Value: fmt.Append(nil, h.rounds)}
		require.NoError(t, h.transactor.ProduceSync(patient(t), record).FirstErr())
	}
}

func atOffsets(records []*kgo.Record) (lines []string) {
	for i, line := range describe(records) {
		lines = append(lines, fmt.Sprint(records[i].Offset, " ", line))
	}
	return lines
}

// readCompacted returns the latest record of each key that has a value, with its offset.
func readCompacted(t *testing.T, e endpoint, topic string) map[string]string {
	ends, err := e.admin(t).ListEndOffsets(patient(t), topic)
	require.NoError(t, err)
	latest, client := map[string]string{}, e.reader(t, topic).client
	for ctx, last := patient(t), int64(-1); last+1 < ends[topic][0].Offset; {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		for _, r := range fetches.Records() {
			latest[string(r.Key)], last = atOffsets([]*kgo.Record{r})[0], r.Offset
			if r.Value == nil {
				delete(latest, string(r.Key))
			}
		}
	}
	return latest
}
