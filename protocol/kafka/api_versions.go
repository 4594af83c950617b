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
