package security

import "github.com/twmb/franz-go/pkg/kmsg"

// aclRevokeAll deletes every ACL.
func aclRevokeAll() *kmsg.DeleteACLsRequest {
	return &kmsg.DeleteACLsRequest{Version: 3, Filters: []kmsg.DeleteACLsRequestFilter{{ResourceType: 1, ResourcePatternType: 1, Operation: 1, PermissionType: 1}}}
}

func aclListAll() *kmsg.DescribeACLsRequest {
	return &kmsg.DescribeACLsRequest{Version: 3, ResourceType: 1, ResourcePatternType: 1, Operation: 1, PermissionType: 1}
}
