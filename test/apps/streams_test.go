//go:build apps

package apps

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/tarntest"
)

const (
	wordsPerLine            = 4
	repartition, changelog  = "words-by-word-repartition", "words-store-changelog"
	wordPartitions, lexicon = 3, 23
)

func TestStreamsCountsExactlyThroughCrashes(t *testing.T) { countThroughCrashes(t, "classic") }

func TestStreamsCountsExactlyThroughCrashesInAStreamsGroup(t *testing.T) {
	countThroughCrashes(t, "streams")
}

// countThroughCrashes runs the application with a group.protocol.
func countThroughCrashes(t *testing.T, protocol string) {
	source, err := filepath.Abs("WordCount.java")
	require.NoError(t, err)
	inEachMode(t, func(t *testing.T, c cluster) {
		c.createTopic(t, "lines", wordPartitions, nil)
		c.createTopic(t, "counts", wordPartitions, nil)
		state := t.TempDir()
		launch := func() *program { return start(t, "streams", java(t, source, c.Addr(), state, protocol)) }
		app, counts, text := launch(), c.reader(t, "counts"), startTyping(t, c.endpoint)
		// progress returns once words that have not been written yet are counted.
		progress := func() { counts.until(t, int(text.lines.Load()+10)*wordsPerLine) }

		progress()
		c.requireMode(t, "lines", "counts", repartition, changelog)
		listed, err := c.admin(t).ListGroupsByType(patient(t), []string{protocol})
		require.NoError(t, err)
		require.Equal(t, []string{"words"}, listed.Groups())
		for id := 1; id <= 3; id++ { // So each coordinator and each leader dies.
			c.Kill(id)
			progress()
			c.revive(t, id)
		}
		app.kill()
		app = launch()
		progress()

		c.Kill(1, 2, 3)
		app.kill()
		c.revive(t, 1, 2, 3)
		state = t.TempDir()
		app = launch()
		progress()
		requireRestored(t, app)

		want := text.finish()
		counts.until(t, int(text.lines.Load())*wordsPerLine)
		awaitPurged(t, c.admin(t))
		app.stop(t)
		require.Equal(t, want, countsIn(t, readWhole(t, c.endpoint, "counts", wordPartitions)))
		require.Equal(t, want, countsIn(t, counts.records), "as read during the crashes")
	}, append(briskStreamsGroups(), tarntest.Set("log.cleaner.backoff.ms", "1000"))...)
}

func TestStreamsCountsExactlyWhileItsTopicsChangeMode(t *testing.T) {
	source, err := filepath.Abs("WordCount.java")
	require.NoError(t, err)
	c := startCluster(t, classic, append([]tarntest.Option{tarntest.Set("log.cleaner.backoff.ms", "1000")}, almostNothingLocal...)...)
	c.createTopic(t, "lines", wordPartitions, nil)
	c.createTopic(t, "counts", wordPartitions, nil)
	launch := func() *program { return start(t, "streams", java(t, source, c.Addr(), t.TempDir(), "classic")) }
	app, counts, text := launch(), c.reader(t, "counts"), startTyping(t, c.endpoint)
	progress := func() { counts.until(t, int(text.lines.Load()+10)*wordsPerLine) }
	topics := []string{"lines", "counts", repartition, changelog}

	progress()
	c.requireMode(t, topics...)
	for i, to := range []mode{diskless, classic, diskless, classic} {
		// A broker dies just as the changes begin. Each of the three has its turn.
		id := 1 + i%3
		c.beginChange(t, to, topics...)
		c.Kill(id)
		progress()
		c.revive(t, id)
		c.awaitChange(t, to, topics...)
		progress()
	}

	// With no state of its own, the application restores from a changelog that was written in both modes.
	app.kill()
	app = launch()
	progress()
	requireRestored(t, app)

	want := text.finish()
	counts.until(t, int(text.lines.Load())*wordsPerLine)
	awaitPurged(t, c.admin(t))
	app.stop(t)
	require.Equal(t, want, countsIn(t, readWhole(t, c.endpoint, "counts", wordPartitions)))
	require.Equal(t, want, countsIn(t, counts.records), "as read during the changes")
}

func requireRestored(t *testing.T, app *program) {
	restored := map[int]bool{}
	for _, event := range jsonLines[struct{ Partition, Restored int }](app.output(t)) {
		restored[event.Partition] = restored[event.Partition] || event.Restored > 0
	}
	require.Equal(t, map[int]bool{0: true, 1: true, 2: true}, restored, "partitions restored from the changelog")
}

// countsIn requires each word's counts to go 1, 2, 3 and so on, and returns the last ones.
func countsIn(t *testing.T, records []*kgo.Record) map[string]int {
	counts := map[string]int{}
	for _, r := range records {
		counts[string(r.Key)]++
		require.Equal(t, strconv.Itoa(counts[string(r.Key)]), string(r.Value), "%s, at offset %d of partition %d", r.Key, r.Offset, r.Partition)
	}
	return counts
}

// readWhole returns every committed record of a topic whose writers have stopped, by ending each
// partition with a record of its own.
func readWhole(t *testing.T, e endpoint, topic string, partitions int32) (records []*kgo.Record) {
	const last = "the end"
	for p := range partitions {
		e.write(t, topic, []*kgo.Record{{Partition: p, Value: []byte(last)}})
	}
	for ctx, client := patient(t), e.reader(t, topic).client; partitions > 0; {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		for _, r := range fetches.Records() {
			if string(r.Value) == last {
				partitions--
			} else {
				records = append(records, r)
			}
		}
	}
	return records
}

func awaitPurged(t *testing.T, admin *kadm.Client) {
	await(t, "the repartition topic is purged", func(ctx context.Context, t *assert.CollectT) {
		starts, err := admin.ListStartOffsets(ctx, repartition)
		require.NoError(t, err)
		for p := range int32(wordPartitions) {
			require.Positive(t, starts[repartition][p].Offset)
		}
	})
}

// typist writes lines at a steady pace, so that every crash finds a transaction under way.
type typist struct {
	lines  atomic.Int64
	finish func() (wordCounts map[string]int)
}

func startTyping(t *testing.T, e endpoint) *typist {
	client := e.client(t, kgo.DefaultProduceTopic("lines"), kgo.UnknownTopicRetries(-1))
	text, counts, stop := &typist{}, map[string]int{}, make(chan struct{})
	var typing sync.WaitGroup
	typing.Go(func() {
		for tick := time.Tick(50 * time.Millisecond); ; {
			select {
			case <-stop:
				assert.NoError(t, client.Flush(patient(t)))
				return
			case <-tick:
			}
			n, words := int(text.lines.Add(1)), make([]string, wordsPerLine)
			for i := range words {
				words[i] = fmt.Sprint("word", n*(i+1)%lexicon)
				counts[words[i]]++
			}
			client.Produce(t.Context(), kgo.KeyStringRecord(strconv.Itoa(n), strings.Join(words, " ")), func(_ *kgo.Record, err error) {
				if t.Context().Err() == nil {
					assert.NoError(t, err)
				}
			})
		}
	})
	text.finish = sync.OnceValue(func() map[string]int {
		close(stop)
		typing.Wait()
		return counts
	})
	t.Cleanup(func() { text.finish() })
	return text
}
