package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/parallel"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(deleteGroups, versions{0, 2}, perResource) }

// concurrentGroupDeletions lets the deletions in one request wait for replicas together.
const concurrentGroupDeletions = 64

func deleteGroups(c *call, request *kmsg.DeleteGroupsRequest) *kmsg.DeleteGroupsResponse {
	ids := slices.Compact(slices.Sorted(slices.Values(request.Groups)))
	response := &kmsg.DeleteGroupsResponse{Groups: make([]kmsg.DeleteGroupsResponseGroup, len(ids))}
	deletions, _ := parallel.New(c.ctx, concurrentGroupDeletions)
	for i, id := range ids {
		deletions.Run(func() {
			err := c.Authorize(acl.Delete, acl.Group(id))
			if err == nil {
				err = c.system.Groups.Delete(c.ctx, id)
			}
			response.Groups[i] = kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: refusal.Code(err)}
		})
	}
	deletions.Join()
	return response
}
