package kafka

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	register(changing(createACLs), versions{0, 3}, onCluster(acl.Alter, refuseCreateACLs))
}

var (
	errNoAuthorizer = refusal.New(kerr.SecurityDisabled, "ACLs are off: authorizer.class.name is not set on the brokers")
	errTooManyACLs  = refusal.New(kerr.PolicyViolation, "one request may create or delete at most %d ACLs", acl.MaxChanged)
)

// createACLs stores the valid ACLs of a request together.
func createACLs(c *call, request *kmsg.CreateACLsRequest) kmsg.Response {
	switch {
	case !c.system.Authorizer.Enabled():
		return refuseCreateACLs(request, errNoAuthorizer)
	case len(request.Creations) > acl.MaxChanged:
		return refuseCreateACLs(request, errTooManyACLs)
	}
	ctx, cancel := c.within(adminTimeoutMillis)
	defer cancel()
	record, outcomes := new(metadata.CreateACLs), make([]error, len(request.Creations))
	for i, asked := range request.Creations {
		entry := acl.Entry{
			Type: asked.ResourceType, Pattern: asked.ResourcePatternType, Name: asked.ResourceName,
			Principal: asked.Principal, Host: asked.Host, Operation: asked.Operation, Permission: asked.PermissionType,
		}
		if outcomes[i] = entry.Check(); outcomes[i] == nil {
			record.Entries = append(record.Entries, entry)
		}
	}
	var unstored error
	if len(record.Entries) > 0 {
		_, unstored = c.system.Propose(ctx, record)
	}
	return &kmsg.CreateACLsResponse{Results: each(outcomes, func(err error) kmsg.CreateACLsResponseResult {
		err = cmp.Or(err, unstored)
		return kmsg.CreateACLsResponseResult{ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)}
	})}
}

func refuseCreateACLs(request *kmsg.CreateACLsRequest, err error) kmsg.Response {
	refused := []kmsg.CreateACLsResponseResult{{ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)}}
	return &kmsg.CreateACLsResponse{Results: slices.Repeat(refused, len(request.Creations))}
}
