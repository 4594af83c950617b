package shares

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tarnlog/tarn/cluster/coordinator/delivery"
)

type metrics struct {
	delivered, accepted, released, rejected, expired, givenUp prometheus.Counter
}

func newMetrics(registerer prometheus.Registerer) metrics {
	records := promauto.With(registerer).NewCounterVec(prometheus.CounterOpts{
		Name: "tarn_share_records_total",
		Help: "Records of the share groups coordinated here, by event: delivered, accepted, released, rejected, lock_expired or over_limit.",
	}, []string{"event"})
	return metrics{
		delivered: records.WithLabelValues("delivered"), accepted: records.WithLabelValues("accepted"),
		released: records.WithLabelValues("released"), rejected: records.WithLabelValues("rejected"),
		expired: records.WithLabelValues("lock_expired"), givenUp: records.WithLabelValues("over_limit"),
	}
}

func (m metrics) count(tally delivery.Tally) {
	m.delivered.Add(float64(tally.Delivered))
	m.accepted.Add(float64(tally.Accepted))
	m.released.Add(float64(tally.Released))
	m.rejected.Add(float64(tally.Rejected))
	m.expired.Add(float64(tally.Expired))
	m.givenUp.Add(float64(tally.GivenUp))
}
