package uploader

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics outlive the uploader's incarnations.
type Metrics struct {
	objects *prometheus.CounterVec
	bytes   prometheus.Counter
	// currentAt is when the last round began that left nothing behind.
	currentAt atomic.Pointer[time.Time]
}

// NewMetrics registers the uploader's metrics.
func NewMetrics(registerer prometheus.Registerer) *Metrics {
	factory := promauto.With(registerer)
	m := &Metrics{
		objects: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "tarn_uploads_total", Help: "Objects of classic partitions' records that this broker has uploaded, by result: ok or error.",
		}, []string{"result"}),
		bytes: factory.NewCounter(prometheus.CounterOpts{Name: "tarn_uploaded_bytes_total", Help: "Bytes of those that were committed."}),
	}
	m.caughtUp(time.Now())
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tarn_upload_age_seconds",
		Help: "Time since the bucket last had all the committed records of the copied partitions that this broker leads.",
	}, func() float64 { return time.Since(*m.currentAt.Load()).Seconds() })
	return m
}

func (m *Metrics) caughtUp(at time.Time) { m.currentAt.Store(&at) }

func (m *Metrics) count(bytes int, err error) {
	if err != nil {
		m.objects.WithLabelValues("error").Inc()
		return
	}
	m.objects.WithLabelValues("ok").Inc()
	m.bytes.Add(float64(bytes))
}
