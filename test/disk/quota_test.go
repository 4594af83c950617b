//go:build disk

package disk

import (
	"fmt"
	"math"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

const hardBytes = 48 * mebibyte

var hardLimit = fmt.Sprint(static, "storage.hard=", hardBytes)

func withHardLimit(node int) tarntest.Option {
	return tarntest.SetFor(node, static+"storage.hard", fmt.Sprint(hardBytes))
}

func start(t *testing.T, options ...tarntest.Option) (*tarntest.Cluster, *kgo.Client) {
	c := tarntest.Start(t, append(options, tarntest.Set("offsets.topic.num.partitions", "1"), tarntest.Set("log.retention.check.interval.ms", "3600000"))...)
	return c, client(t, c.Addrs())
}

// floodToTheLimit floods the topic "flood", which broker 1 leads, until the volume's limit stops it.
func floodToTheLimit(t *testing.T, c *tarntest.Cluster, acks int16, small volume, node int) {
	t.Helper()
	f := startFlood(t, c.BrokerAddr(1), produceRequest(t, "flood", acks, floodBytes), small)
	f.awaitRefusals(t, kerr.NotEnoughReplicas, fmt.Sprintf("%s on broker %d has reached %s", small.dir(), node, hardLimit))
	f.stop()
	over := max(f.sofar().peakBytes, small.used()) - hardBytes
	t.Logf("%d requests stored, %d refused; %d KiB past the limit", f.stored, f.refused, over>>10)
	require.GreaterOrEqual(t, over, int64(0), "the room is used")
	require.LessOrEqual(t, over, int64(flooders*floodBytes))
	require.Zero(t, f.unanswered)
}

// requireTheWaysOut checks what must go on at the limit, but for deleting.
func requireTheWaysOut(t *testing.T, c *tarntest.Cluster, cl *kgo.Client) {
	t.Helper()
	require.Greater(t, len(readAll(t, c.Addrs(), "flood")), 100)
	var offsets kadm.Offsets
	offsets.AddOffset("flood", 0, 7, -1)
	require.NoError(t, kadm.NewClient(cl).CommitAllOffsets(patient(t), "group", offsets))
	_, err := kadm.NewClient(cl).CreateTopic(patient(t), 1, 1, map[string]*string{"ursa.storage.enable": new("true")}, "diskless")
	require.NoError(t, err)
	require.NoError(t, cl.ProduceSync(patient(t), &kgo.Record{Topic: "diskless"}).FirstErr())
}

func TestAFloodStopsAtTheHardLimitAndRetentionIsTheWayOut(t *testing.T) {
	t.Parallel()
	small := mount(t, 96)
	c, cl := start(t, tarntest.Set("log.dirs", small.dir()), withHardLimit(1), tarntest.Set(static+"storage.check-interval", "3600"))
	createTopic(t, cl, "flood", 1)
	createTopic(t, cl, "numbers", 1)
	numbers := startCounter(t, c.Addrs(), "numbers")

	floodToTheLimit(t, c, -1, small, 1)
	requireTheWaysOut(t, c, cl)
	c.Restart(1)
	floodToTheLimit(t, c, 1, small, 1)

	cutRetention(t, cl, "flood")
	numbers.verify(t)
}

func cutRetention(t *testing.T, cl *kgo.Client, topic string) {
	altered, err := kadm.NewClient(cl).AlterTopicConfigs(patient(t), []kadm.AlterConfig{{Name: "retention.ms", Value: new("1")}}, topic)
	require.NoError(t, err)
	require.NoError(t, altered[0].Err)
}

// placeOn moves a replica on a broker to a volume.
func placeOn(t *testing.T, cl *kgo.Client, node int32, topic string, v volume) {
	request := kadm.AlterReplicaLogDirsReq{v.dir(): kadm.TopicsSet{topic: {0: {}}}}
	eventually(t, func(c *assert.CollectT) {
		_, err := kadm.NewClient(cl).AlterBrokerReplicaLogDirs(patient(t), node, request)
		require.NoError(c, err)
		require.DirExists(c, filepath.Join(v.dir(), topic+"-0"))
	})
}

func TestOfTwoVolumesOnlyTheFullOneStops(t *testing.T) {
	t.Parallel()
	for node, name := range map[int]string{1: "on the leader", 2: "on a follower"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			full, healthy, replicas := mount(t, 96), mount(t, 96), []int32{1, 2}[:node]
			c, cl := start(t, tarntest.Brokers(node), tarntest.SetFor(node, "log.dirs", healthy.dir()+","+full.dir()), withHardLimit(node))
			for topic, v := range map[string]volume{"flood": full, "numbers": full, "other": healthy} {
				createTopic(t, cl, topic, replicas...)
				placeOn(t, cl, int32(node), topic, v)
			}
			numbers, other := startCounter(t, c.Addrs(), "numbers"), startCounter(t, c.Addrs(), "other")

			floodToTheLimit(t, c, -1, full, node)
			other.verify(t)
			for i := range 4 { // More than would even the counts of replicas out.
				createTopic(t, cl, fmt.Sprint("new", i), replicas...)
				require.DirExists(t, filepath.Join(healthy.dir(), fmt.Sprint("new", i, "-0")))
			}
			deleteTopic(t, cl, "flood")
			numbers.verify(t)
		})
	}
}

func TestReplicationCannotFillAFollower(t *testing.T) {
	t.Parallel()
	for _, acks := range []int16{-1, 1} {
		t.Run(fmt.Sprint("acks=", acks), func(t *testing.T) {
			t.Parallel()
			small := mount(t, 96)
			c, cl := start(t, tarntest.Brokers(3), tarntest.SetFor(3, "log.dirs", small.dir()), withHardLimit(3))
			createTopic(t, cl, "flood", 1, 2, 3)
			createTopic(t, cl, "numbers", 2, 3)
			createTopic(t, cl, "other", 1, 2)
			numbers, other := startCounter(t, c.Addrs(), "numbers"), startCounter(t, c.Addrs(), "other")

			floodToTheLimit(t, c, acks, small, 3)
			requireTheWaysOut(t, c, cl)
			c.Stop(3)
			floodToTheLimit(t, c, acks, small, 3)
			c.Restart(3)
			floodToTheLimit(t, c, acks, small, 3)
			other.verify(t)

			deleteTopic(t, cl, "flood")
			numbers.verify(t)
		})
	}
}

func TestAReplicaThatCatchesUpStopsAtItsLimit(t *testing.T) {
	t.Parallel()
	small := mount(t, 96)
	c, cl := start(t, tarntest.Brokers(2), tarntest.SetFor(2, "log.dirs", small.dir()), withHardLimit(2))
	createTopic(t, cl, "big", 1)
	for range 2 * hardBytes / floodBytes {
		require.NoError(t, cl.ProduceSync(patient(t), &kgo.Record{Topic: "big", Value: make([]byte, floodBytes)}).FirstErr())
	}
	admin := kadm.NewClient(cl)
	_, err := admin.AlterPartitionAssignments(patient(t), kadm.AlterPartitionAssignmentsReq{"big": {0: {1, 2}}})
	require.NoError(t, err)
	eventually(t, func(t *assert.CollectT) { require.Contains(t, c.Log(2), "cannot follow the leader") })
	require.InDelta(t, hardBytes, small.used(), 2*mebibyte)

	var ends kadm.Offsets
	ends.AddOffset("big", 0, -1, -1)
	_, err = admin.DeleteRecords(patient(t), ends)
	require.NoError(t, err)
	require.NoError(t, cl.ProduceSync(patient(t), &kgo.Record{Topic: "big"}).FirstErr())
}

// The ramp has the machine to itself, and is slow. If the rate is in proportion to the
// room, each part of the ramp takes a time that can be foretold.
func TestTheMeasuredRampIsLinear(t *testing.T) {
	const rampBytes, fullRate, parts = 16 * mebibyte, 2 * mebibyte, 5
	for node, name := range map[int]string{1: "on the leader", 2: "on a follower"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			small := mount(t, 96)
			c, cl := start(t, tarntest.Brokers(node), tarntest.SetFor(node, "log.dirs", small.dir()), withHardLimit(node),
				tarntest.SetFor(node, static+"storage.soft", fmt.Sprint(hardBytes-rampBytes)), tarntest.Set(static+"produce", fmt.Sprint(fullRate)))
			createTopic(t, cl, "ramp", []int32{1, 2}[:node]...)
			small.fill(t, 96*mebibyte-hardBytes+rampBytes+2*mebibyte)
			conn, err := wire.Dial(c.BrokerAddr(1), "ramp")
			require.NoError(t, err)
			defer conn.Close()
			request := produceRequest(t, "ramp", -1, 64<<10)
			writeUntil := func(share float64) (time.Time, float64) {
				for float64(hardBytes-small.used()) > share*rampBytes {
					_, err := conn.Do(request)
					require.NoError(t, err)
				}
				return time.Now(), float64(hardBytes - small.used())
			}
			began, from := writeUntil(0.9)
			for part := 1; part <= parts; part++ {
				ended, to := writeUntil(0.9 - 0.15*float64(part))
				rate, expected := (from-to)/ended.Sub(began).Seconds(), fullRate*(from-to)/rampBytes/math.Log(from/to)
				t.Logf("with %.0f%% of the ramp left: %.2f MiB/s, and the line gives %.2f", 50*(from+to)/rampBytes, rate/mebibyte, expected/mebibyte)
				assert.InDelta(t, expected, rate, 0.15*fullRate)
				began, from = ended, to
			}
		})
	}
}
