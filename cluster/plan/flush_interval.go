package plan

import (
	"slices"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// The first release reads the flush interval only from a broker's file. If it met the key among the stored configs
// of a topic or a broker, it would not apply it, and would refuse every later change to those configs.

// checkFlushInterval refuses to store the key while the cluster may have a node of that release.
func (c Cluster) checkFlushInterval(configs map[string]string) error {
	if _, set := configs[settings.FlushIntervalKey]; !set {
		return nil
	}
	return c.Require(metadata.Format2, "setting "+settings.FlushIntervalKey+" on a topic or at run time")
}

// DescribeTopic describes a topic's configs. It leaves out one that cannot be set yet, since tools send back what they are told.
func (c Cluster) DescribeTopic(topic *metadata.Topic) []settings.Description {
	described := c.Settings.DescribeTopic(topic.Configs)
	if c.Format() >= metadata.Format2 {
		return described
	}
	return slices.DeleteFunc(described, isFlushInterval)
}

// DescribeBroker describes this broker's configs. One that cannot be changed yet is read-only.
func (c Cluster) DescribeBroker() []settings.Description {
	described := c.Settings.DescribeBroker()
	if c.Format() < metadata.Format2 {
		described[slices.IndexFunc(described, isFlushInterval)].ReadOnly = true
	}
	return described
}

func isFlushInterval(d settings.Description) bool { return d.Name == settings.FlushIntervalKey }
