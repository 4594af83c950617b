package kafka

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func init() { register(apiVersions, versions{0, 4}, public) }

var softwareName = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)

func apiVersions(c *call, request *kmsg.ApiVersionsRequest) *kmsg.ApiVersionsResponse {
	response := kmsg.NewPtrApiVersionsResponse()
	if request.Version > c.route.maxVersion { // Every client can read version 0, and learn what to send instead.
		response.ErrorCode = kerr.UnsupportedVersion.Code
		response.ApiKeys = append(response.ApiKeys, advertise(c.route))
		return response
	}
	response.Version = request.Version
	if request.Version >= 3 && (!softwareName.MatchString(request.ClientSoftwareName) || !softwareName.MatchString(request.ClientSoftwareVersion)) {
		response.ErrorCode = kerr.InvalidRequest.Code
		return response
	}
	for _, route := range c.conn.server.apis {
		response.ApiKeys = append(response.ApiKeys, advertise(route))
	}
	slices.SortFunc(response.ApiKeys, func(a, b kmsg.ApiVersionsResponseApiKey) int { return cmp.Compare(a.ApiKey, b.ApiKey) })
	advertiseFeatures(response)
	return response
}

func advertise(r *route) kmsg.ApiVersionsResponseApiKey {
	return kmsg.ApiVersionsResponseApiKey{ApiKey: int16(r.key), MinVersion: r.minVersion, MaxVersion: r.maxVersion}
}
