package tiers

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/storage/object/faulty"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

const (
	tenHours = "retention.ms=36000000"
	// slackSeconds is more than a test takes, and far less than the ages that it tells apart.
	slackSeconds = 120
)

var oneCoordinator = tarntest.Set("offsets.topic.num.partitions", "1")

func api(t require.TestingT, c *tarntest.Cluster, path string) string {
	status, body := rig.HTTPGet(t, c.URL(1)+"/api/v1/"+path)
	require.Equal(t, http.StatusOK, status, body)
	return body
}

// requireTimes checks a group's figures in the topic t, as the probe, the metrics and the console give them. The
// probe does not know that retention lets the first batch of a row group stay for a hundredth longer.
func requireTimes(t *testing.T, c *tarntest.Cluster, group string, lag int64, behindMinutes, marginMinutes float64) {
	t.Helper()
	row := rig.MeasureLag(t, c, group)
	require.Equal(t, []int64{lag, 0}, []int64{row.Lag, row.Lost})
	require.InDelta(t, behindMinutes*60, row.LagSeconds, slackSeconds)
	require.InDelta(t, marginMinutes*60, row.Margin(), slackSeconds)

	rig.AwaitGauge(t, c, "tarn_group_lag_records", group, float64(lag), 0)
	rig.AwaitGauge(t, c, "tarn_group_lag_seconds", group, behindMinutes*60, slackSeconds)
	rig.AwaitGauge(t, c, "tarn_group_margin_seconds", group, (marginMinutes+3)*60, 3*60+slackSeconds)

	rig.Eventually(t, func(t *assert.CollectT) {
		shown := rig.Pick(t, api(t, c, "groups?group="+group), "groups", "lag_seconds")
		require.Len(t, shown, 1)
		seconds, err := strconv.ParseFloat(shown[0], 64)
		require.NoError(t, err)
		require.InDelta(t, behindMinutes*60, seconds, slackSeconds)
	})
}

func TestLagDatesRecordsInTheBucketOnDiskAndInBoth(t *testing.T) {
	c, store := withFaultyStore(t, oneCoordinator)
	rig.CreateTopic(t, c, rig.Classic, "t", 1, rig.TieredOn, rig.NothingLocal, tenHours)
	producer, admin := rig.Client(t, c), rig.Admin(t, c)
	rig.WriteAged(t, producer, "t", 500, 480, 400)
	rig.AwaitOffloaded(t, c, 1, "t", 3)
	require.NoError(t, rig.Alter(t, c, "t", "local.retention.ms=-2"))
	rig.WriteAged(t, producer, "t", 300, 280)
	rig.AwaitUploaded(t, c, 1, "t", 5)
	store.Fail(faulty.Put)
	rig.WriteAged(t, producer, "t", 100, 80, 0)

	ages := map[int64]float64{1: 480, 3: 300, 5: 100, 6: 80}
	for offset := range ages {
		rig.CommitAsAdmin(t, admin, fmt.Sprint("at", offset), "t", offset)
	}
	for offset, minutes := range ages {
		requireTimes(t, c, fmt.Sprint("at", offset), 8-offset, minutes, 600-minutes)
	}
	store.Heal(faulty.Put)
}

func TestAMarginGoesByThePartitionsModeWhileItsTopicChanges(t *testing.T) {
	c, store := withFaultyStore(t, oneCoordinator)
	rig.CreateTopic(t, c, rig.Classic, "t", 1, tenHours)
	rig.WriteAged(t, rig.Client(t, c), "t", 500, 480, 100)
	rig.CommitAsAdmin(t, rig.Admin(t, c), "g", "t", 1)
	store.Fail(faulty.Put)
	require.NoError(t, rig.Alter(t, c, "t", "ursa.storage.enable=true"))
	// The records' one segment goes with its latest. The second group shows that a round has begun since the change.
	rig.CommitAsAdmin(t, rig.Admin(t, c), "later", "t", 1)
	rig.AwaitGauge(t, c, "tarn_group_margin_seconds", "later", 500*60, slackSeconds)

	store.Heal(faulty.Put)
	rig.AwaitModes(t, c, 1)
	requireTimes(t, c, "g", 2, 480, 120)
	rig.ChangeMode(t, c, 1, "t", rig.Classic)
	rig.CommitAsAdmin(t, rig.Admin(t, c), "last", "t", 1)
	requireTimes(t, c, "last", 2, 480, 120)
}

func TestATieredGroupLosesRecordsWhenItsMarginBySizeRunsOut(t *testing.T) {
	c := rig.Briskly(t, oneCoordinator)
	rig.CreateTopic(t, c, rig.Classic, "t", 1, rig.TieredOn, "local.retention.bytes=0", "retention.ms=-1", "retention.bytes=380000")
	rig.CommitAsAdmin(t, rig.Admin(t, c), "g", "t", 0)
	producer, value := rig.Client(t, c, kgo.ProducerBatchCompression(kgo.NoCompression())), strings.Repeat("v", 100_000)
	for range 4 {
		rig.ProduceValues(t, producer, "t", value)
	}
	rig.AwaitUploaded(t, c, 1, "t", 4)
	row := rig.MeasureLag(t, c, "g")
	require.Zero(t, row.Lost)
	require.NotNil(t, row.MarginSeconds)
	require.Positive(t, *row.MarginSeconds)

	rig.ProduceValues(t, producer, "t", value) // The first record goes when 380 kB follow it.
	rig.AwaitGauge(t, c, "tarn_group_lost_records", "g", 1, 0)
	require.EqualValues(t, 1, rig.MeasureLag(t, c, "g").Lost)
}

func TestAGapInATieredPartitionIsNeitherLagNorLoss(t *testing.T) {
	c := rig.Briskly(t, oneCoordinator)
	rig.CreateTopic(t, c, rig.Classic, "t", 1, rig.TieredOn, tenHours)
	rig.WriteAged(t, rig.Client(t, c), "t", 500, 480)
	rig.AwaitUploaded(t, c, 1, "t", 2)
	rig.LoseNodes(c, 1)
	rig.MustRecover(t, c, 1)
	c.Restart(1)
	rig.WriteAged(t, rig.Client(t, c), "t", 100)

	admin := rig.Admin(t, c)
	rig.CommitAsAdmin(t, admin, "before", "t", 1)
	requireTimes(t, c, "before", 2, 480, 120)
	rig.CommitAsAdmin(t, admin, "inside", "t", 7)
	rig.AwaitGauge(t, c, "tarn_group_lag_records", "inside", 1, 0)
	rig.AwaitGauge(t, c, "tarn_group_lag_seconds", "inside", 100*60, slackSeconds)
	require.InDelta(t, 100*60, rig.MeasureLag(t, c, "inside").LagSeconds, slackSeconds)
	rig.Eventually(t, func(t *assert.CollectT) {
		require.Contains(t, rig.Pick(t, api(t, c, "topics"), "topics", "name", "records"), `"t" 3`)
	})
}

func TestAHoldKeepsATieredTopicsRecordsInTheBucketThroughChangesOfMode(t *testing.T) {
	c := rig.Briskly(t, oneCoordinator)
	rig.CreateTopic(t, c, rig.Classic, "t", 1, rig.TieredOn, rig.NothingLocal, tenHours, "tarn.retention.hold.groups=g")
	admin := rig.Admin(t, c)
	rig.WriteAged(t, rig.Client(t, c), "t", 700, 700, 700, 700, 700)
	rig.AwaitOffloaded(t, c, 1, "t", 5) // The hold costs no disk.

	// Each step lets one record go. That it goes shows that retention has run, and kept the rest.
	release := func(to int64) {
		t.Helper()
		rig.CommitAsAdmin(t, admin, "g", "t", to)
		rig.AwaitStart(t, c, "t", to)
		require.Equal(t, to, rig.ConsumeRecords(t, c, "t", 5-int(to))[0].Offset)
		row := rig.MeasureLag(t, c, "g")
		require.Equal(t, []int64{5 - to, 0}, []int64{row.Lag, row.Lost})
		require.Greater(t, row.Margin(), 3600.0)
		rig.AwaitGauge(t, c, "tarn_group_margin_seconds", "g", row.Margin(), slackSeconds)
	}
	release(1)
	rig.ChangeMode(t, c, 1, "t", rig.Diskless)
	release(2)
	rig.ChangeMode(t, c, 1, "t", rig.Classic)
	release(3)
}
