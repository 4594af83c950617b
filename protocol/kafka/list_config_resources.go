package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/admin"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	register(listConfigResources, versions{0, 1}, onCluster(acl.DescribeConfigs, refuseAtTop))
}

func listConfigResources(c *call, request *kmsg.ListConfigResourcesRequest) *kmsg.ListConfigResourcesResponse {
	kinds := slices.Compact(slices.Sorted(slices.Values(request.ResourceTypes)))
	if request.Version == 0 { // The request began as ListClientMetricsResources.
		kinds = []int8{int8(kmsg.ConfigResourceTypeClientMetrics)}
	} else if len(kinds) == 0 {
		kinds = []int8{
			int8(kmsg.ConfigResourceTypeTopic), int8(kmsg.ConfigResourceTypeBroker), int8(kmsg.ConfigResourceTypeBrokerLogger),
			int8(kmsg.ConfigResourceTypeGroupConfig),
		}
	}
	view, response := c.system.Refresh(c.ctx), kmsg.NewPtrListConfigResourcesResponse()
	for _, kind := range kinds {
		resources, err := admin.ConfigResources(view, kmsg.ConfigResourceType(kind))
		if err != nil {
			return &kmsg.ListConfigResourcesResponse{ErrorCode: refusal.Code(err)}
		}
		for _, resource := range resources {
			response.ConfigResources = append(response.ConfigResources, kmsg.ListConfigResourcesResponseConfigResource{Name: resource.Name, Type: kind})
		}
	}
	return response
}
