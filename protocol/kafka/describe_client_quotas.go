package kafka

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/quota"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	register(describeClientQuotas, versions{0, 1}, onCluster(acl.DescribeConfigs, refuseAtTop))
}

// quotaFilter is a request's components, by type of entity.
type quotaFilter map[string]kmsg.DescribeClientQuotasRequestComponent

func describeClientQuotas(c *call, request *kmsg.DescribeClientQuotasRequest) kmsg.Response {
	filter, err := quotaFilterOf(request)
	if err != nil {
		return refuseAtTop(request, err)
	}
	response := &kmsg.DescribeClientQuotasResponse{Entries: []kmsg.DescribeClientQuotasResponseEntry{}}
	for _, q := range c.system.Refresh(c.ctx).ClientQuotas {
		if filter.matches(userEntity, q.User, request.Strict) && filter.matches(clientIDEntity, q.ClientID, request.Strict) &&
			filter.matches(ipEntity, q.IP, request.Strict) {
			response.Entries = append(response.Entries, describeQuota(q))
		}
	}
	return response
}

func quotaFilterOf(request *kmsg.DescribeClientQuotasRequest) (quotaFilter, error) {
	filter := quotaFilter{}
	for _, component := range request.Components {
		_, repeated := filter[component.EntityType]
		switch {
		case component.EntityType == "":
			return nil, refusal.New(kerr.InvalidRequest, "the filter has an empty type of entity")
		case !slices.Contains([]string{userEntity, clientIDEntity, ipEntity}, component.EntityType):
			return nil, refusal.New(kerr.UnsupportedVersion, "%.100q is not a type of entity", component.EntityType)
		case repeated:
			return nil, refusal.New(kerr.InvalidRequest, "the filter has more than one %s", component.EntityType)
		case component.MatchType < kmsg.QuotasMatchTypeExact || component.MatchType > kmsg.QuotasMatchTypeAny:
			return nil, refusal.New(kerr.InvalidRequest, "%d is not a type of match", component.MatchType)
		case (component.MatchType == kmsg.QuotasMatchTypeExact) != (component.Match != nil):
			return nil, refusal.New(kerr.InvalidRequest, "an exact match needs a name, and no other may have one")
		}
		filter[component.EntityType] = component
	}
	if _, byIP := filter[ipEntity]; byIP && len(filter) > 1 {
		return nil, refusal.New(kerr.InvalidRequest, "a filter cannot have an ip beside a user or a client-id")
	}
	return filter, nil
}

func (f quotaFilter) matches(kind string, half quota.Match, strict bool) bool {
	component, given := f[kind]
	switch {
	case !given:
		return !strict || half == quota.Unmatched
	case component.MatchType == kmsg.QuotasMatchTypeExact:
		return half == quota.Named(*component.Match)
	case component.MatchType == kmsg.QuotasMatchTypeDefault:
		return half == quota.Default
	}
	return half != quota.Unmatched
}

func describeQuota(q metadata.ClientQuota) (entry kmsg.DescribeClientQuotasResponseEntry) {
	add := func(kind string, half quota.Match) {
		if name, named := half.Name(); named {
			entry.Entity = append(entry.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: kind, Name: &name})
		} else if half == quota.Default {
			entry.Entity = append(entry.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: kind})
		}
	}
	add(userEntity, q.User)
	add(clientIDEntity, q.ClientID)
	add(ipEntity, q.IP)
	for _, key := range slices.Sorted(maps.Keys(q.Values)) {
		entry.Values = append(entry.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: key, Value: q.Values[key]})
	}
	return entry
}
