package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/batch"
)

// fetchShareStarts takes a share group's start offset, which is that of its oldest unfinished record, for its commit.
func (m *measurement) fetchShareStarts(ctx context.Context, filter Filter, groups []string) {
	if len(groups) == 0 {
		return
	}
	request := kmsg.NewPtrDescribeShareGroupOffsetsRequest()
	for _, group := range groups {
		request.Groups = append(request.Groups, kmsg.DescribeShareGroupOffsetsRequestGroup{GroupID: group})
	}
	for _, shard := range m.client.RequestSharded(ctx, request) {
		if shard.Err != nil {
			if m.hasShareGroups(ctx, shard.Meta.NodeID) {
				m.fail(fmt.Errorf("fetch the offsets of share groups: %w", shard.Err))
			}
			continue
		}
		for _, described := range shard.Resp.(*kmsg.DescribeShareGroupOffsetsResponse).Groups {
			m.noteShareStarts(filter, described)
		}
	}
}

// hasShareGroups reports false only for a broker that is known to lack the request for their offsets. A negative id
// stands for any.
func (m *measurement) hasShareGroups(ctx context.Context, broker int32) bool {
	var asked kmsg.Requestor = m.client
	if broker >= 0 {
		asked = m.client.Broker(int(broker))
	}
	versions, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, asked)
	return err != nil || slices.ContainsFunc(versions.ApiKeys, func(api kmsg.ApiVersionsResponseApiKey) bool {
		return api.ApiKey == int16(kmsg.DescribeShareGroupOffsets)
	})
}

func (m *measurement) noteShareStarts(filter Filter, described kmsg.DescribeShareGroupOffsetsResponseGroup) {
	group := described.GroupID
	if err := kerr.ErrorForCode(described.ErrorCode); err != nil && !errors.Is(err, kerr.GroupIDNotFound) && !errors.Is(err, kerr.UnsupportedVersion) {
		m.fail(fmt.Errorf("fetch the offsets of share group %q: %w", group, err))
	}
	for _, topic := range described.Topics {
		for _, o := range topic.Partitions {
			switch {
			case filter.Topic != "" && topic.Topic != filter.Topic:
			case o.ErrorCode != 0:
				m.fail(fmt.Errorf("fetch the offset of share group %q in %s-%d: %w", group, topic.Topic, o.Partition, kerr.ErrorForCode(o.ErrorCode)))
			case o.StartOffset >= 0:
				p := m.partition(topic.Topic, o.Partition)
				p.commits = append(p.commits, commit{group, batch.Offset(o.StartOffset)})
			}
		}
	}
}
