package web

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/protocol/web/access"
)

// concurrentScrapes bounds the work that /metrics, which needs no credentials, can cause.
const concurrentScrapes = 8

// metricsRoute serves each caller the series that they may see.
func metricsRoute(config Config) http.Handler {
	turns := make(chan struct{}, concurrentScrapes)
	return config.Gate.Identify(func(w http.ResponseWriter, r *http.Request, caller *access.Caller) {
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
		default:
			http.Error(w, fmt.Sprintf("%d scrapes are already at work", concurrentScrapes), http.StatusServiceUnavailable)
			return
		}
		visible := scrape{all: config.Metrics, caller: caller, topicName: config.TopicName}
		promhttp.HandlerFor(visible, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	})
}

// scrape is one caller's view of the metrics.
type scrape struct {
	all       prometheus.Gatherer
	caller    *access.Caller // Nil for one who may see no name at all.
	topicName func(id string) string
}

// Gather leaves out the series that name what the caller may not describe. It adds a count of them,
// because an alert on a series that is missing never fires.
func (s scrape) Gather() ([]*dto.MetricFamily, error) {
	families, err := s.all.Gather()
	withheld := 0
	for _, family := range families {
		gathered := len(family.Metric)
		family.Metric = slices.DeleteFunc(family.Metric, func(series *dto.Metric) bool {
			return slices.ContainsFunc(series.Label, s.hides)
		})
		withheld += gathered - len(family.Metric)
	}
	families = slices.DeleteFunc(families, func(family *dto.MetricFamily) bool { return len(family.Metric) == 0 })
	return append(families, &dto.MetricFamily{
		Name:   new("tarn_metrics_withheld_series"),
		Help:   new("Series left out, as they name a topic, table or group that the caller may not describe."),
		Type:   dto.MetricType_GAUGE.Enum(),
		Metric: []*dto.Metric{{Gauge: &dto.Gauge{Value: new(float64(withheld))}}},
	}), err
}

// hides reports whether a label names what the caller may not describe. A table's series carry the
// id of its topic.
func (s scrape) hides(label *dto.LabelPair) bool {
	switch value := label.GetValue(); label.GetName() {
	case "group":
		return s.caller == nil || s.caller.OnGroup(acl.Describe, value) != nil
	case "topic":
		return s.caller == nil || s.caller.OnTopic(acl.Describe, value) != nil
	case "topic_id":
		return s.caller == nil || s.caller.OnTopic(acl.Describe, s.topicName(value)) != nil
	}
	return false
}
