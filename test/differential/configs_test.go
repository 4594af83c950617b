//go:build differential

package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	topicResource  = kmsg.ConfigResourceTypeTopic
	brokerResource = kmsg.ConfigResourceTypeBroker
	groupResource  = kmsg.ConfigResourceTypeGroupConfig
)

func describeConfigs(kind kmsg.ConfigResourceType, name string, keys ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{
		Resources:       []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: keys}},
		IncludeSynonyms: true, IncludeDocumentation: true,
	}
}

func editConfigs(kind kmsg.ConfigResourceType, name string, op kmsg.IncrementalAlterConfigOp, configs ...string) *kmsg.IncrementalAlterConfigsRequest {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	for _, config := range configs {
		key, value := splitConfig(config)
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Op: op, Value: value})
	}
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
}

func replaceConfigs(kind kmsg.ConfigResourceType, name string, configs ...string) *kmsg.AlterConfigsRequest {
	resource := kmsg.AlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	for _, config := range configs {
		key, value := splitConfig(config)
		resource.Configs = append(resource.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: key, Value: value})
	}
	return &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{resource}}
}

// tryConfigs only validates, and names the case after the configs.
func (s *session) tryConfigs(kind kmsg.ConfigResourceType, name string, configs ...string) {
	for _, config := range configs {
		request := editConfigs(kind, name, kmsg.IncrementalAlterConfigOpSet, config)
		request.ValidateOnly = true
		s.ask(config, request)
	}
}

func configsScenario(s *session) {
	const set, remove, add, subtract = 0, 1, 2, 3
	name := s.newTopic(1, "retention.ms=100000000").name
	s.every("a topic", describeConfigs(topicResource, name))
	s.every("one key", describeConfigs(topicResource, name, "retention.ms", "no.such.key"))
	plain := describeConfigs(topicResource, name, "cleanup.policy")
	plain.IncludeSynonyms, plain.IncludeDocumentation = false, false
	s.every("one key", plain)
	s.ask("an internal topic", describeConfigs(topicResource, "__consumer_offsets", "cleanup.policy", "segment.bytes", "compression.type"))
	s.ask("an internal topic", describeConfigs(topicResource, "__transaction_state", "cleanup.policy", "segment.bytes", "compression.type", "min.insync.replicas"))

	all := s.newest("a topic", describeConfigs(topicResource, name)).(*kmsg.DescribeConfigsResponse)
	for _, config := range all.Resources[0].Configs {
		for _, value := range []string{"", "-3", "-1", "0", "1", "0.5", "true", " 2000000 ", "3000000000", "x"} {
			s.tryConfigs(topicResource, name, config.Name+"="+value)
		}
	}
	for range 12 {
		config := pick(s, "retention.ms=200000000", "compression.type=lz4", "max.message.bytes= 5000", "min.cleanable.dirty.ratio=0.25", "preallocate=TRUE")
		switch s.IntN(4) {
		case 0:
			s.ask("a topic", replaceConfigs(topicResource, name, config))
		case 1:
			s.ask("a list", editConfigs(topicResource, name, pick[kmsg.IncrementalAlterConfigOp](s, add, subtract), "cleanup.policy="+pick(s, "compact", "delete", "compact,delete")))
		default:
			s.ask("a topic", editConfigs(topicResource, name, pick[kmsg.IncrementalAlterConfigOp](s, set, set, remove), config))
		}
		s.ask("a topic", describeConfigs(topicResource, name))
	}
	for _, op := range []kmsg.IncrementalAlterConfigOp{add, add, subtract} {
		s.ask("a list", editConfigs(topicResource, name, op, "cleanup.policy=compact"))
		s.ask("one key", describeConfigs(topicResource, name, "cleanup.policy"))
	}
	s.every("append to a number", editConfigs(topicResource, name, add, "retention.ms=1"))
	s.every("an unknown operation", editConfigs(topicResource, name, 9, "retention.ms=1"))
	s.every("delete an unknown key", editConfigs(topicResource, name, remove, "no.such.key"))
	for _, c := range []struct {
		label, name string
		kind        kmsg.ConfigResourceType
		configs     []string
	}{
		{"an unknown key", name, topicResource, []string{"no.such.key=1"}},
		{"a null value", name, topicResource, []string{"retention.ms"}},
		{"a key twice", name, topicResource, []string{"retention.ms=1", "retention.ms=2"}},
		{"an unknown topic", s.name(), topicResource, []string{"retention.ms=1"}},
		{"a bad name", "a b", topicResource, []string{"retention.ms=1"}},
		{"no name", "", topicResource, []string{"retention.ms=1"}},
		{"a group without a name", "", groupResource, []string{"consumer.session.timeout.ms=50000"}},
		{"an unknown type", name, 3, []string{"retention.ms=1"}},
		{"another broker", "9", brokerResource, []string{"log.retention.ms=1"}},
		{"a broker that is no number", "x", brokerResource, []string{"log.retention.ms=1"}},
	} {
		s.every(c.label, editConfigs(c.kind, c.name, set, c.configs...))
		s.every(c.label, replaceConfigs(c.kind, c.name, c.configs...))
		s.every(c.label, describeConfigs(c.kind, c.name, "retention.ms"))
	}
	twice := editConfigs(topicResource, name, set, "retention.ms=1")
	twice.Resources = append(twice.Resources, twice.Resources...)
	s.every("a resource twice", twice)

	brokerConfigs(s)
	groupConfigs(s)
}

// brokerConfigs changes only a key that no other scenario sees.
func brokerConfigs(s *session) {
	const key = "log.cleaner.backoff.ms"
	s.newest("all of a broker's keys", describeConfigs(brokerResource, "1"))
	s.every("some of a broker's keys", describeConfigs(brokerResource, "1", "num.partitions", "message.max.bytes", "log.retention.hours",
		"log.retention.ms", "auto.create.topics.enable", "offsets.topic.num.partitions", "transaction.max.timeout.ms", "broker.rack"))
	for _, broker := range []string{"", "1"} {
		s.tryConfigs(brokerResource, broker, "log.retention.ms=x", "log.retention.ms=5", "node.id=4", "no.such.key=1", "min.insync.replicas=1", "num.io.threads=9")
		s.tryConfigs(brokerResource, broker, "log.retention.msec=5", "retention.ms=7",
			"listener.name.nowhere.client.quota.callback.static.produce=5")
		s.ask("a broker", editConfigs(brokerResource, broker, kmsg.IncrementalAlterConfigOpSet, key+"=2000"+broker))
		s.newest("a changed broker key", describeConfigs(brokerResource, broker, key))
	}
	for _, broker := range []string{"", "1"} {
		s.ask("a broker", editConfigs(brokerResource, broker, kmsg.IncrementalAlterConfigOpDelete, key))
	}
	s.every("the cluster's defaults", describeConfigs(brokerResource, ""))
	s.ask("the root logger", describeConfigs(kmsg.ConfigResourceTypeBrokerLogger, "1", "no.such.logger"))
	s.tryConfigs(kmsg.ConfigResourceTypeBrokerLogger, "1", "root=INFO")
	s.tryConfigs(kmsg.ConfigResourceTypeClientMetrics, s.name(), "interval.ms=5000")
}

func groupConfigs(s *session) {
	group := s.name()
	s.every("a group", describeConfigs(groupResource, group))
	s.tryConfigs(groupResource, group, "consumer.session.timeout.ms=1", "consumer.session.timeout.ms=x", "consumer.session.timeout.ms=900001",
		"consumer.heartbeat.interval.ms=4999", "consumer.heartbeat.interval.ms=15000", "consumer.assignment.interval.ms=-1",
		"consumer.assignment.interval.ms=15001", "consumer.assignor.offload.enable=false", "share.isolation.level=read_committed",
		"streams.num.standby.replicas=1", "no.such.key=1")
	s.ask("a group", editConfigs(groupResource, group, kmsg.IncrementalAlterConfigOpSet, "consumer.heartbeat.interval.ms=6000"))
	s.every("a group", describeConfigs(groupResource, group))
	s.ask("a group's own interval", s.newConsumer(group, s.absentTopic()).join())
	for _, kinds := range [][]int8{nil, {2}, {4}, {8}, {16}, {32}, {2, 4}, {3}} {
		s.every("resources", &kmsg.ListConfigResourcesRequest{ResourceTypes: kinds})
	}
	s.every("a group", replaceConfigs(groupResource, group, "consumer.session.timeout.ms=50000"))
	s.ask("a group", describeConfigs(groupResource, group))
}
