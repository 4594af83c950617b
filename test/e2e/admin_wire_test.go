package e2e

import (
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/wire"
)

// The helpers in this file build admin requests, at their newest versions.

const (
	adminTimeoutMs                = 30_000
	topicResource, brokerResource = kmsg.ConfigResourceTypeTopic, kmsg.ConfigResourceTypeBroker
)

// adminVersions runs a test at each version of a request that the broker advertises, which must
// be all from 0 to newest.
func adminVersions(t *testing.T, conn *wire.Conn, key kmsg.Key, newest int16, test func(version int16)) {
	t.Helper()
	require.Contains(t, ask[*kmsg.ApiVersionsResponse](t, conn, &kmsg.ApiVersionsRequest{}).ApiKeys,
		kmsg.ApiVersionsResponseApiKey{ApiKey: int16(key), MaxVersion: newest})
	for version := range newest + 1 {
		t.Logf("%s version %d", key.Name(), version)
		test(version)
	}
}

func withVersion[Request kmsg.Request](version int16, request Request) Request {
	request.SetVersion(version)
	return request
}

// adminCode sends a request, and returns the first error code at any depth of the reply.
func adminCode(t require.TestingT, conn *wire.Conn, request kmsg.Request) int16 {
	return firstErrorCode(reflect.ValueOf(ask[kmsg.Response](t, conn, request)).Elem())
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

func adminDo(t *testing.T, conn *wire.Conn, request kmsg.Request) {
	t.Helper()
	requireCode(t, nil, adminCode(t, conn, request))
}

func adminCreate(name string, partitions int32, factor int16, configs ...string) *kmsg.CreateTopicsRequest {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: factor}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	return &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: adminTimeoutMs, Topics: []kmsg.CreateTopicsRequestTopic{topic}}
}

func adminDelete(topics ...kmsg.DeleteTopicsRequestTopic) *kmsg.DeleteTopicsRequest {
	request := &kmsg.DeleteTopicsRequest{Version: 6, TimeoutMillis: adminTimeoutMs, Topics: topics}
	for _, topic := range topics {
		if topic.Topic != nil {
			request.TopicNames = append(request.TopicNames, *topic.Topic)
		}
	}
	return request
}

func topicNamed(name string) kmsg.DeleteTopicsRequestTopic {
	return kmsg.DeleteTopicsRequestTopic{Topic: &name}
}

func adminGrow(name string, total int32, assignment ...[]int32) *kmsg.CreatePartitionsRequest {
	topic := kmsg.CreatePartitionsRequestTopic{Topic: name, Count: total}
	for _, replicas := range assignment {
		topic.Assignment = append(topic.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: replicas})
	}
	return &kmsg.CreatePartitionsRequest{Version: 3, TimeoutMillis: adminTimeoutMs, Topics: []kmsg.CreatePartitionsRequestTopic{topic}}
}

func adminPage(limit int32, cursor *kmsg.DescribeTopicPartitionsRequestCursor, names ...string) *kmsg.DescribeTopicPartitionsRequest {
	request := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit, Cursor: cursor}
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: name})
	}
	return request
}

func adminDescribe(kind kmsg.ConfigResourceType, name string, keys ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: keys}}}
}

// adminConfig returns the value of one key.
func adminConfig(t require.TestingT, conn *wire.Conn, kind kmsg.ConfigResourceType, name, key string) string {
	resource := ask[*kmsg.DescribeConfigsResponse](t, conn, adminDescribe(kind, name, key)).Resources[0]
	requireCode(t, nil, resource.ErrorCode)
	require.Len(t, resource.Configs, 1)
	return *resource.Configs[0].Value
}

// adminEdit takes edits as key=value, key+=item, key-=item, or a bare key to delete.
func adminEdit(kind kmsg.ConfigResourceType, name string, edits ...string) *kmsg.IncrementalAlterConfigsRequest {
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

// adminReplace takes configs as key=value, or a bare key for a null value.
func adminReplace(kind kmsg.ConfigResourceType, name string, configs ...string) *kmsg.AlterConfigsRequest {
	resource := kmsg.AlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	for _, config := range adminEdit(kind, name, configs...).Resources[0].Configs {
		resource.Configs = append(resource.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: config.Name, Value: config.Value})
	}
	return &kmsg.AlterConfigsRequest{Version: 2, Resources: []kmsg.AlterConfigsRequestResource{resource}}
}

func adminElect(topic string, partition int32) *kmsg.ElectLeadersRequest {
	return &kmsg.ElectLeadersRequest{Version: 2, TimeoutMillis: adminTimeoutMs, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: topic, Partitions: []int32{partition}}}}
}

// adminReassign moves partition 0. Nil cancels.
func adminReassign(topic string, replicas []int32) *kmsg.AlterPartitionAssignmentsRequest {
	return &kmsg.AlterPartitionAssignmentsRequest{
		Version: 1, TimeoutMillis: adminTimeoutMs, AllowReplicationFactorChange: true,
		Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: replicas}}}},
	}
}

// adminMove moves partition 0 to a log directory.
func adminMove(topic, dir string) *kmsg.AlterReplicaLogDirsRequest {
	return &kmsg.AlterReplicaLogDirsRequest{Version: 2, Dirs: []kmsg.AlterReplicaLogDirsRequestDir{
		{Dir: dir, Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: topic, Partitions: []int32{0}}}},
	}}
}

func adminQuorum(topic string) *kmsg.DescribeQuorumRequest {
	return &kmsg.DescribeQuorumRequest{Version: 2, Topics: []kmsg.DescribeQuorumRequestTopic{{Topic: topic, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}}}}
}

func adminAddVoter(id int32, port uint16) *kmsg.AddRaftVoterRequest {
	return &kmsg.AddRaftVoterRequest{
		Version: 1, TimeoutMillis: adminTimeoutMs, VoterID: id, VoterDirectoryID: [16]byte{7}, AckWhenCommitted: true,
		Listeners: []kmsg.AddRaftVoterRequestListener{{Name: "CONTROLLER", Host: "127.0.0.1", Port: port}},
	}
}
