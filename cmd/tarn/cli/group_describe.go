package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type groupDescription struct {
	listedGroup
	Members []groupMember `json:"members"`
	Offsets []groupOffset `json:"offsets"`
}

type groupMember struct {
	ID       string `json:"id"`
	ClientID string `json:"client_id"`
	Host     string `json:"host"`
	// Assigned has its partitions by topic. In a streams group it has its active tasks, by subtopology.
	Assigned map[string][]int32 `json:"assigned"`
}

type groupOffset struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	// End is nil if the partition's leader does not answer.
	End *int64 `json:"end_offset"`
}

func newGroupDescribeCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "describe GROUP", Short: "Show a group's members and offsets", Example: "  tarn group describe billing",
		Long: "Show a group's members and offsets. `tarn lag --group GROUP` says how far it is behind, in records and in time.",
	}
	t.takeName(cmd, "group", func(ctx context.Context, s *session, name string) (report, error) {
		listed, exists, err := s.findGroup(ctx, name)
		if err != nil || !exists {
			return nil, cmp.Or(err, errNoGroup(name))
		}
		described := groupDescription{listedGroup: listed, Offsets: []groupOffset{}}
		described.Members, err = s.members(ctx, listed)
		if err != nil {
			return nil, fmt.Errorf("describe the group %q: %w", name, err)
		}
		offsets, err := s.offsetsOf(ctx, listed)
		if err != nil || len(offsets) == 0 {
			return described, err
		}
		ends, _ := s.admin().ListEndOffsets(ctx, offsets.TopicsSet().Topics()...) // Those that are missing show as unknown.
		for _, offset := range offsets.Sorted() {
			shown := groupOffset{Topic: offset.Topic, Partition: offset.Partition, Offset: offset.At}
			if end, listed := ends.Lookup(offset.Topic, offset.Partition); listed && end.Err == nil {
				shown.End = known(end.Offset)
			}
			described.Offsets = append(described.Offsets, shown)
		}
		return described, nil
	})
	return cmd
}

// offsetsOf returns where a group goes on: its committed offsets, or a share group's start offsets.
func (s *session) offsetsOf(ctx context.Context, group listedGroup) (offsets kadm.Offsets, err error) {
	if group.Type == shareGroup {
		offsets, err = s.shareOffsets(ctx, group.Name)
	} else {
		var fetched kadm.OffsetResponses
		fetched, err = s.groupOffsets(ctx, group.Name)
		offsets, err = fetched.Offsets(), cmp.Or(err, fetched.Error())
	}
	if err != nil {
		return nil, fmt.Errorf("read the offsets of the group %q: %w", group.Name, err)
	}
	offsets.DeleteFunc(func(offset kadm.Offset) bool { return offset.At < 0 })
	return offsets, nil
}

func (s *session) shareOffsets(ctx context.Context, group string) (kadm.Offsets, error) {
	request := &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: group}}}
	response, err := request.RequestWith(ctx, s.Client)
	if err != nil {
		return nil, err
	}
	offsets := kadm.Offsets{}
	for _, answer := range response.Groups {
		err = cmp.Or(err, kerr.ErrorForCode(answer.ErrorCode))
		for _, topic := range answer.Topics {
			for _, p := range topic.Partitions {
				err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
				offsets.AddOffset(topic.Topic, p.Partition, p.StartOffset, -1)
			}
		}
	}
	return offsets, err
}

// members asks with the request that the group's type has for that.
func (s *session) members(ctx context.Context, group listedGroup) ([]groupMember, error) {
	members := []groupMember{}
	add := func(id, clientID, host string, assigned kadm.TopicsSet) {
		member := groupMember{ID: id, ClientID: clientID, Host: strings.TrimPrefix(host, "/"), Assigned: map[string][]int32{}}
		for _, topic := range assigned.Sorted() {
			member.Assigned[topic.Topic] = topic.Partitions
		}
		members = append(members, member)
	}
	switch group.Type {
	case consumerGroup:
		described, err := s.admin().DescribeConsumerGroups(ctx, group.Name)
		for _, m := range described[group.Name].Members {
			add(m.MemberID, m.ClientID, m.ClientHost, m.Assignment)
		}
		return members, cmp.Or(err, described[group.Name].Err)
	case shareGroup:
		described, err := s.admin().DescribeShareGroups(ctx, group.Name)
		for _, m := range described[group.Name].Members {
			add(m.MemberID, m.ClientID, m.ClientHost, m.Assignment)
		}
		return members, cmp.Or(err, described[group.Name].Err)
	case streamsGroup:
		described, err := s.streamsMembers(ctx, group)
		for _, m := range described {
			tasks := kadm.TopicsSet{}
			for _, active := range m.Assignment.ActiveTasks {
				tasks.Add(active.SubtopologyID, active.Partitions...)
			}
			add(m.MemberID, m.ClientID, m.ClientHost, tasks)
		}
		return members, err
	}
	described, err := s.admin().DescribeGroups(ctx, group.Name)
	for _, m := range described[group.Name].Members {
		assigned := kadm.TopicsSet{}
		if assignment, ok := m.Assigned.AsConsumer(); ok {
			for _, topic := range assignment.Topics {
				assigned.Add(topic.Topic, topic.Partitions...)
			}
		}
		add(m.MemberID, m.ClientID, m.ClientHost, assigned)
	}
	return members, cmp.Or(err, described[group.Name].Err)
}

func (s *session) streamsMembers(ctx context.Context, group listedGroup) (members []kmsg.StreamsGroupDescribeResponseGroupMember, _ error) {
	request := &kmsg.StreamsGroupDescribeRequest{Groups: []string{group.Name}}
	response, err := request.RequestWith(ctx, s.Broker(int(group.Coordinator)))
	if err != nil {
		return nil, err
	}
	for _, answer := range response.Groups {
		members, err = append(members, answer.Members...), cmp.Or(err, kerr.ErrorForCode(answer.ErrorCode))
	}
	return members, err
}

func (d groupDescription) print(w io.Writer) {
	fmt.Fprintf(w, "Group %s is a %s group, %s, with %s. Broker %d coordinates it.\n",
		printable(d.Name), d.Type, d.State, plural(len(d.Members), "member"), d.Coordinator)
	if len(d.Members) > 0 {
		fmt.Fprintln(w)
		row(w, "MEMBER", "CLIENT", "HOST", "ASSIGNED")
	}
	for _, m := range d.Members {
		var assigned []string
		for _, topic := range slices.Sorted(maps.Keys(m.Assigned)) {
			assigned = append(assigned, printable(topic)+strings.ReplaceAll(fmt.Sprint(m.Assigned[topic]), " ", ","))
		}
		row(w, printable(m.ID), printable(m.ClientID), printable(m.Host), strings.Join(assigned, " "))
	}
	if len(d.Offsets) > 0 {
		fmt.Fprintln(w)
		row(w, "TOPIC", "PARTITION", "OFFSET", "END")
	}
	for _, offset := range d.Offsets {
		row(w, offset.Topic, offset.Partition, offset.Offset, offset.End)
	}
}
