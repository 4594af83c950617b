package metadata

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/refusal"
)

// The limits on what clients can add to the metadata, which every node holds in memory. They are
// rules of Apply, so changing one needs a new format. Bytes are those of names and values.
const (
	maxConfiguredGroups     = 20_000
	maxGroupNameBytes       = 1024
	maxGroupConfigsBytes    = 16 << 20
	maxQuotaEntities        = 100_000
	maxQuotaNamesBytes      = 16 << 20
	maxBrokerConfigsBytes   = 256 << 10
	maxAllBrokerConfigBytes = 16 << 20
	maxTopicConfigsBytes    = 128 << 10
	maxHoldGroups           = 100
	maxUsersBytes           = 32 << 20
	maxACLsBytes            = 32 << 20
	maxNamespacesBytes      = 32 << 20

	// Topics whose configs are no larger than this are bounded by the limit on partitions. The others
	// share maxLargeTopicConfigsBytes.
	smallTopicConfigsBytes    = 1024
	maxLargeTopicConfigsBytes = 64 << 20
)

// limit bounds one measure of an image.
type limit struct {
	what    string // Completes "the limit on ...".
	most    int
	measure func(*Image) int
}

// limitsOn returns the limits that a change can bring an image closer to.
func limitsOn(change Change) []limit {
	switch c := change.(type) {
	case *SetGroupConfigs:
		return groupConfigLimits(c.Group)
	case *AlterClientQuota, *FollowQuotas:
		return []limit{
			{"users and client ids with quotas", maxQuotaEntities, func(im *Image) int { return len(im.ClientQuotas) }},
			{"the bytes of all names with quotas", maxQuotaNamesBytes, quotaNamesBytes},
		}
	case *SetBrokerConfigs:
		own := func(im *Image) int { return bytesOf(im.Configs[c.Broker]) }
		return []limit{
			{"the bytes of a broker's configs", maxBrokerConfigsBytes, own},
			{"the bytes of all brokers' configs", maxAllBrokerConfigBytes, allBrokerConfigBytes},
		}
	case *CreateTopic:
		return append(topicConfigLimits(c.ID, c.Configs), partitionLimits(c.MaxPartitions)...)
	case *AddPartitions:
		return partitionLimits(c.MaxPartitions)
	case *SetTopicConfigs:
		return topicConfigLimits(c.Topic, c.To)
	case *AlterUser:
		return []limit{{"the bytes of all users' names and salts", maxUsersBytes, usersBytes}}
	case *CreateACLs, *FollowACLs:
		return []limit{{"the bytes of all ACLs", maxACLsBytes, aclsBytes}}
	case *SetNamespace:
		return []limit{{"the bytes of all namespaces", maxNamespacesBytes, namespacesBytes}}
	}
	return nil
}

// IsLimited reports whether CheckLimits can refuse a change.
func IsLimited(change Change) bool { return len(limitsOn(change)) > 0 }

// CheckLimits refuses a change that would pass a limit, and does not judge it in any other way. Apply
// does the same from Format2 on. Before that, it is for whoever proposes the change to ask.
func (im *Image) CheckLimits(change Change) error {
	next, _, err := im.applyUnlimited(0, change)
	if err != nil {
		return nil //nolint:nilerr // The image may be behind raft's, which decides.
	}
	return checkGrowth(im, next, change)
}

// checkGrowth refuses only growth, so that a cluster which is past a limit can work its way back.
func checkGrowth(before, after *Image, change Change) error {
	for _, l := range limitsOn(change) {
		used := l.measure(after)
		if used > l.most && used > l.measure(before) {
			return refusal.New(kerr.PolicyViolation, "the limit on %s is %d, and this would make it %d", l.what, l.most, used)
		}
	}
	return nil
}

func groupConfigLimits(group string) []limit {
	nameBytes := func(im *Image) int {
		if im.GroupConfigs[group] == nil {
			return 0
		}
		return len(group)
	}
	allBytes := func(im *Image) (bytes int) {
		for name, configs := range im.GroupConfigs {
			bytes += len(name) + bytesOf(configs)
		}
		return bytes
	}
	return []limit{
		{"the bytes in the name of a group with configs", maxGroupNameBytes, nameBytes},
		{"groups with configs", maxConfiguredGroups, func(im *Image) int { return len(im.GroupConfigs) }},
		{"the bytes of all groups' configs", maxGroupConfigsBytes, allBytes},
	}
}

func topicConfigLimits(id TopicID, wanted map[string]string) []limit {
	configsIn := func(im *Image) map[string]string {
		if topic := im.Topics.Get(id); topic != nil {
			return topic.Configs
		}
		return nil
	}
	ownBytes := func(im *Image) int { return bytesOf(configsIn(im)) }
	holdGroups := func(im *Image) int { return strings.Count(configsIn(im)[holdGroupsKey], ",") + 1 }
	limits := []limit{
		{"the bytes of a topic's configs", maxTopicConfigsBytes, ownBytes},
		{"the groups in " + holdGroupsKey, maxHoldGroups, holdGroups},
	}
	if bytesOf(wanted) > smallTopicConfigsBytes {
		const what = "the bytes of all topics' configs of over 1 KiB"
		limits = append(limits, limit{what, maxLargeTopicConfigsBytes, largeTopicConfigsBytes})
	}
	return limits
}

// partitionLimits takes the limit from the record, as it is a setting of the node that was asked.
func partitionLimits(most int) []limit {
	if most == 0 {
		return nil
	}
	return []limit{{"the cluster's partitions (tarn.max.partitions)", most, partitionCount}}
}

func formatForLimit(maxPartitions int) Format {
	if maxPartitions == 0 {
		return Format1
	}
	return Format2
}

func partitionCount(im *Image) int { return im.index.partitionCount }

func largeTopicConfigsBytes(im *Image) int { return im.index.largeConfigsBytes }

func allBrokerConfigBytes(im *Image) (bytes int) {
	for _, configs := range im.Configs {
		bytes += bytesOf(configs)
	}
	return bytes
}

func quotaNamesBytes(im *Image) (bytes int) {
	for _, q := range im.ClientQuotas {
		bytes += len(q.User) + len(q.ClientID) + len(q.IP)
	}
	return bytes
}

func usersBytes(im *Image) (bytes int) {
	for name, account := range im.Users.Accounts {
		bytes += len(name)
		for _, credential := range account {
			bytes += len(credential.Salt)
		}
	}
	return bytes
}

func aclsBytes(im *Image) (bytes int) {
	for _, e := range im.ACLs {
		bytes += len(e.Name) + len(e.Principal) + len(e.Host)
	}
	return bytes
}

func namespacesBytes(im *Image) (bytes int) {
	for name, namespace := range im.Catalog.Namespaces {
		bytes += len(name) + bytesOf(namespace.Properties)
	}
	return bytes
}

func bytesOf(configs map[string]string) (bytes int) {
	for key, value := range configs {
		bytes += len(key) + len(value)
	}
	return bytes
}
