package rig

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tarnlog/tarn/test/tarntest"
)

// The configs of a tiered topic, and of one that keeps nothing on disk that has been uploaded.
const TieredOn, NothingLocal = "remote.storage.enable=true", "local.retention.ms=0"

// The timestamps with which ListOffsets asks about the tiers.
const EarliestLocal, LatestTiered, EarliestPendingUpload = -4, -5, -6

// Alter sets a topic's configs, each given as key=value, and returns the refusal if there is one.
func Alter(t *testing.T, c *tarntest.Cluster, topic string, configs ...string) error {
	t.Helper()
	var changes []kadm.AlterConfig
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		changes = append(changes, kadm.AlterConfig{Name: key, Value: &value})
	}
	admin := Admin(t, c)
	defer admin.Close()
	answers, err := admin.AlterTopicConfigs(Patient(t), changes, topic)
	require.NoError(t, err)
	if answers[0].Err != nil {
		return fmt.Errorf("%w: %s", answers[0].Err, answers[0].ErrMessage)
	}
	return nil
}

// ChangeMode alters a topic's mode, and waits until a broker knows of no partition that has yet to take it.
func ChangeMode(t *testing.T, c *tarntest.Cluster, id int, topic string, to Mode) {
	t.Helper()
	require.NoError(t, Alter(t, c, topic, fmt.Sprintf("ursa.storage.enable=%t", to == Diskless)))
	AwaitModes(t, c, id)
}

// AwaitModes waits until a broker knows of no partition that has yet to take its topic's mode.
func AwaitModes(t *testing.T, c *tarntest.Cluster, id int) {
	t.Helper()
	Eventually(t, func(t *assert.CollectT) { require.Zero(t, Metric(t, c, id, "tarn_changing_partitions")) })
}

// AwaitOffloaded waits until a broker, which leads partition 0 of a topic, has none of its records before an offset.
func AwaitOffloaded(t *testing.T, c *tarntest.Cluster, id int, topic string, end int64) {
	t.Helper()
	conn := Dial(t, c.BrokerAddr(id))
	Eventually(t, func(t *assert.CollectT) { require.GreaterOrEqual(t, Locate(t, conn, topic, EarliestLocal).Offset, end) })
}

// AwaitUploaded waits until the bucket has partition 0 of a tiered topic, which a broker leads, up to an offset.
func AwaitUploaded(t *testing.T, c *tarntest.Cluster, id int, topic string, end int64) {
	t.Helper()
	conn := Dial(t, c.BrokerAddr(id))
	Eventually(t, func(t *assert.CollectT) {
		require.GreaterOrEqual(t, Locate(t, conn, topic, EarliestPendingUpload).Offset, end)
	})
}

// AwaitUploads waits until the bucket has all that is committed so far of the copied partitions that some brokers lead.
func AwaitUploads(t *testing.T, c *tarntest.Cluster, ids ...int) {
	t.Helper()
	asked := time.Now()
	Eventually(t, func(t *assert.CollectT) {
		for _, id := range ids {
			since := time.Since(asked).Seconds()
			require.Less(t, Metric(t, c, id, "tarn_upload_age_seconds"), since)
		}
	})
}
