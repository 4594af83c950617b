package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	register(changing(deleteACLs), versions{0, 3}, onCluster(acl.Alter, refuseDeleteACLs))
}

// deleteACLs matches the filters here and proposes what they picked, so that raft's Apply does no search.
func deleteACLs(c *call, request *kmsg.DeleteACLsRequest) kmsg.Response {
	if !c.system.Authorizer.Enabled() {
		return refuseDeleteACLs(request, errNoAuthorizer)
	}
	ctx, cancel := c.within(adminTimeoutMillis)
	defer cancel()
	view, stale := c.system.Confirm(ctx)
	if stale != nil {
		return refuseDeleteACLs(request, stale)
	}
	acls, record, response := view.ACLs, new(metadata.DeleteACLs), kmsg.NewPtrDeleteACLsResponse()
	for _, asked := range request.Filters {
		filter := acl.Filter{
			Type: asked.ResourceType, Pattern: asked.ResourcePatternType, Name: asked.ResourceName,
			Principal: asked.Principal, Host: asked.Host, Operation: asked.Operation, Permission: asked.PermissionType,
		}
		var picked []acl.Entry
		err := filter.Check()
		if err == nil {
			picked = acls.Matching(filter)
		}
		if record.Entries = append(record.Entries, picked...); len(record.Entries) > acl.MaxChanged {
			return refuseDeleteACLs(request, errTooManyACLs)
		} else if ctx.Err() != nil {
			return refuseDeleteACLs(request, refusal.New(kerr.RequestTimedOut, "matching so many filters takes too long"))
		}
		response.Results = append(response.Results, kmsg.DeleteACLsResponseResult{
			ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err), MatchingACLs: each(picked, deletedACL),
		})
	}
	if len(record.Entries) > 0 {
		if _, err := c.system.Propose(ctx, record); err != nil {
			return refuseDeleteACLs(request, err)
		}
	}
	return response
}

func deletedACL(e acl.Entry) kmsg.DeleteACLsResponseResultMatchingACL {
	return kmsg.DeleteACLsResponseResultMatchingACL{
		ResourceType: e.Type, ResourcePatternType: e.Pattern, ResourceName: e.Name,
		Principal: e.Principal, Host: e.Host, Operation: e.Operation, PermissionType: e.Permission,
	}
}

func refuseDeleteACLs(request *kmsg.DeleteACLsRequest, err error) kmsg.Response {
	refused := []kmsg.DeleteACLsResponseResult{{ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)}}
	return &kmsg.DeleteACLsResponse{Results: slices.Repeat(refused, len(request.Filters))}
}
