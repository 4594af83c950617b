package window_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/protocol/kafka/window"
)

var smallBatches = window.Wait{Lasted: time.Second, After: window.Burst{Requests: 5, Records: 75, Bytes: 80_000, LargestBatch: 16_000}}

// secondsByLabels returns the metric's series, by their labels' values.
func secondsByLabels(t *testing.T, metrics *prometheus.Registry) map[string]float64 {
	families, err := metrics.Gather()
	require.NoError(t, err)
	seconds := map[string]float64{}
	for _, series := range families[0].GetMetric() {
		labels := series.GetLabel()
		seconds[labels[1].GetValue()+" "+labels[0].GetValue()] = series.GetCounter().GetValue()
	}
	return seconds
}

func TestTheAdviceSuitsTheLibraryAndTheWindow(t *testing.T) {
	for _, c := range []struct {
		software       string
		burst          window.Burst
		labels, advice string
	}{
		{"apache-kafka-java", smallBatches.After, "java batch.size", "use batch.size=1000000"},
		{"kafka-python", window.Burst{Requests: 1, Records: 1}, "kafka-python send_without_waiting", "do not wait for each record"},
		{"confluent-kafka-go", window.Burst{Records: 3000, LargestBatch: 3e6}, "librdkafka ursa.storage.write.buffer.flush.interval.ms", "more partitions"},
		{"home-made", smallBatches.After, "other batch_size", "batches of about 1 MB"},
	} {
		var log strings.Builder
		metrics := prometheus.NewRegistry()
		producer := &window.Producer{Library: window.LibraryOf(c.software)}
		window.NewReporter(zerolog.New(&log), metrics).Report(time.Now(), producer, window.Wait{Lasted: time.Second, After: c.burst})
		assert.Equal(t, map[string]float64{c.labels: 1}, secondsByLabels(t, metrics))
		assert.Contains(t, log.String(), c.advice)
	}
}

func TestEveryWaitIsCountedAndFewAreLogged(t *testing.T) {
	var log strings.Builder
	metrics, now := prometheus.NewRegistry(), time.Now()
	reporter, first := window.NewReporter(zerolog.New(&log), metrics), &window.Producer{}
	for minute := range 11 {
		reporter.Report(now.Add(time.Duration(minute)*time.Minute), first, smallBatches)
	}
	assert.Equal(t, 2, strings.Count(log.String(), "\n"))

	for i := range 100 {
		reporter.Report(now, &window.Producer{Library: window.LibraryOf(fmt.Sprint("library-", i)), ClientID: fmt.Sprint(i)}, smallBatches)
	}
	assert.Equal(t, 5, strings.Count(log.String(), "\n"))
	assert.Equal(t, map[string]float64{"other batch_size": 111}, secondsByLabels(t, metrics))
}

func TestAClientIDStaysTextInTheLog(t *testing.T) {
	var log strings.Builder
	forPeople := zerolog.New(zerolog.ConsoleWriter{Out: &log, NoColor: true})
	producer := &window.Producer{ClientID: "a\nERR forged \x1b[2J\u009b" + strings.Repeat("é", 10_000)}
	window.NewReporter(forPeople, prometheus.NewRegistry()).Report(time.Now(), producer, smallBatches)
	assert.Contains(t, log.String(), `client_id="a\nERR forged \x1b[2J\u009béé`)
	assert.Equal(t, 1, strings.Count(log.String(), "\n"))
	assert.Less(t, log.Len(), 1000)
}
