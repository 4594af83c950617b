package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/group/streams"
	"github.com/tarnlog/tarn/cluster/coordinator/group/streams/topology"
	"github.com/tarnlog/tarn/cluster/plan"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	register(streamsGroupHeartbeat, versions{0, 0}, whole(mayRunTopology, refuseStreamsHeartbeat))
}

func streamsGroupHeartbeat(c *call, request *kmsg.StreamsGroupHeartbeatRequest) *kmsg.StreamsGroupHeartbeatResponse {
	heartbeat, err := readStreamsHeartbeat(c, request)
	if err != nil {
		return failedStreamsHeartbeat(err)
	}
	result, err := c.system.Groups.StreamsHeartbeat(c.ctx, heartbeat)
	if err != nil {
		return failedStreamsHeartbeat(err)
	}
	uncreated := createInternalTopics(c, result.Missing)

	response := &kmsg.StreamsGroupHeartbeatResponse{
		MemberID: request.MemberID, MemberEpoch: result.Epoch, HeartbeatIntervalMillis: int32(result.Interval.Milliseconds()),
		Status: []kmsg.StreamsGroupHeartbeatResponseStatus{}, EndpointInformationEpoch: result.EndpointsEpoch,
	}
	for _, status := range result.Statuses {
		if status.Code == topology.MissingInternalTopics && uncreated != nil {
			status.Detail += "; " + uncreated.Error()
		}
		response.Status = append(response.Status,
			kmsg.StreamsGroupHeartbeatResponseStatus{StatusCode: int8(status.Code), StatusDetail: status.Detail})
	}
	if result.Assignment != nil {
		response.ActiveTasks, response.StandbyTasks = result.Assignment.Active, result.Assignment.Standby
		response.WarmupTasks = []kmsg.TaskIDs{}
	}
	if result.Endpoints != nil {
		response.PartitionsByUserEndpoint = each(result.Endpoints, describeHosted)
	}
	return response
}

func failedStreamsHeartbeat(err error) *kmsg.StreamsGroupHeartbeatResponse {
	return &kmsg.StreamsGroupHeartbeatResponse{
		ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err), Status: []kmsg.StreamsGroupHeartbeatResponseStatus{},
	}
}

func refuseStreamsHeartbeat(_ kmsg.Request, err error) kmsg.Response {
	return failedStreamsHeartbeat(err)
}

// mayRunTopology judges the group, and every topic of a topology.
func mayRunTopology(c *call, r *kmsg.StreamsGroupHeartbeatRequest) error {
	err := c.Authorize(acl.Read, acl.Group(r.Group))
	if err != nil || r.Topology == nil {
		return err
	}
	topics := topology.Topics(r.Topology.Subtopologies)
	err = topology.CheckNames(topics)
	for i := 0; err == nil && i < len(topics); i++ {
		err = c.Authorize(acl.Describe, acl.Topic(topics[i]))
	}
	return err
}

func readStreamsHeartbeat(c *call, r *kmsg.StreamsGroupHeartbeatRequest) (heartbeat streams.HeartbeatRequest, err error) {
	switch {
	case r.InstanceID != nil:
		return heartbeat, refusal.New(kerr.InvalidRequest, "a streams group has no static members: leave group.instance.id unset")
	case r.TaskOffsets != nil, r.TaskEndOffsets != nil, len(r.WarmupTasks) > 0:
		return heartbeat, refusal.New(kerr.InvalidRequest, "a streams group has no warm-up tasks, and takes no offsets of tasks")
	case (r.ActiveTasks == nil) != (r.StandbyTasks == nil), (r.ActiveTasks == nil) != (r.WarmupTasks == nil):
		return heartbeat, refusal.New(kerr.InvalidRequest, "a member must give all three lists of tasks, or none")
	}
	heartbeat = streams.HeartbeatRequest{
		Group: r.Group, MemberID: r.MemberID, Epoch: r.MemberEpoch, ClientID: c.clientID, ClientHost: clientHost(c),
		Rack: r.RackID, Process: r.ProcessID, EndpointsEpoch: r.EndpointInformationEpoch, Shutdown: r.ShutdownApplication,
	}
	if r.RebalanceTimeoutMillis >= 0 {
		heartbeat.RebalanceTimeout = new(time.Duration(r.RebalanceTimeoutMillis) * time.Millisecond)
	}
	if r.UserEndpoint != nil {
		heartbeat.Endpoint = &streams.Endpoint{Host: r.UserEndpoint.Host, Port: r.UserEndpoint.Port}
	}
	if r.ClientTags != nil {
		heartbeat.Tags = map[string]string{}
	}
	for _, tag := range r.ClientTags {
		heartbeat.Tags[tag.Key] = tag.Value
	}
	if r.ActiveTasks != nil {
		heartbeat.Owned = &streams.Assignment{Active: r.ActiveTasks, Standby: r.StandbyTasks}
	}
	if r.Topology != nil {
		heartbeat.Topology, err = topology.New(*r.Topology)
	}
	return heartbeat, err
}

// createInternalTopics creates topics in the client's name, and none unless it may create them all. It stops at
// the first failure, and when its time is up. The next heartbeat goes on from there.
func createInternalTopics(c *call, topics []kmsg.TopicInfo) error {
	if len(topics) == 0 {
		return nil
	}
	var forbidden []string
	for _, topic := range topics {
		if c.authorizeUnless(acl.Create, acl.Create, acl.Topic(topic.Topic)) != nil {
			forbidden = append(forbidden, topic.Topic)
		}
	}
	if len(forbidden) > 0 {
		return fmt.Errorf("%s may not create %s", c.client.Principal, topology.Summarize(forbidden))
	}
	ctx, cancel := context.WithTimeout(c.ctx, autoCreateTimeout)
	defer cancel()
	defer spreadChangesSince(c, c.system.View())
	limit, made := mutations{call: c, refusable: true}, 0
	for _, topic := range topics {
		if made > 0 && made+int(topic.NumPartitions) > plan.MaxNewPartitions { // The next heartbeat goes on.
			return nil
		}
		// A client that is over its quota is not paused, since a member that misses heartbeats is removed.
		if debt := limit.spend(0); debt > 0 {
			return fmt.Errorf("the client is over its controller_mutation_rate for %v more", debt.Round(time.Millisecond))
		}
		_, err := c.system.Topics.Create(ctx, c.client, internalTopicSpec(topic), false)
		if err == nil {
			made += int(topic.NumPartitions)
			limit.charge(int(topic.NumPartitions))
		} else if !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("%s could not be created: %w", topic.Topic, err)
		}
	}
	return nil
}

func internalTopicSpec(topic kmsg.TopicInfo) plan.TopicSpec {
	spec := plan.TopicSpec{
		Name: topic.Topic, Partitions: topic.NumPartitions, Factor: cmp.Or(topic.ReplicationFactor, plan.Default),
		Configs: map[string]string{},
	}
	for _, config := range topic.Configs {
		spec.Configs[config.Key] = config.Value
	}
	return spec
}

func describeHosted(hosted streams.Hosted) kmsg.StreamsGroupHeartbeatResponsePartitionsByUserEndpoint {
	described := kmsg.StreamsGroupHeartbeatResponsePartitionsByUserEndpoint{UserEndpoint: kmsg.Endpoint{Host: hosted.Host, Port: hosted.Port}}
	for _, topic := range hosted.Active {
		described.ActivePartitions = append(described.ActivePartitions,
			kmsg.StreamsGroupHeartbeatResponsePartitionsByUserEndpointActivePartition{Topic: topic.Name, Partitions: topic.Partitions})
	}
	for _, topic := range hosted.Standby {
		described.StandbyPartitions = append(described.StandbyPartitions,
			kmsg.StreamsGroupHeartbeatResponsePartitionsByUserEndpointStandbyPartition{Topic: topic.Name, Partitions: topic.Partitions})
	}
	return described
}
