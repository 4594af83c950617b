package kafka

import (
	"encoding/json"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/registrystate"
	"github.com/tarnlog/tarn/cluster/settings"
)

func init() { register(describeCluster, versions{0, 2}, public) }

const brokerEndpoints, controllerEndpoints = 1, 2

func describeCluster(c *call, request *kmsg.DescribeClusterRequest) *kmsg.DescribeClusterResponse {
	response := kmsg.NewPtrDescribeClusterResponse()
	if request.Version >= 1 && request.EndpointType != brokerEndpoints {
		if response.ErrorCode = kerr.UnsupportedEndpointType.Code; request.EndpointType == controllerEndpoints {
			response.ErrorCode = kerr.MismatchedEndpointType.Code
		}
		response.ErrorMessage = new("this is a broker's listener, and describes brokers only")
		return response
	}
	view := c.system.View()
	response.ClusterID, response.ControllerID = c.system.ClusterID(), adminBroker(c, view)
	brokers := visibleBrokers(c, view)
	if request.IncludeFencedBrokers {
		brokers = view.Brokers()
	}
	for _, node := range brokers {
		if at, serves := c.endpoint(node); serves {
			response.Brokers = append(response.Brokers, kmsg.DescribeClusterResponseBroker{
				NodeID: int32(node.ID), Host: at.Host, Port: at.Port, Rack: rackOf(node), IsFenced: node.Fenced,
			})
		}
	}
	if request.IncludeClusterAuthorizedOperations {
		response.ClusterAuthorizedOperations = operationsOn(c, acl.Cluster())
	}
	request.UnknownTags.Each(func(tag uint32, _ []byte) {
		if tag == registrystate.AddressTag {
			response.UnknownTags.Set(tag, registryAddress(c, view))
		}
	})
	return response
}

// registryAddress says where this broker serves the schema registry, by the name that the client knows it by.
func registryAddress(c *call, view *supervisor.View) []byte {
	own, _ := c.endpoint(view.Nodes[c.system.ID])
	encoded, _ := json.Marshal(registrystate.Address{ // A string and a boolean always encode.
		URL: c.system.RegistryURL(own.Host), Outside: settings.TarnSchemaRegistryURL.Of(view.Settings) != "",
	})
	return encoded
}
