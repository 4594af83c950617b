package supervisor

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// RegisterMetrics offers the figures that follow from the metadata. They are counted when scraped.
func (s *Supervisor) RegisterMetrics(metrics prometheus.Registerer) {
	factory := promauto.With(metrics)
	gauge := func(name, help string, value func(*View) int) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value(s.View())) })
	}
	classic := func(match func(*Topic, *metadata.Partition) bool) func(*View) int {
		return func(view *View) (count int) {
			for topic := range view.topics.Values() {
				for _, p := range topic.Classic() {
					if match(topic, p) {
						count++
					}
				}
			}
			return count
		}
	}
	gauge("tarn_recovery_held", "1 while a recovered cluster deletes nothing, until tarn recover --confirm.", func(*View) int {
		if s.state.Summary().Held {
			return 1
		}
		return 0
	})
	gauge("tarn_cluster_format", "The format in which the cluster writes. A release that does not read it cannot join.",
		func(view *View) int { return int(view.Format()) })
	gauge("tarn_topics", "Topics in the cluster.", func(view *View) int { return view.Topics.Len() })
	gauge("tarn_live_brokers", "Brokers in the cluster that are not fenced.", func(view *View) int { return len(view.LiveBrokers()) })
	gauge("tarn_changing_partitions", "Partitions in the cluster that have yet to take their topic's mode.", func(view *View) (count int) {
		for topic := range view.ChangingTopics() {
			count += topic.Changing()
		}
		return count
	})
	gauge("tarn_offline_partitions", "Classic partitions in the cluster that have no leader.",
		classic(func(_ *Topic, p *metadata.Partition) bool { return p.Leader == metadata.NoNode }))
	gauge("tarn_led_partitions", "Classic partitions that this broker leads.",
		classic(func(_ *Topic, p *metadata.Partition) bool { return p.Leader == s.id }))
	gauge("tarn_under_replicated_partitions", "Partitions led here that have fewer in-sync replicas than their replication factor.",
		classic(func(_ *Topic, p *metadata.Partition) bool {
			return p.Leader == s.id && len(p.ISR) < p.ReplicationFactor()
		}))
	gauge("tarn_under_min_isr_partitions", "Partitions led here that have too few in-sync replicas to commit.",
		classic(func(t *Topic, p *metadata.Partition) bool {
			return p.Leader == s.id && len(p.ISR) < min(t.Settings.MinInsyncReplicas, p.ReplicationFactor())
		}))
	gauge("tarn_failed_replicas", "Replicas on this broker that are offline: their logs cannot be opened or used.",
		classic(func(_ *Topic, p *metadata.Partition) bool {
			copyingAfresh := p.Damaged.Has(s.id) && p.Emptied.Has(s.id)
			return p.Failed.Has(s.id) && !copyingAfresh
		}))
	factory.NewCounterFunc(prometheus.CounterOpts{
		Name: "tarn_unclean_leader_elections_total", Help: "Elections in the cluster's life that may have lost acknowledged records.",
	}, func() float64 { return float64(s.View().UncleanElections) })
}
