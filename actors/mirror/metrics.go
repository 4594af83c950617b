package mirror

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tarnlog/tarn/cluster/mirror"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// Metrics shows how the mirrors stand. But for the fetched bytes, every broker shows the whole cluster's figures.
type Metrics struct {
	fetched *prometheus.CounterVec
	image   func() *metadata.Image

	records, seconds, ready, problems, missed *prometheus.Desc
}

// NewMetrics registers the mirrors' metrics.
func NewMetrics(registerer prometheus.Registerer, image func() *metadata.Image) *Metrics {
	perMirror := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, []string{"mirror"}, nil)
	}
	m := &Metrics{
		image: image,
		fetched: promauto.With(registerer).NewCounterVec(prometheus.CounterOpts{
			Name: "tarn_mirror_fetched_bytes_total", Help: "Bytes of records that this broker has fetched from a mirror's source.",
		}, []string{"mirror"}),
		records:  perMirror("tarn_mirror_lag_records", "Offsets that a mirror has yet to copy; absent while that is not known."),
		seconds:  perMirror("tarn_mirror_lag_seconds", "Age of the moment as of which a mirror's copy is complete; absent while that is not known."),
		ready:    perMirror("tarn_mirror_ready", "1 if a mirror has everything and its source is quiet, so that it can be promoted."),
		problems: perMirror("tarn_mirror_problems", "A mirror's topics that fail or have stopped, and its other problems."),
		missed:   perMirror("tarn_mirror_missed_records", "Offsets that a mirror's source deleted before they were copied."),
	}
	registerer.MustRegister(m)
	return m
}

// Describe implements prometheus.Collector.
func (m *Metrics) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{m.records, m.seconds, m.ready, m.problems, m.missed} {
		descs <- desc
	}
}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(metrics chan<- prometheus.Metric) {
	image := m.image()
	for name, each := range image.Mirrors {
		if !each.IsActive() {
			continue
		}
		show := func(desc *prometheus.Desc, value float64) {
			metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, name)
		}
		status := mirror.StatusOf(image, each, time.Now())
		if status.Records != nil {
			show(m.records, float64(*status.Records))
			show(m.seconds, *status.Seconds)
		}
		var ready, missed float64
		problems := float64(len(status.Problems))
		if status.Ready {
			ready = 1
		}
		for _, topic := range status.Topics {
			missed += float64(topic.Missed)
			if topic.Problem != "" {
				problems++
			}
		}
		show(m.ready, ready)
		show(m.problems, problems)
		show(m.missed, missed)
	}
}
