package rig

import (
	"bytes"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/faulty"
	"github.com/tarnlog/tarn/test/tarntest"
)

const (
	DeleteDelay   = "tarn.object.delete.delay.ms"
	PurgeDeadline = "tarn.compaction.purge.deadline.ms"
	SweepInterval = "tarn.object.sweep.interval.ms"
	OnBrokers     = "tarn.compaction.on.brokers"
)

// Briskly starts a cluster that compacts, checks retention and deletes with hardly a pause.
func Briskly(t *testing.T, options ...tarntest.Option) *tarntest.Cluster {
	t.Parallel()
	return tarntest.Start(t, append([]tarntest.Option{
		tarntest.Set(CompactionInterval, "100"), tarntest.Set(DeleteDelay, "200"), tarntest.Set("log.retention.check.interval.ms", "100"),
	}, options...)...)
}

// ObjectsIn lists the files in the bucket's "wal" or "compacted" folder, in the order of their keys.
func ObjectsIn(t require.TestingT, c *tarntest.Cluster, folder string) []string {
	return slices.DeleteFunc(FilesUnder(t, c.StoreDir(), ""), func(path string) bool { return filepath.Base(filepath.Dir(path)) != folder })
}

func AwaitEmptyWAL(t *testing.T, c *tarntest.Cluster) {
	t.Helper()
	Eventually(t, func(t *assert.CollectT) { require.Empty(t, ObjectsIn(t, c, "wal")) })
}

// AwaitGone waits until no file in the bucket holds the text.
func AwaitGone(t *testing.T, c *tarntest.Cluster, text string) {
	t.Helper()
	Eventually(t, func(t *assert.CollectT) {
		for _, path := range FilesUnder(t, c.StoreDir(), "") {
			require.False(t, bytes.Contains(ReadFile(t, path), []byte(text)), "%s is in %s", text, path)
		}
	})
}

// WriteTogether writes a batch to partition 0 of several topics in one request, and so one object.
func WriteTogether(t *testing.T, c *tarntest.Cluster, batches map[string][]byte) {
	request := ProduceRequest("", 0, nil)
	request.Topics = nil
	for topic, b := range batches {
		request.Topics = append(request.Topics, ProduceRequest(topic, 0, b).Topics...)
	}
	for _, topic := range Ask[*kmsg.ProduceResponse](t, Dial(t, c.BrokerAddr(1)), request).Topics {
		RequireCode(t, nil, topic.Partitions[0].ErrorCode)
	}
}

func SetTopicConfig(t *testing.T, c *tarntest.Cluster, topic, key, value string) {
	response := Ask[*kmsg.IncrementalAlterConfigsResponse](t, Dial(t, c.BrokerAddr(1)), &kmsg.IncrementalAlterConfigsRequest{
		Resources: []kmsg.IncrementalAlterConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic,
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: &value}}}},
	})
	RequireCode(t, nil, response.Resources[0].ErrorCode)
}

const FlushInterval, CompactionInterval = "ursa.storage.write.buffer.flush.interval.ms", "tarn.compaction.interval.ms"

// NoCompaction leaves the WAL as it is, and the store to the test.
var NoCompaction = tarntest.Set(CompactionInterval, "3153600000000")

// StartWithFaultyStore starts one broker with a diskless topic "t". It does not compact, unless
// an option sets the interval.
func StartWithFaultyStore(t *testing.T, partitions int32, options ...tarntest.Option) (*tarntest.Cluster, *faulty.Store) {
	t.Parallel()
	var store *faulty.Store
	c := tarntest.Start(t, append(append([]tarntest.Option{NoCompaction}, options...), tarntest.WrapStore(func(inner object.Store) object.Store {
		if store == nil {
			store = faulty.Wrap(inner)
		}
		return store
	}))...)
	CreateTopic(t, c, Diskless, "t", partitions)
	return c, store
}
