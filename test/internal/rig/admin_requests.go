package rig

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

// The helpers in this file build admin requests, at their newest versions.

const (
	AdminTimeoutMs                = 30_000
	TopicResource, BrokerResource = kmsg.ConfigResourceTypeTopic, kmsg.ConfigResourceTypeBroker
)

// AdminCode sends a request, and returns the first error code at any depth of the reply.
func AdminCode(t require.TestingT, conn *wire.Conn, request kmsg.Request) int16 {
	return firstErrorCode(reflect.ValueOf(Ask[kmsg.Response](t, conn, request)).Elem())
}

func firstErrorCode(v reflect.Value) (code int16) {
	switch v.Kind() {
	case reflect.Struct:
		if field := v.FieldByName("ErrorCode"); field.IsValid() {
			code = int16(field.Int())
		}
		for i := 0; code == 0 && i < v.NumField(); i++ {
			code = firstErrorCode(v.Field(i))
		}
	case reflect.Slice:
		for i := 0; code == 0 && i < v.Len(); i++ {
			code = firstErrorCode(v.Index(i))
		}
	}
	return code
}

func AdminDo(t *testing.T, conn *wire.Conn, request kmsg.Request) {
	t.Helper()
	RequireCode(t, nil, AdminCode(t, conn, request))
}

func AdminCreate(name string, partitions int32, factor int16, configs ...string) *kmsg.CreateTopicsRequest {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: factor}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	return &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: AdminTimeoutMs, Topics: []kmsg.CreateTopicsRequestTopic{topic}}
}

func AdminDelete(topics ...kmsg.DeleteTopicsRequestTopic) *kmsg.DeleteTopicsRequest {
	request := &kmsg.DeleteTopicsRequest{Version: 6, TimeoutMillis: AdminTimeoutMs, Topics: topics}
	for _, topic := range topics {
		if topic.Topic != nil {
			request.TopicNames = append(request.TopicNames, *topic.Topic)
		}
	}
	return request
}

func TopicNamed(name string) kmsg.DeleteTopicsRequestTopic {
	return kmsg.DeleteTopicsRequestTopic{Topic: &name}
}

func AdminGrow(name string, total int32, assignment ...[]int32) *kmsg.CreatePartitionsRequest {
	topic := kmsg.CreatePartitionsRequestTopic{Topic: name, Count: total}
	for _, replicas := range assignment {
		topic.Assignment = append(topic.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: replicas})
	}
	return &kmsg.CreatePartitionsRequest{Version: 3, TimeoutMillis: AdminTimeoutMs, Topics: []kmsg.CreatePartitionsRequestTopic{topic}}
}

func AdminPage(limit int32, cursor *kmsg.DescribeTopicPartitionsRequestCursor, names ...string) *kmsg.DescribeTopicPartitionsRequest {
	request := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit, Cursor: cursor}
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: name})
	}
	return request
}

func AdminDescribe(kind kmsg.ConfigResourceType, name string, keys ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: keys}}}
}

// AdminConfig returns the value of one key.
func AdminConfig(t require.TestingT, conn *wire.Conn, kind kmsg.ConfigResourceType, name, key string) string {
	resource := Ask[*kmsg.DescribeConfigsResponse](t, conn, AdminDescribe(kind, name, key)).Resources[0]
	RequireCode(t, nil, resource.ErrorCode)
	require.Len(t, resource.Configs, 1)
	return *resource.Configs[0].Value
}

// AdminEdit takes edits as key=value, key+=item, key-=item, or a bare key to delete.
func AdminEdit(kind kmsg.ConfigResourceType, name string, edits ...string) *kmsg.IncrementalAlterConfigsRequest {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	for _, edit := range edits {
		key, value, hasValue := strings.Cut(edit, "=")
		config := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: strings.TrimRight(key, "+-"), Value: &value}
		switch {
		case !hasValue:
			config.Op, config.Value = kmsg.IncrementalAlterConfigOpDelete, nil
		case strings.HasSuffix(key, "+"):
			config.Op = kmsg.IncrementalAlterConfigOpAppend
		case strings.HasSuffix(key, "-"):
			config.Op = kmsg.IncrementalAlterConfigOpSubtract
		}
		resource.Configs = append(resource.Configs, config)
	}
	return &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
}

// AdminReplace takes configs as key=value, or a bare key for a null value.
func AdminReplace(kind kmsg.ConfigResourceType, name string, configs ...string) *kmsg.AlterConfigsRequest {
	resource := kmsg.AlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	for _, config := range AdminEdit(kind, name, configs...).Resources[0].Configs {
		resource.Configs = append(resource.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: config.Name, Value: config.Value})
	}
	return &kmsg.AlterConfigsRequest{Version: 2, Resources: []kmsg.AlterConfigsRequestResource{resource}}
}

func AdminElect(topic string, partition int32) *kmsg.ElectLeadersRequest {
	return &kmsg.ElectLeadersRequest{Version: 2, TimeoutMillis: AdminTimeoutMs, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: topic, Partitions: []int32{partition}}}}
}

// AdminReassign moves partition 0. Nil cancels.
func AdminReassign(topic string, replicas []int32) *kmsg.AlterPartitionAssignmentsRequest {
	return &kmsg.AlterPartitionAssignmentsRequest{
		Version: 1, TimeoutMillis: AdminTimeoutMs, AllowReplicationFactorChange: true,
		Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: replicas}}}},
	}
}

// AdminMove moves partition 0 to a log directory.
func AdminMove(topic, dir string) *kmsg.AlterReplicaLogDirsRequest {
	return &kmsg.AlterReplicaLogDirsRequest{Version: 2, Dirs: []kmsg.AlterReplicaLogDirsRequestDir{
		{Dir: dir, Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: topic, Partitions: []int32{0}}}},
	}}
}

func AdminQuorum(topic string) *kmsg.DescribeQuorumRequest {
	return &kmsg.DescribeQuorumRequest{Version: 2, Topics: []kmsg.DescribeQuorumRequestTopic{{Topic: topic, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}}}}
}

// AwaitDescribed waits until a broker describes a config of the topic t so.
func AwaitDescribed(t *testing.T, c *tarntest.Cluster, id int, key, want string) {
	t.Helper()
	conn := Dial(t, c.BrokerAddr(id))
	require.Eventually(t, func() bool { return AdminConfig(t, conn, TopicResource, "t", key) == want },
		Patience, 20*time.Millisecond, "broker %d does not describe %s as %s", id, key, want)
}
