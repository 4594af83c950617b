package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/share"
	"github.com/tarnlog/tarn/cluster/parallel"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

const groupsPerRequest = 200

// standings returns every group's offsets. With an error, it also returns those that it could find out.
func (c call) standings(ctx context.Context) ([]group.Standing, error) {
	brokers := c.view.LiveBrokers()
	if len(brokers) == 0 {
		return nil, errNoBrokers
	}
	found, errs := make([][]group.Standing, len(brokers)), make([]error, len(brokers))
	asking := parallel.Unlimited()
	for i, broker := range brokers {
		asking.Run(func() {
			found[i], errs[i] = c.standingsAt(ctx, broker.ID)
			if errs[i] != nil {
				errs[i] = fmt.Errorf("ask broker %d for its groups: %w", broker.ID, errs[i])
			}
		})
	}
	asking.Join()
	return slices.Concat(found...), cmp.Or(cmp.Or(errs...), c.checkCoordinators())
}

// checkCoordinators notices groups that no broker lists, as their partition of the offsets topic has no leader.
func (c call) checkCoordinators() error {
	if topic := c.view.Topic(metadata.OffsetsTopic); topic != nil {
		for id, p := range topic.Classic() {
			if p.Leader == metadata.NoNode {
				return fmt.Errorf("list the groups in %s-%d: %w", topic.Name, id.Index, kerr.LeaderNotAvailable)
			}
		}
	}
	return nil
}

func (c call) standingsAt(ctx context.Context, broker metadata.NodeID) (standings []group.Standing, failure error) {
	listing, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	response, err := c.server.Ask(listing, broker, &kmsg.ListGroupsRequest{Version: 5})
	if err != nil {
		return nil, err
	}
	listed := response.(*kmsg.ListGroupsResponse)
	failure = kerr.ErrorForCode(listed.ErrorCode)
	var shareGroups []kmsg.DescribeShareGroupOffsetsRequestGroup
	listed.Groups = slices.DeleteFunc(listed.Groups, func(g kmsg.ListGroupsResponseGroup) bool {
		if g.GroupType == share.Type {
			shareGroups = append(shareGroups, kmsg.DescribeShareGroupOffsetsRequestGroup{GroupID: g.Group})
		}
		return g.GroupType == share.Type
	})
	for some := range slices.Chunk(shareGroups, groupsPerRequest) {
		response, err := c.server.Ask(ctx, broker, &kmsg.DescribeShareGroupOffsetsRequest{Groups: some})
		if err != nil {
			return standings, err
		}
		for _, described := range response.(*kmsg.DescribeShareGroupOffsetsResponse).Groups {
			standing, err := shareStandingOf(described)
			standings, failure = append(standings, standing), cmp.Or(failure, err)
		}
	}
	for some := range slices.Chunk(listed.Groups, groupsPerRequest) {
		request := &kmsg.OffsetFetchRequest{Version: 8}
		for _, g := range some {
			request.Groups = append(request.Groups, kmsg.OffsetFetchRequestGroup{Group: g.Group, MemberEpoch: -1})
		}
		response, err := c.server.Ask(ctx, broker, request)
		if err != nil {
			return standings, err
		}
		for _, fetched := range response.(*kmsg.OffsetFetchResponse).Groups {
			standings = append(standings, c.standingOf(fetched))
			if err := kerr.ErrorForCode(fetched.ErrorCode); !errors.Is(err, kerr.GroupIDNotFound) {
				failure = cmp.Or(failure, err)
			}
		}
	}
	return standings, failure
}

func (c call) standingOf(fetched kmsg.OffsetFetchResponseGroup) group.Standing {
	standing := group.Standing{Group: fetched.Group}
	for _, offsets := range fetched.Topics {
		topic := c.view.Topic(offsets.Topic)
		for _, p := range offsets.Partitions {
			if topic != nil && p.Offset >= 0 {
				standing.Offsets = append(standing.Offsets, group.Committed{TopicID: topic.ID, Partition: p.Partition, Offset: p.Offset})
			}
		}
	}
	return standing
}

// shareStandingOf takes a share group's start offsets for its commits. With an error, it returns those that are known.
func shareStandingOf(described kmsg.DescribeShareGroupOffsetsResponseGroup) (group.Standing, error) {
	standing, failure := group.Standing{Group: described.GroupID}, kerr.ErrorForCode(described.ErrorCode)
	for _, topic := range described.Topics {
		for _, p := range topic.Partitions {
			failure = cmp.Or(failure, kerr.ErrorForCode(p.ErrorCode))
			if p.StartOffset >= 0 {
				standing.Offsets = append(standing.Offsets, group.Committed{TopicID: topic.TopicID, Partition: p.Partition, Offset: p.StartOffset})
			}
		}
	}
	return standing, failure
}
