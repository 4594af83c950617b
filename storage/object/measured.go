package object

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type measured struct {
	store    Store
	requests *prometheus.CounterVec
	bytes    *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
}

// Measured counts and times the calls to a store. A call counts once, however often it was retried.
func Measured(s Store, r prometheus.Registerer) Store {
	factory := promauto.With(r)
	m := &measured{
		store: s,
		requests: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "tarn_object_requests_total",
			Help: "Calls to the object store, by operation (put, get, delete, list) and result (ok, not_found, error).",
		}, []string{"operation", "result"}),
		bytes: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "tarn_object_bytes_total",
			Help: "Bytes that successful calls put into the object store or got from it.",
		}, []string{"operation"}),
		seconds: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "tarn_object_request_duration_seconds",
			Help:    "How long calls to the object store took.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2, 14),
		}, []string{"operation"}),
	}
	// A series that exists from the start lets rate() see the first failure.
	for _, operation := range []string{"put", "get", "delete", "list"} {
		m.requests.WithLabelValues(operation, "ok")
		m.requests.WithLabelValues(operation, "error")
	}
	return m
}

func (m *measured) Put(ctx context.Context, key string, data []byte, known ...CRC32C) error {
	return m.measure("put", len(data), func() error { return m.store.Put(ctx, key, data, known...) })
}

func (m *measured) Get(ctx context.Context, key string, offset int64, into []byte) error {
	return m.measure("get", len(into), func() error { return m.store.Get(ctx, key, offset, into) })
}

func (m *measured) Delete(ctx context.Context, key string) error {
	return m.measure("delete", 0, func() error { return m.store.Delete(ctx, key) })
}

func (m *measured) List(ctx context.Context, prefix string, visit func(Info) error) error {
	return m.measure("list", 0, func() error { return m.store.List(ctx, prefix, visit) })
}

func (m *measured) Folders(ctx context.Context) (names []string, err error) {
	err = m.measure("list", 0, func() (err error) {
		names, err = m.store.Folders(ctx)
		return err
	})
	return names, err
}

func (m *measured) measure(operation string, bytes int, call func() error) error {
	start := time.Now()
	err := call()
	m.seconds.WithLabelValues(operation).Observe(time.Since(start).Seconds())
	result := "ok"
	switch {
	case errors.Is(err, ErrNotFound):
		result = "not_found"
	case err != nil:
		result = "error"
	case bytes > 0:
		m.bytes.WithLabelValues(operation).Add(float64(bytes))
	}
	m.requests.WithLabelValues(operation, result).Inc()
	return err
}
