package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(listGroups, versions{0, 5}, perResource) }

func listGroups(c *call, request *kmsg.ListGroupsRequest) *kmsg.ListGroupsResponse {
	listings, err := c.system.Groups.List(c.ctx, group.Filter{States: request.StatesFilter, Types: request.TypesFilter})
	response := &kmsg.ListGroupsResponse{ErrorCode: refusal.Code(err)}
	all := c.May(acl.Describe, acl.Cluster())
	for _, listing := range listings {
		if !all && !c.May(acl.Describe, acl.Group(listing.Group)) {
			continue
		}
		response.Groups = append(response.Groups, kmsg.ListGroupsResponseGroup{
			Group: listing.Group, ProtocolType: listing.ProtocolType, GroupState: string(listing.State), GroupType: listing.Type,
		})
	}
	return response
}
