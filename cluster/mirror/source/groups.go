package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Group is a group at the source, and where it stands.
type Group struct {
	Name string
	// Share says that it is a share group, whose positions are the offsets before which it has finished everything.
	Share     bool
	Positions []Position
}

// Position is a group's offset in one partition.
type Position struct {
	Topic    string
	Index    int32
	Offset   int64
	Metadata string
}

// Groups returns the wanted groups among those that the mirror may describe. After an error it returns those that it
// could read. With stable, an offset that an unfinished transaction may change is an error.
func (s *Source) Groups(ctx context.Context, wanted func(name string) bool, stable bool) (groups []Group, err error) {
	listed, err := kmsg.NewPtrListGroupsRequest().RequestWith(ctx, s.client)
	if err == nil {
		err = kerr.ErrorForCode(listed.ErrorCode)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot list the source's groups: %w", err)
	}
	var committing, sharing []string
	for _, group := range listed.Groups {
		switch {
		case !wanted(group.Group):
		case group.ProtocolType == "share":
			sharing = append(sharing, group.Group)
		default:
			committing = append(committing, group.Group)
		}
	}
	for names := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(committing))), namesPerRequest) {
		read, failure := s.committed(ctx, names, stable)
		groups, err = append(groups, read...), cmp.Or(err, failure)
	}
	for names := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(sharing))), namesPerRequest) {
		read, failure := s.shared(ctx, names)
		groups, err = append(groups, read...), cmp.Or(err, failure)
	}
	return groups, err
}

func (s *Source) committed(ctx context.Context, names []string, stable bool) (groups []Group, failure error) {
	request := kmsg.NewPtrOffsetFetchRequest()
	request.RequireStable = stable
	for _, name := range names {
		asked := kmsg.NewOffsetFetchRequestGroup()
		asked.Group = name
		request.Groups = append(request.Groups, asked)
	}
	response, err := request.RequestWith(ctx, s.client)
	if err != nil {
		return nil, fmt.Errorf("cannot read the offsets of the source's groups: %w", err)
	}
	for _, answer := range response.Groups {
		group := Group{Name: answer.Group}
		failure = cmp.Or(failure, groupError(answer.Group, answer.ErrorCode))
		for _, topic := range answer.Topics {
			for _, p := range topic.Partitions {
				failure = cmp.Or(failure, groupError(answer.Group, p.ErrorCode))
				group.add(p.ErrorCode, Position{topic.Topic, p.Partition, p.Offset, *cmp.Or(p.Metadata, new(""))})
			}
		}
		groups = append(groups, group)
	}
	return groups, failure
}

func (s *Source) shared(ctx context.Context, names []string) (groups []Group, failure error) {
	request := kmsg.NewPtrDescribeShareGroupOffsetsRequest()
	for _, name := range names {
		request.Groups = append(request.Groups, kmsg.DescribeShareGroupOffsetsRequestGroup{GroupID: name})
	}
	response, err := request.RequestWith(ctx, s.client)
	if err != nil {
		return nil, fmt.Errorf("cannot read the offsets of the source's share groups: %w", err)
	}
	for _, answer := range response.Groups {
		group := Group{Name: answer.GroupID, Share: true}
		failure = cmp.Or(failure, groupError(answer.GroupID, answer.ErrorCode))
		for _, topic := range answer.Topics {
			for _, p := range topic.Partitions {
				failure = cmp.Or(failure, groupError(answer.GroupID, p.ErrorCode))
				group.add(p.ErrorCode, Position{Topic: topic.Topic, Index: p.Partition, Offset: p.StartOffset})
			}
		}
		groups = append(groups, group)
	}
	return groups, failure
}

func (g *Group) add(code int16, position Position) {
	if code == 0 && position.Offset >= 0 {
		g.Positions = append(g.Positions, position)
	}
}

// groupError passes over a group or a topic that has been deleted since it was listed.
func groupError(group string, code int16) error {
	err := kerr.ErrorForCode(code)
	switch {
	case err == nil || errors.Is(err, kerr.GroupIDNotFound):
		return nil
	case errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.UnknownTopicID):
		return nil
	case errors.Is(err, kerr.GroupAuthorizationFailed):
		return fmt.Errorf("the source's user needs Describe on the group %.300q", group)
	}
	return fmt.Errorf("cannot read the offsets of the source's group %.300q: %w", group, err)
}
