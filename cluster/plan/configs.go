package plan

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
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

// EditConfigs plans an edit. Its record is rejected with metadata.ErrConflict if another gets in before it.
func (c Cluster) EditConfigs(edit ConfigEdit) (state.Record, error) {
	if edit.RetryTable {
		return c.retryTable(edit)
	}
	switch edit.Type {
	case kmsg.ConfigResourceTypeTopic:
		return c.editTopic(edit)
	case kmsg.ConfigResourceTypeBroker:
		return c.editBroker(edit)
	case kmsg.ConfigResourceTypeGroupConfig:
		return c.editGroup(edit)
	}
	return nil, refusal.New(kerr.InvalidRequest, "only topics, brokers and groups have configs that can be changed")
}

func (c Cluster) editTopic(edit ConfigEdit) (state.Record, error) {
	if edit.Name == "" {
		return nil, refusal.New(kerr.InvalidRequest, "a topic needs a name: the defaults of topics are broker configs")
	}
	topic, err := c.FindConfigured(edit.Name)
	if err != nil {
		return nil, err
	}
	base := topic.Configs
	if edit.Replace {
		base = maps.Clone(base)
		maps.DeleteFunc(base, func(key, _ string) bool { return key != settings.DisklessKey })
	}
	edited, err := c.Settings.EditTopic(base, edit.Changes)
	if err != nil {
		return nil, err
	}
	if err := c.checkFlushInterval(edited); err != nil {
		return nil, err
	}
	if err := c.checkValidation(topic.Configs, edited); err != nil {
		return nil, err
	}
	record := &metadata.SetTopicConfigs{Topic: topic.ID, From: topic.Configs, To: edited}
	if err := c.editStorage(topic, edit.Changes, record); err != nil {
		return nil, err
	}
	if record.Table, err = c.table(topic.Name, edited); err != nil {
		return nil, err
	}
	if err := c.checkTableIdentity(topic, record); err != nil {
		return nil, err
	}
	return record, c.tryOut(record)
}

func (c Cluster) editBroker(edit ConfigEdit) (state.Record, error) {
	broker := metadata.ClusterWide
	if edit.Name != "" {
		id, err := strconv.ParseUint(edit.Name, 10, 31)
		// What is left of an unregistered broker's configs can still be deleted.
		broker = metadata.NodeID(id)
		if err != nil || (c.Nodes[broker] == nil && c.Configs[broker] == nil) {
			return nil, refusal.New(kerr.InvalidRequest, "no broker has the id %.20q", edit.Name)
		}
	}
	base := c.Configs[broker]
	if edit.Replace {
		base = nil
	}
	edited, err := c.Settings.EditBroker(base, edit.Changes, broker != metadata.ClusterWide)
	if err != nil {
		return nil, err
	}
	if err := settings.CheckListenersExist(edit.Changes, c.listenersOf(broker)); err != nil {
		return nil, err
	}
	if err := c.checkFlushInterval(edited); err != nil {
		return nil, err
	}
	return &metadata.SetBrokerConfigs{Broker: broker, From: c.Configs[broker], To: edited}, nil
}

// listenersOf returns the names of a registered node's listeners, or for ClusterWide those of any node.
func (c Cluster) listenersOf(broker metadata.NodeID) []string {
	names := map[string]bool{}
	for id, node := range c.Nodes {
		if broker != metadata.ClusterWide && broker != id {
			continue
		}
		for _, endpoint := range node.Endpoints {
			names[strings.ToUpper(endpoint.Listener)] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

func (c Cluster) editGroup(edit ConfigEdit) (state.Record, error) {
	if edit.Name == "" || len(edit.Name) > math.MaxInt16 {
		return nil, refusal.New(kerr.InvalidRequest, "a group's name has from 1 to %d bytes", math.MaxInt16)
	}
	base := c.GroupConfigs[edit.Name]
	if edit.Replace {
		base = nil
	}
	edited, err := c.Settings.EditGroup(base, edit.Changes)
	if err != nil {
		return nil, err
	}
	return &metadata.SetGroupConfigs{Group: edit.Name, From: c.GroupConfigs[edit.Name], To: edited}, nil
}

// retryTable asks the writer of a topic's table to decode its dead letters again. It takes the right to
// alter the topic's configs, which also decide how records are decoded.
func (c Cluster) retryTable(edit ConfigEdit) (state.Record, error) {
	if edit.Type != kmsg.ConfigResourceTypeTopic || len(edit.Changes) > 0 {
		return nil, refusal.New(kerr.InvalidRequest, "a retry of dead letters names a topic, and changes no config")
	}
	topic, err := c.FindConfigured(edit.Name)
	if err != nil {
		return nil, err
	}
	if err := c.Require(metadata.Format2, "retrying dead letters"); err != nil {
		return nil, err
	}
	if mode := c.Settings.Topic(topic.Configs).Table.Mode; mode != settings.AppendMode {
		return nil, refusal.New(kerr.InvalidRequest, "under %s=%s a dead letter might replace a newer row: "+
			"produce its record again, or drop the table to have it rebuilt from what the topic retains", settings.TableModeKey, mode)
	}
	record := &metadata.RetryTable{Topic: topic.ID}
	return record, c.tryOut(record)
}
