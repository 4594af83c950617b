package kafka

import (
	"regexp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func init() {
	a := register(apiVersions, versions{0, 4}, public)
	// A follower sends this request to end its fetch's wait.
	a.fromBroker = func(from *peer, _ kmsg.Request) bool { return from.follower }
}

var softwareName = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)

func apiVersions(_ *call, request *kmsg.ApiVersionsRequest) *kmsg.ApiVersionsResponse {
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

// feature is one of Kafka's feature flags, at the level whose behaviour Tarn has. That is the only
// level it supports, so the feature is finalized there in every cluster.
type feature struct {
	name  string
	level int16
}

// features lists those that are on. Kafka's others are at level 0.
func features() []feature {
	return []feature{
		{"eligible.leader.replicas.version", 1}, // KIP-966.
		{"group.version", 1},                    // KIP-848.
		{"kraft.version", 1},                    // Voters can be added and removed.
		{"metadata.version", 30},                // 4.3-IV0, the release whose requests are served.
		{"transaction.version", 2},              // KIP-890.
	}
}

// advertiseFeatures fills in the features. Their epoch is constant, as they are.
func advertiseFeatures(response *kmsg.ApiVersionsResponse) {
	response.FinalizedFeaturesEpoch = 1
	for _, f := range features() {
		response.SupportedFeatures = append(response.SupportedFeatures, kmsg.ApiVersionsResponseSupportedFeature{
			Name: f.name, MinVersion: f.level, MaxVersion: f.level,
		})
		response.FinalizedFeatures = append(response.FinalizedFeatures, kmsg.ApiVersionsResponseFinalizedFeature{
			Name: f.name, MinVersionLevel: f.level, MaxVersionLevel: f.level,
		})
	}
}

func featureLevel(name string) (level int16, known bool) {
	for _, f := range features() {
		if f.name == name {
			return f.level, true
		}
	}
	return 0, name == "share.version" || name == "streams.version"
}
