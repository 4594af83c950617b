package kafka

import (
	"context"
	"net"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/quorum"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

func init() { register(describeQuorum, versions{0, 2}, onCluster(acl.Describe, refuseAtTop)) }

// quorumLeaderWait covers an election, yet soon tells an operator that there is no quorum.
const quorumLeaderWait = 3 * time.Second

// describeQuorum gives raft indexes as offsets. They count from 1, so the last index is the end.
func describeQuorum(c *call, request *kmsg.DescribeQuorumRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(c.ctx, quorumLeaderWait)
	defer cancel()
	response := kmsg.NewPtrDescribeQuorumResponse()
	status, err := c.system.Quorum.Describe(ctx)
	if err != nil {
		return refuseAtTop(request, err)
	}
	leader := kmsg.DescribeQuorumResponseTopicPartition{
		LeaderID: int32(status.Leader), LeaderEpoch: int32(status.Term), HighWatermark: int64(status.CommitIndex),
		CurrentVoters: replicaStates(status.Voters), Observers: replicaStates(status.Observers),
	}
	named := mentions[partitionKey]{}
	for _, topic := range request.Topics {
		described := kmsg.DescribeQuorumResponseTopic{Topic: topic.Topic}
		for _, asked := range topic.Partitions {
			if named.again(partitionKey{topic: topic.Topic, partition: asked.Partition}) {
				continue
			}
			p := leader
			if topic.Topic != metadata.QuorumTopic || asked.Partition != 0 {
				p = kmsg.DescribeQuorumResponseTopicPartition{Partition: asked.Partition, ErrorCode: kerr.UnknownTopicOrPartition.Code}
				p.ErrorMessage, status.Voters = new("the quorum's log is partition 0 of "+metadata.QuorumTopic), nil
			}
			described.Partitions = append(described.Partitions, p)
		}
		response.Topics = append(response.Topics, described)
	}
	for _, voter := range status.Voters {
		node := kmsg.DescribeQuorumResponseNode{NodeID: int32(voter.ID)}
		if host, port, err := net.SplitHostPort(voter.Address); err == nil { // A sole voter needs no listener.
			number, _ := strconv.ParseUint(port, 10, 16)
			node.Listeners = append(node.Listeners, kmsg.DescribeQuorumResponseNodeListener{Name: controllerListener(c), Host: host, Port: uint16(number)})
		}
		response.Nodes = append(response.Nodes, node)
	}
	return response
}

func replicaStates(members []quorum.Member) (states []kmsg.DescribeQuorumResponseTopicPartitionReplicaState) {
	for _, member := range members {
		state := kmsg.NewDescribeQuorumResponseTopicPartitionReplicaState()
		state.ReplicaID, state.LogEndOffset = int32(member.ID), -1
		if !member.LastContact.IsZero() {
			state.LogEndOffset, state.LastFetchTimestamp = int64(member.MatchIndex), member.LastContact.UnixMilli()
		}
		if !member.LastCaughtUp.IsZero() {
			state.LastCaughtUpTimestamp = member.LastCaughtUp.UnixMilli()
		}
		states = append(states, state)
	}
	return states
}

// controllerListener returns the name of the listener on which controllers are reached.
func controllerListener(c *call) string {
	if names := settings.ControllerListenerNames.Of(c.system.View().Settings); len(names) > 0 {
		return names[0]
	}
	return "CONTROLLER"
}
