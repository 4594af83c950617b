package actors

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Resource is something that has configs. The broker without a name stands for all brokers.
type Resource struct {
	Type kmsg.ConfigResourceType
	Name string
}

// ConfigEdit changes a resource's configs, all or none.
type ConfigEdit struct {
	Resource
	Changes []settings.Change
	// Replace drops the configs that Changes does not name, but for a topic's mode.
	Replace      bool
	ValidateOnly bool
	// RetryTable asks for a retry of the dead letters of a topic's table, in place of any change.
	RetryTable bool
	// By is who asks, for a change that needs more than the right to alter the resource.
	By acl.Client
}

// currentSettings returns the settings in force now.
func (s *System) currentSettings() *settings.Values { return s.View().Settings }

// DescribeConfigs describes a resource. Only a broker itself knows its static settings, so it
// describes no other. Client metrics have no configs here.
func (s *System) DescribeConfigs(view *View, resource Resource, by acl.Client) ([]settings.Description, error) {
	switch resource.Type {
	case kmsg.ConfigResourceTypeTopic:
		topic, err := view.configuredTopic(resource.Name)
		if err != nil {
			return nil, err
		}
		return append(view.Settings.DescribeTopic(topic.Configs), s.describeTable(view, topic, by)...), nil
	case kmsg.ConfigResourceTypeBroker:
		if resource.Name == "" {
			described := settings.DescribeDynamic(view.Configs[metadata.ClusterWide])
			if s.held() {
				described = append(described, settings.DescribeRecoveryHeld())
			}
			return described, nil
		}
		if err := s.checkIsSelf(resource.Name); err != nil {
			return nil, err
		}
		return view.Settings.DescribeBroker(), nil
	case kmsg.ConfigResourceTypeBrokerLogger:
		if err := s.checkIsSelf(resource.Name); err != nil {
			return nil, err
		}
		level := strings.ToUpper(max(s.config.Log.GetLevel(), zerolog.GlobalLevel()).String())
		return []settings.Description{{Name: "root", Value: &level, Source: kmsg.ConfigSourceDynamicBrokerLoggerConfig, ReadOnly: true}}, nil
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

func (s *System) checkIsSelf(name string) error {
	if name != strconv.Itoa(int(s.id)) {
		return refusal.New(kerr.InvalidRequest, "this is broker %d, which cannot describe broker %.20q", s.id, name)
	}
	return nil
}

// ConfigResources lists the resources of one type.
func (v *View) ConfigResources(kind kmsg.ConfigResourceType) (resources []Resource, err error) {
	switch kind {
	case kmsg.ConfigResourceTypeTopic:
		for _, topic := range v.SortedTopics() {
			resources = append(resources, Resource{kind, topic.Name})
		}
	case kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeBrokerLogger:
		for _, node := range v.Brokers() {
			resources = append(resources, Resource{kind, strconv.Itoa(int(node.ID))})
		}
	case kmsg.ConfigResourceTypeGroupConfig:
		for _, name := range slices.Sorted(maps.Keys(v.GroupConfigs)) {
			resources = append(resources, Resource{kind, name})
		}
	case kmsg.ConfigResourceTypeClientMetrics:
	default:
		err = refusal.New(kerr.UnsupportedVersion, "%d is not a type of resource", kind)
	}
	return resources, err
}

// AlterConfigs makes an edit. Call Refresh first. If another edit gets in between, it starts again
// from that one's result, which the view shows by the time the conflict is known.
func (s *System) AlterConfigs(ctx context.Context, edit ConfigEdit) error {
	if s.held() {
		edit.Changes = slices.DeleteFunc(slices.Clone(edit.Changes), edit.restatesRecovery)
	}
	if edit.RetryTable {
		return s.retryTable(ctx, edit)
	}
	if edit.concernsRecovery() {
		return s.confirmRecovery(ctx, edit)
	}
	for {
		record, err := s.View().planConfigs(edit)
		if err == nil {
			err = s.AuthorizeTable(ctx, edit.By, record)
		}
		if err != nil {
			return err
		}
		if edit.ValidateOnly {
			return s.View().CheckRoom(record)
		}
		if _, err := s.Propose(ctx, record); !errors.Is(err, metadata.ErrConflict) {
			return err
		}
	}
}

func (v *View) planConfigs(edit ConfigEdit) (state.Record, error) {
	switch edit.Type {
	case kmsg.ConfigResourceTypeTopic:
		return v.planTopicConfigs(edit)
	case kmsg.ConfigResourceTypeBroker:
		return v.planBrokerConfigs(edit)
	case kmsg.ConfigResourceTypeGroupConfig:
		return v.planGroupConfigs(edit)
	}
	return nil, refusal.New(kerr.InvalidRequest, "only topics, brokers and groups have configs that can be changed")
}

func (v *View) planTopicConfigs(edit ConfigEdit) (state.Record, error) {
	if edit.Name == "" {
		return nil, refusal.New(kerr.InvalidRequest, "a topic needs a name: the defaults of topics are broker configs")
	}
	topic, err := v.configuredTopic(edit.Name)
	if err != nil {
		return nil, err
	}
	base := topic.Configs
	if edit.Replace {
		base = maps.Clone(base)
		maps.DeleteFunc(base, func(key, _ string) bool { return key != settings.DisklessKey })
	}
	edited, err := v.Settings.EditTopic(base, edit.Changes)
	if err != nil {
		return nil, err
	}
	if _, stated := edited[settings.DisklessKey]; topic.Diskless != (stated && v.Settings.Topic(edited).Diskless) {
		return nil, refusal.New(kerr.InvalidConfig, "%s cannot be changed: a topic's mode is fixed when it is created", settings.DisklessKey)
	}
	record := &metadata.SetTopicConfigs{Topic: topic.ID, From: topic.Configs, To: edited}
	if record.Table, err = v.planTable(topic.Name, edited); err == nil {
		_, _, err = v.Apply(0, record) // A dry run, for requests that only validate.
	}
	return record, err
}

func (v *View) planBrokerConfigs(edit ConfigEdit) (state.Record, error) {
	broker := metadata.ClusterWide
	if edit.Name != "" {
		id, err := strconv.ParseUint(edit.Name, 10, 31)
		// What is left of an unregistered broker's configs can still be deleted.
		if broker = metadata.NodeID(id); err != nil || (v.Nodes[broker] == nil && v.Configs[broker] == nil) {
			return nil, refusal.New(kerr.InvalidRequest, "no broker has the id %.20q", edit.Name)
		}
	}
	base := v.Configs[broker]
	if edit.Replace {
		base = nil
	}
	edited, err := v.Settings.EditBroker(base, edit.Changes, broker != metadata.ClusterWide)
	if err != nil {
		return nil, err
	}
	if err := settings.CheckListenersExist(edit.Changes, v.listenersOf(broker)); err != nil {
		return nil, err
	}
	return &metadata.SetBrokerConfigs{Broker: broker, From: v.Configs[broker], To: edited}, nil
}

// listenersOf returns the names of a registered node's listeners, or for ClusterWide those of any node.
func (v *View) listenersOf(broker metadata.NodeID) []string {
	names := map[string]bool{}
	for id, node := range v.Nodes {
		if broker != metadata.ClusterWide && broker != id {
			continue
		}
		for _, endpoint := range node.Endpoints {
			names[strings.ToUpper(endpoint.Listener)] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

func (v *View) configuredTopic(name string) (*Topic, error) {
	if err := metadata.CheckTopicName(name); err != nil {
		return nil, err
	}
	return v.FindTopic(name)
}
