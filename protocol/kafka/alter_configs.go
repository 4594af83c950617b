package kafka

import (
	"context"
	"iter"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/mirror"
	"github.com/tarnlog/tarn/cluster/plan"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(changing(alterConfigs), versions{0, 2}, perResource) }

func alterConfigs(c *call, request *kmsg.AlterConfigsRequest) *kmsg.AlterConfigsResponse {
	edits := make([]plan.ConfigEdit, len(request.Resources))
	for i, asked := range request.Resources {
		edits[i] = plan.ConfigEdit{
			Resource: plan.Resource{Type: asked.ResourceType, Name: asked.ResourceName}, Replace: true, ValidateOnly: request.ValidateOnly,
		}
		for _, config := range asked.Configs {
			edits[i].Changes = append(edits[i].Changes, settings.Change{Key: config.Name, Op: settings.Set, Value: config.Value})
		}
	}
	response := kmsg.NewPtrAlterConfigsResponse()
	for resource, err := range editConfigs(c, edits) {
		response.Resources = append(response.Resources, kmsg.AlterConfigsResponseResource{
			ResourceType: resource.Type, ResourceName: resource.Name, ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err),
		})
	}
	return response
}

// editConfigs makes the edits in turn, and yields the outcome for each resource.
func editConfigs(c *call, edits []plan.ConfigEdit) iter.Seq2[plan.Resource, error] {
	return func(yield func(plan.Resource, error) bool) {
		ctx, cancel := c.within(adminTimeoutMillis)
		defer cancel()
		confirm := sync.OnceValue(func() error {
			_, stale := c.system.Confirm(ctx)
			return stale
		})
		for edit, err := range eachOnce(edits, func(edit plan.ConfigEdit) plan.Resource { return edit.Resource }) {
			edit.By = c.client
			if err == nil {
				err = editConfig(ctx, c, edit, confirm)
			}
			if !yield(edit.Resource, err) {
				return
			}
		}
	}
}

// editConfig makes one edit. A log level is the broker's own, and can be changed while the quorum is out of reach.
func editConfig(ctx context.Context, c *call, edit plan.ConfigEdit, confirm func() error) error {
	isLogger := edit.Type == kmsg.ConfigResourceTypeBrokerLogger
	if !isLogger {
		if err := confirm(); err != nil {
			return err
		}
	}
	if edit.Type == mirror.Resource {
		if err := c.Authorize(acl.Alter, acl.Cluster()); err != nil {
			return err
		}
		return c.system.Mirrors.Alter(ctx, edit)
	}
	if err := authorizeConfigs(c, acl.AlterConfigs, edit.Type, edit.Name); err != nil {
		return err
	}
	if isLogger {
		return c.system.Configs.AlterLogger(edit)
	}
	return c.system.Configs.Alter(ctx, edit)
}
