package kafka

import (
	"maps"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/protocol/kafka/window"
)

func init() {
	a := register(apiVersions, versions{0, 4}, public)
	// A follower sends this request to end its fetch's wait.
	a.fromBroker = func(from *peer, _ kmsg.Request) bool { return from.follower }
}

var softwareName = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)

func apiVersions(c *call, request *kmsg.ApiVersionsRequest) *kmsg.ApiVersionsResponse {
	response := kmsg.NewPtrApiVersionsResponse()
	if request.Version > apis[kmsg.ApiVersions].max { // Every client can read version 0, and learn what to send instead.
		response.ErrorCode = kerr.UnsupportedVersion.Code
		response.ApiKeys = append(response.ApiKeys, advertise(int(kmsg.ApiVersions)))
		return response
	}
	response.Version = request.Version
	if request.Version >= 3 && (!softwareName.MatchString(request.ClientSoftwareName) || !softwareName.MatchString(request.ClientSoftwareVersion)) {
		response.ErrorCode = kerr.InvalidRequest.Code
		return response
	}
	c.peer.window.library.Store(uint32(window.LibraryOf(request.ClientSoftwareName)))
	for key, a := range apis {
		if a != nil {
			response.ApiKeys = append(response.ApiKeys, advertise(key))
		}
	}
	advertiseFeatures(response)
	return response
}

func advertise(key int) kmsg.ApiVersionsResponseApiKey {
	return kmsg.ApiVersionsResponseApiKey{ApiKey: int16(key), MinVersion: apis[key].min, MaxVersion: apis[key].max}
}

// features has Kafka's feature flags that are on, each at the level whose behaviour Tarn has. That is the
// only level it supports, so the feature is finalized there in every cluster.
var features = map[string]int16{
	"eligible.leader.replicas.version": 1,  // KIP-966.
	"group.version":                    1,  // KIP-848.
	"kraft.version":                    1,  // Voters can be added and removed.
	"metadata.version":                 30, // 4.3-IV0, the release whose requests are served.
	"share.version":                    1,  // KIP-932.
	"streams.version":                  1,  // KIP-1071.
	"transaction.version":              2,  // KIP-890.
}

// advertiseFeatures fills in the features. Their epoch is constant, as they are.
func advertiseFeatures(response *kmsg.ApiVersionsResponse) {
	response.FinalizedFeaturesEpoch = 1
	for _, name := range slices.Sorted(maps.Keys(features)) {
		level := features[name]
		response.SupportedFeatures = append(response.SupportedFeatures, kmsg.ApiVersionsResponseSupportedFeature{
			Name: name, MinVersion: level, MaxVersion: level,
		})
		response.FinalizedFeatures = append(response.FinalizedFeatures, kmsg.ApiVersionsResponseFinalizedFeature{
			Name: name, MinVersionLevel: level, MaxVersionLevel: level,
		})
	}
}
