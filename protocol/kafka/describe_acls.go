package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
)

func init() { register(describeACLs, versions{0, 3}, onCluster(acl.Describe, refuseAtTop)) }

func describeACLs(c *call, request *kmsg.DescribeACLsRequest) kmsg.Response {
	if !c.system.Authorizer.Enabled() {
		return refuseAtTop(request, errNoAuthorizer)
	}
	filter := acl.Filter{
		Type: request.ResourceType, Pattern: request.ResourcePatternType, Name: request.ResourceName,
		Principal: request.Principal, Host: request.Host, Operation: request.Operation, Permission: request.PermissionType,
	}
	if err := filter.Check(); err != nil {
		return refuseAtTop(request, err)
	}
	response := kmsg.NewPtrDescribeACLsResponse()
	var resource *kmsg.DescribeACLsResponseResource
	for _, e := range c.system.Refresh(c.ctx).ACLs.Matching(filter) {
		if resource == nil || resource.ResourceType != e.Type || resource.ResourcePatternType != e.Pattern || resource.ResourceName != e.Name {
			response.Resources = append(response.Resources, kmsg.DescribeACLsResponseResource{ResourceType: e.Type, ResourcePatternType: e.Pattern, ResourceName: e.Name})
			resource = &response.Resources[len(response.Resources)-1]
		}
		resource.ACLs = append(resource.ACLs, kmsg.DescribeACLsResponseResourceACL{Principal: e.Principal, Host: e.Host, Operation: e.Operation, PermissionType: e.Permission})
	}
	return response
}
