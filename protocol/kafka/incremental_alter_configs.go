package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/plan"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/tablestate"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(changing(incrementalAlterConfigs), versions{0, 1}, perResource) }

func incrementalAlterConfigs(c *call, request *kmsg.IncrementalAlterConfigsRequest) *kmsg.IncrementalAlterConfigsResponse {
	edits := make([]plan.ConfigEdit, len(request.Resources))
	for i, asked := range request.Resources {
		edits[i] = plan.ConfigEdit{Resource: plan.Resource{Type: asked.ResourceType, Name: asked.ResourceName}, ValidateOnly: request.ValidateOnly}
		edits[i].RetryTable = hasTag(&asked.UnknownTags, tablestate.RetryTag)
		for _, config := range asked.Configs {
			edits[i].Changes = append(edits[i].Changes, settings.Change{Key: config.Name, Op: settings.Op(config.Op), Value: config.Value})
		}
	}
	response := kmsg.NewPtrIncrementalAlterConfigsResponse()
	for resource, err := range editConfigs(c, edits) {
		response.Resources = append(response.Resources, kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: resource.Type, ResourceName: resource.Name, ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err),
		})
	}
	return response
}
