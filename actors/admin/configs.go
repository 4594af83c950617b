package admin

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/local"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/plan"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/tierstate"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Configs describes and alters the configs of topics, brokers and groups. It is safe for concurrent use.
type Configs struct {
	Node     *local.Node
	Tables   *Tables
	Store    object.Store // Nil if diskless storage is off.
	LogLevel *LogLevel
}

// Alter makes an edit. Call Confirm first.
func (c *Configs) Alter(ctx context.Context, edit plan.ConfigEdit) error {
	if c.Node.Held() && edit.Resource == allBrokers {
		edit.Changes = slices.DeleteFunc(slices.Clone(edit.Changes), restatesRecovery)
	}
	if !edit.RetryTable && concernsRecovery(edit) {
		return c.confirmRecovery(ctx, edit)
	}
	return c.Tables.change(ctx, edit.By, edit.ValidateOnly, func(cluster plan.Cluster) (state.Record, error) {
		return cluster.EditConfigs(edit)
	})
}

// Describe describes a resource. Only a broker itself knows its static settings, so it
// describes no other. Client metrics have no configs here.
func (c *Configs) Describe(view *supervisor.View, resource plan.Resource, by acl.Client) ([]settings.Description, error) {
	switch resource.Type {
	case kmsg.ConfigResourceTypeTopic:
		topic, err := view.FindConfigured(resource.Name)
		if err != nil {
			return nil, err
		}
		return append(view.Cluster().DescribeTopic(topic), c.Tables.describe(view, view.TopicByID(topic.ID), by)...), nil
	case kmsg.ConfigResourceTypeBroker:
		if resource.Name == "" {
			described := settings.DescribeDynamic(view.Configs[metadata.ClusterWide])
			if c.Node.Held() {
				described = append(described, settings.DescribeRecoveryHeld())
			}
			return described, nil
		}
		if err := c.checkIsSelf(resource.Name); err != nil {
			return nil, err
		}
		return view.Cluster().DescribeBroker(), nil
	case kmsg.ConfigResourceTypeBrokerLogger:
		if err := c.checkIsSelf(resource.Name); err != nil {
			return nil, err
		}
		return c.LogLevel.describe(), nil
	case kmsg.ConfigResourceTypeGroupConfig, kmsg.ConfigResourceTypeClientMetrics:
		if resource.Name == "" {
			return nil, refusal.New(kerr.InvalidRequest, "a resource of type %s needs a name", resource.Type)
		}
		if resource.Type == kmsg.ConfigResourceTypeGroupConfig {
			return view.Settings.DescribeGroup(view.GroupConfigs[resource.Name]), nil
		}
		return nil, nil
	}
	return nil, refusal.New(kerr.InvalidRequest, "%d is not a type of resource", resource.Type)
}

func (c *Configs) checkIsSelf(name string) error {
	if name != strconv.Itoa(int(c.Node.ID)) {
		return refusal.New(kerr.InvalidRequest, "this is broker %d, which cannot answer for broker %.20q", c.Node.ID, name)
	}
	return nil
}

// ConfigResources lists the resources of one type.
func ConfigResources(v *supervisor.View, kind kmsg.ConfigResourceType) (resources []plan.Resource, err error) {
	switch kind {
	case kmsg.ConfigResourceTypeTopic:
		for _, topic := range v.SortedTopics() {
			resources = append(resources, plan.Resource{Type: kind, Name: topic.Name})
		}
	case kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeBrokerLogger:
		for _, node := range v.Brokers() {
			resources = append(resources, plan.Resource{Type: kind, Name: strconv.Itoa(int(node.ID))})
		}
	case kmsg.ConfigResourceTypeGroupConfig:
		for _, name := range slices.Sorted(maps.Keys(v.GroupConfigs)) {
			resources = append(resources, plan.Resource{Type: kind, Name: name})
		}
	case kmsg.ConfigResourceTypeClientMetrics:
	default:
		err = refusal.New(kerr.UnsupportedVersion, "%d is not a type of resource", kind)
	}
	return resources, err
}

// DescribeReports describes those of a topic's read-only configs that are given only when asked for by name.
func (c *Configs) DescribeReports(view *supervisor.View, resource plan.Resource, names []string) (described []settings.Description) {
	topic := view.Topic(resource.Name)
	if resource.Type != kmsg.ConfigResourceTypeTopic || topic == nil {
		return nil
	}
	if slices.Contains(names, settings.PartitionStorageKey) {
		described = append(described, c.storageOf(topic).Describe())
	}
	if slices.Contains(names, settings.PartitionBytesKey) && topic.Diskless {
		described = append(described, describeSizes(c.storageOf(topic)))
	}
	return described
}

func (c *Configs) storageOf(topic *metadata.Topic) tierstate.Report {
	report := make(tierstate.Report, len(topic.Partitions))
	for i := range int32(len(report)) {
		index, _ := c.Node.State.Index(topic.PartitionID(i))
		report[i] = tierstate.Of(topic, i, index)
	}
	return report
}

// describeSizes gives -1 for a partition that has yet to become diskless, since the bucket has only a part of it.
func describeSizes(report tierstate.Report) settings.Description {
	sizes := make([]string, len(report))
	for i, p := range report {
		sizes[i] = "-1"
		if p.Mode == tierstate.Diskless {
			sizes[i] = strconv.FormatInt(p.BucketBytes, 10)
		}
	}
	return settings.Description{
		Name: settings.PartitionBytesKey, Value: new(strings.Join(sizes, ",")), Source: kmsg.ConfigSourceDefaultConfig, Type: kmsg.ConfigTypeList,
		ReadOnly: true, Doc: "The size of each partition.",
	}
}
