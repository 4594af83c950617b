package acl

import "github.com/twmb/franz-go/pkg/kmsg"

// DescribeAll returns the request for all a cluster's ACLs.
func DescribeAll() *kmsg.DescribeACLsRequest {
	return &kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}

// Described lists the ACLs in a reply.
func Described(response *kmsg.DescribeACLsResponse) (entries []Entry) {
	for _, resource := range response.Resources {
		for _, each := range resource.ACLs {
			entries = append(entries, Entry{
				Type: resource.ResourceType, Pattern: resource.ResourcePatternType, Name: resource.ResourceName,
				Principal: each.Principal, Host: each.Host, Operation: each.Operation, Permission: each.PermissionType,
			})
		}
	}
	return entries
}
