package settings

import (
	"errors"
	"strconv"
	"strings"
)

const limitsSection = "Limits"

// MinMemoryBytes is the least memory that budgets are fitted to.
const MinMemoryBytes = 64 << 20

// usualMaxGroupSize stands in for Kafka's default of no limit.
const usualMaxGroupSize = 20_000

// The keys of docs/reference/limits.md that are not in another section.
var (
	TarnMemoryBytes = define(limitsSection, "tarn.memory.bytes", longFrom(MinMemoryBytes), "",
		"The memory that the process may use. The defaults of [the budgets](limits.md#memory) shrink to fit it. Unset, it is `GOMEMLIMIT` or the container's limit, if there is one.")
	TarnQueuedOtherBytes = define(limitsSection, "tarn.queued.other.request.bytes", longFrom(1), "67108864",
		"What `queued.max.request.bytes` is to Produce, for all other requests.")
	TarnRequestMaxElements = define(limitsSection, "tarn.request.max.elements", intFrom(1000), "250000",
		"The most topics, partitions and other entries of lists in one request. One with more closes its connection.")
	TarnBatchMaxUncompressedBytes = define(limitsSection, "tarn.batch.max.uncompressed.bytes", intBetween(1<<20, 128<<20), "134217728",
		"The most that a produced batch may decompress to. Checking batches takes up to 2.5 times this in memory.")
	TarnFetchMemoryBytes = define(limitsSection, "tarn.fetch.memory.bytes", longFrom(1), "134217728",
		"The memory for consumers' records that are not sent straight from files. While it is taken, replies are smaller.")
	TarnUnreadRepliesBytes = define(limitsSection, "tarn.unread.replies.bytes", longFrom(1), "268435456",
		"The memory for other replies that clients have yet to take. Beyond it, the connections that have been slowest are closed.")
	MaxConnections = define(limitsSection, "max.connections", intFrom(0), "2147483647",
		"The most connections to a broker. Where it has several listeners, the inter-broker one still takes more. Unset, it is a quarter of `ulimit -n`, or one for each 128 KiB of `tarn.memory.bytes` if that is fewer.", dynamic)
	MaxConnectionsPerIP = define(limitsSection, "max.connections.per.ip", intFrom(0), "2147483647",
		"The most connections to a broker from one address.", dynamic)
	MaxConnectionsPerIPOverrides = define(limitsSection, "max.connections.per.ip.overrides", countsByHost, "",
		"Other limits for some addresses or host names, as in `10.0.0.7:500,etl:50`. Names are looked up when the value changes.", dynamic, emptyByDefault)
	MaxConnectionCreationRate = define(limitsSection, "max.connection.creation.rate", intFrom(0), "2147483647",
		"The new connections that a broker takes in a second. [Further ones wait](../guides/quotas.md#connections).", dynamic)
	TarnMaxPartitions = define(limitsSection, "tarn.max.partitions", intFrom(1), "500000",
		"The most partitions in the cluster. Internal topics are created even beyond it.", dynamic, clusterOnly)
	TarnCoordinatorMaxGroups = define(limitsSection, "tarn.coordinator.max.groups", intFrom(1), "100000",
		"The most groups in each partition of `__consumer_offsets`.")
	TarnCoordinatorMaxTransactionalIDs = define(limitsSection, "tarn.coordinator.max.transactional.ids", intFrom(1), "200000",
		"The most transactional ids in each partition of `__transaction_state`.")
)

var countsByHost = convert(listInString, func(items []string) (map[string]int, error) {
	counts := map[string]int{}
	for _, item := range items {
		colon := strings.LastIndexByte(item, ':')
		count, err := strconv.ParseUint(strings.TrimSpace(item[colon+1:]), 10, 31)
		host := strings.Trim(item[:max(colon, 0)], "[] ")
		if err != nil || host == "" {
			return nil, errors.New("must list entries of the form host:count")
		}
		counts[host] = int(count)
	}
	return counts, nil
})

// fitToMemory lowers the budgets that were not given to their share of tarn.memory.bytes.
func fitToMemory(given map[string]string) {
	memory, err := strconv.ParseInt(strings.TrimSpace(given[TarnMemoryBytes.Name()]), 10, 64)
	if err != nil || memory < MinMemoryBytes {
		return
	}
	for key, divisor := range map[*brokerKey]int64{
		QueuedMaxRequestBytes.entry: 8, TarnCacheBytes.entry: 8,
		TarnQueuedOtherBytes.entry: 16, TarnFetchMemoryBytes.entry: 16, TarnUnreadRepliesBytes.entry: 16,
		TarnBatchMaxUncompressedBytes.entry: 16, LogCleanerDedupeBufferSize.entry: 16,
		TarnRequestMaxElements.entry: 8192,
	} {
		usual, _ := strconv.ParseInt(*key.fallback, 10, 64)
		if _, set := given[key.name]; !set && memory/divisor < usual {
			given[key.name] = strconv.FormatInt(memory/divisor, 10)
		}
	}
}

// ObjectMemory returns how many bytes of records a compaction job or an upload may put together: the usual number, or
// less on a node with little memory. Never less than a default flush, which would only make more objects.
func (v *Values) ObjectMemory(usualBytes int64) int64 {
	const share, leastBytes = 20, 8 << 20
	if memory := TarnMemoryBytes.Of(v); memory > 0 {
		return min(usualBytes, max(memory/share, leastBytes))
	}
	return usualBytes
}

// MostMembers returns the limit that GroupMaxSize or GroupConsumerMaxSize puts on a group.
func (v *Values) MostMembers(key *Key[int32]) int {
	if !key.IsSet(v) {
		return usualMaxGroupSize
	}
	return int(key.Of(v))
}
