package kafka

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/group/share"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(shareFetch, versions{1, 2}, whole(mayShareFetch, refuseAtTop)) }

func shareFetch(c *call, request *kmsg.ShareFetchRequest) kmsg.Response {
	return c.peer.server.shareFetches.Fetch(c.wire, c, request)
}

func mayShareFetch(c *call, r *kmsg.ShareFetchRequest) error {
	return mayConsumeShared(c, r.GroupID, r.MemberID)
}

// mayConsumeShared judges the group and the member. Each topic is judged as it is read or acknowledged.
func mayConsumeShared(c *call, group, member *string) error {
	if group == nil || *group == "" {
		return refusal.New(kerr.InvalidRequest, "the request names no group")
	}
	if err := c.Authorize(acl.Read, acl.Group(*group)); err != nil {
		return err
	}
	return share.CheckMemberID(*cmp.Or(member, new("")))
}
