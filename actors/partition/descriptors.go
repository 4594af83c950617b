package partition

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/semaphore"

	"github.com/tarnlog/tarn/quota"
	"github.com/tarnlog/tarn/storage/locallog"
)

// logDescriptors belongs to the process, as its limit does, so the nodes of one process share it.
var logDescriptors = sync.OnceValue(func() *locallog.Descriptors {
	return locallog.NewDescriptors(quota.ProcessDescriptors().Logs)
})

// Files is the replicas' shares of the process's file descriptors.
type Files struct {
	logs *locallog.Descriptors
	// urgentWork bounds the syncs and truncations that requests are waiting for. They cannot wait
	// their turn in Env.DiskWork.
	urgentWork *semaphore.Weighted
	suspended  prometheus.Gauge
}

// NewFiles works out the shares, and registers their metrics.
func NewFiles(registerer prometheus.Registerer) Files {
	factory, logs := promauto.With(registerer), logDescriptors()
	factory.NewCounterFunc(prometheus.CounterOpts{
		Name: "tarn_log_reopens_total",
		Help: "Writes that had to open their log's file, which it had given up for want of file descriptors.",
	}, func() float64 { return float64(logs.Reopened()) })
	return Files{
		logs:       logs,
		urgentWork: semaphore.NewWeighted(int64(quota.ProcessDescriptors().Syncs)),
		suspended: factory.NewGauge(prometheus.GaugeOpts{
			Name: "tarn_suspended_replicas",
			Help: "Replicas here whose logs cannot be opened for want of disk space or file descriptors.",
		}),
	}
}
