package admin

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// pauseAfter writes 100 kB as a new client, and returns the pause that it is asked for.
func pauseAfter(t *testing.T, address, clientID string) time.Duration {
	response := rig.Ask[*kmsg.ProduceResponse](t, rig.DialAs(t, address, clientID), rig.ProduceRequest("t", 0, rig.BatchOf(t, nil, strings.Repeat("x", 100_000))))
	rig.RequireCode(t, nil, response.Topics[0].Partitions[0].ErrorCode)
	return time.Duration(response.ThrottleMillis) * time.Millisecond
}

func TestProduceAndFetchKeepToTheBrokersQuota(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		const rate, records = 500_000, 20
		c := tarntest.Start(t, tarntest.Set(rig.QuotaPrefix+"produce", fmt.Sprint(rate)))
		rig.CreateTopic(t, c, m, "t", 1)
		began := time.Now()
		for range records { // Each on a new connection.
			pauseAfter(t, c.Addr(), "same")
		}
		require.Greater(t, time.Since(began), (records-3)*100_000*time.Second/rate)

		rig.SetQuota(t, c, rig.QuotaPrefix+"fetch", fmt.Sprint(2*rate))
		began = time.Now()
		require.Len(t, rig.ConsumeRecords(t, c, "t", records), records)
		require.Greater(t, time.Since(began), (records-5)*100_000*time.Second/(2*rate))
		require.Positive(t, rig.Metric(t, c, 1, `tarn_quota_held_seconds_total{quota="produce"}`))
	})
}

func TestQuotasChangeAtRunTimeForListenersClientsAndTheExcluded(t *testing.T) {
	t.Parallel()
	c, outside := tarntest.Start(t), tarntest.FreeAddr(t)
	c.Set(1, "listeners", c.Settings(1)["listeners"]+",OUTSIDE://"+outside)
	c.Set(1, "listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,OUTSIDE:PLAINTEXT")
	c.Restart(1)
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	require.Zero(t, pauseAfter(t, outside, "a"))

	rig.SetQuota(t, c, "listener.name.outside."+rig.QuotaPrefix+"produce", "10000", 1)
	require.Greater(t, pauseAfter(t, outside, "b"), time.Second)
	require.Zero(t, pauseAfter(t, c.Addr(), "b"))
	rig.SetQuota(t, c, rig.QuotaPrefix+"excluded.principal.name.list", "User:other;User:ANONYMOUS")
	require.Zero(t, pauseAfter(t, outside, "b"))

	rig.RequireCode(t, nil, alterQuota(t, c, "producer_byte_rate", 10_000, "user=ANONYMOUS", "client-id=c").ErrorCode)
	c.Restart(1)
	require.Greater(t, pauseAfter(t, c.Addr(), "c"), time.Second)
	require.Zero(t, pauseAfter(t, c.Addr(), "d"))
	rig.RequireCode(t, nil, alterQuota(t, c, "producer_byte_rate", -1, "user=ANONYMOUS", "client-id=c").ErrorCode)
	require.Zero(t, pauseAfter(t, c.Addr(), "c"))
}

// alterQuota sets a quota, or with -1 removes it. Each part of the entity is type=name, or a type
// alone for its default.
func alterQuota(t *testing.T, c *tarntest.Cluster, key string, value float64, entity ...string) kmsg.AlterClientQuotasResponseEntry {
	entry := kmsg.AlterClientQuotasRequestEntry{Ops: []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: value, Remove: value == -1}}}
	for _, part := range entity {
		kind, name, named := strings.Cut(part, "=")
		if entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: kind}); named {
			entry.Entity[len(entry.Entity)-1].Name = &name
		}
	}
	request := &kmsg.AlterClientQuotasRequest{Version: 1, Entries: []kmsg.AlterClientQuotasRequestEntry{entry}}
	return rig.Ask[*kmsg.AlterClientQuotasResponse](t, rig.Dial(t, c.Addr()), request).Entries[0]
}

func TestClientQuotasAreCheckedStoredAndFiltered(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t)
	for i, entity := range [][]string{{"user=a"}, {"user"}, {"user=a", "client-id=x"}, {"client-id=x"}, {"client-id"}} {
		rig.RequireCode(t, nil, alterQuota(t, c, "consumer_byte_rate", float64(1001+i), entity...).ErrorCode)
	}
	for _, refused := range []kmsg.AlterClientQuotasResponseEntry{
		alterQuota(t, c, "consumer_byte_rate", 0, "user"), alterQuota(t, c, "consumer_byte_rate", 1.5, "user"),
		alterQuota(t, c, "controller_mutation_rate", 1, "ip"), alterQuota(t, c, "connection_creation_rate", 1, "ip=a.name"),
		alterQuota(t, c, "consumer_byte_rate", 1, "client-id="),
		alterQuota(t, c, "consumer_byte_rate", 1), alterQuota(t, c, "consumer_byte_rate", 1, "user=a", "user=b"),
	} {
		rig.RequireCode(t, kerr.InvalidRequest, refused.ErrorCode)
	}

	type component = kmsg.DescribeClientQuotasRequestComponent
	describe := func(strict bool, components ...component) (values []float64) {
		response := rig.Ask[*kmsg.DescribeClientQuotasResponse](t, rig.Dial(t, c.Addr()), &kmsg.DescribeClientQuotasRequest{Strict: strict, Components: components})
		rig.RequireCode(t, nil, response.ErrorCode)
		for _, entry := range response.Entries {
			values = append(values, entry.Values[0].Value-1000)
		}
		return values
	}
	userA := component{EntityType: "user", Match: new("a")}
	assert.ElementsMatch(t, []float64{1, 2, 3, 4, 5}, describe(false))
	assert.ElementsMatch(t, []float64{1, 3}, describe(false, userA))
	assert.ElementsMatch(t, []float64{1}, describe(true, userA))
	assert.ElementsMatch(t, []float64{2}, describe(false, component{EntityType: "user", MatchType: kmsg.QuotasMatchTypeDefault}))
	assert.ElementsMatch(t, []float64{4, 5}, describe(true, component{EntityType: "client-id", MatchType: kmsg.QuotasMatchTypeAny}))
	assert.Empty(t, describe(false, component{EntityType: "ip", MatchType: kmsg.QuotasMatchTypeAny}))
}

// Any volume is past a limit of one byte. test/disk has the tests on volumes that really fill.
func TestAFullBrokerHoldsBackItsPartitionsUntilItsStateExpires(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(3))
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	leader := int(rig.DescribeTopic(t, rig.Dial(t, c.BrokerAddr(1)), "t").Partitions[0].Leader)
	full, conn := leader%3+1, rig.Dial(t, c.BrokerAddr(leader))
	expect := func(kind *kerr.Error, reason string) {
		t.Helper()
		rig.Eventually(t, func(t *assert.CollectT) {
			answer := rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, nil, "x"))
			if rig.RequireCode(t, kind, answer.ErrorCode); kind != nil {
				require.Contains(t, *answer.ErrorMessage, reason)
			}
		})
	}
	reached := fmt.Sprintf("%s on broker %d has reached %sstorage.hard=1", c.DataDir(full), full, rig.QuotaPrefix)
	rig.SetQuota(t, c, rig.QuotaPrefix+"storage.hard", "1", int32(full))
	expect(kerr.NotEnoughReplicas, reached)
	assert.Positive(t, rig.Metric(t, c, full, "tarn_volume_used_bytes"))
	assert.Zero(t, rig.Metric(t, c, full, "tarn_volume_throttle_factor")+rig.Metric(t, c, full, "tarn_volume_seconds_to_full"))
	assert.Equal(t, 1.0, rig.Metric(t, c, leader, "tarn_volume_throttle_factor"))

	created, err := rig.Admin(t, c).CreateTopic(rig.Patient(t), 12, 2, nil, "new")
	require.NoError(t, err, created.ErrMessage)
	rig.Eventually(t, func(t *assert.CollectT) {
		partitions := rig.DescribeTopic(t, conn, "new").Partitions
		require.Len(t, partitions, 12)
		for _, p := range partitions {
			require.NotContains(t, p.Replicas, int32(full))
		}
	})

	rig.SetQuota(t, c, rig.QuotaPrefix+"excluded.principal.name.list", "User:ANONYMOUS")
	expect(nil, "")
	rig.SetQuota(t, c, rig.QuotaPrefix+"excluded.principal.name.list", "")
	c.Stop(full)
	expect(kerr.NotEnoughReplicas, reached)
	rig.SetQuota(t, c, rig.QuotaPrefix+"throttle.factor.validity.duration", "PT0.1S", int32(leader))
	expect(nil, "")
	rig.SetQuota(t, c, rig.QuotaPrefix+"throttle.factor.fallback", "0", int32(leader))
	expect(kerr.NotEnoughReplicas, "has expired")
	c.Restart(full)
	expect(kerr.NotEnoughReplicas, reached)
	rig.SetQuota(t, c, rig.QuotaPrefix+"storage.hard", "", int32(full))
	expect(nil, "")
}

func TestAtTheLimitATransactionTakesNoRecordsButEnds(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, rig.Transactional(tarntest.Brokers(3))...)
	rig.CreateOn(t, c, "t", []int32{1, 2})
	cl := rig.Transactor(t, c, rig.NewerFlow, "id")
	rig.Begin(t, cl, []string{"t"}, "before")
	rig.AwaitState(t, c, 1, "t", 1, 1, 2)
	rig.SetQuota(t, c, rig.QuotaPrefix+"storage.hard", "1")
	rig.Eventually(t, func(collect *assert.CollectT) {
		require.Zero(collect, rig.Metric(t, c, 1, "tarn_volume_throttle_factor")+rig.Metric(t, c, 2, "tarn_volume_throttle_factor"))
	})

	c.Stop(2)
	rig.AwaitState(t, c, 1, "t", 1, 1)
	require.NoError(t, cl.EndTransaction(rig.Patient(t), kgo.TryCommit))
	rig.AwaitStable(t, rig.Dial(t, c.BrokerAddr(1)), "t", 2, 2)
	c.Restart(2)
	rig.AwaitState(t, c, 1, "t", 1, 1, 2) // It lacks only the marker.

	require.NoError(t, cl.BeginTransaction())
	const refusals = `tarn_quota_refusals_total{quota="storage"}`
	stored := make(chan error, 1)
	cl.Produce(rig.Patient(t), &kgo.Record{Topic: "t", Value: []byte("after")}, func(_ *kgo.Record, err error) { stored <- err })
	rig.Eventually(t, func(collect *assert.CollectT) { require.Positive(collect, rig.Metric(t, c, 1, refusals)) })
	rig.AwaitStable(t, rig.Dial(t, c.BrokerAddr(1)), "t", 2, 2)
	rig.SetQuota(t, c, rig.QuotaPrefix+"storage.hard", "")
	require.NoError(t, <-stored)
	require.NoError(t, cl.EndTransaction(rig.Patient(t), kgo.TryCommit))
	rig.RequireCommitted(t, c, "t", "before", "after")
}

// A follower's fetches are free of quotas.
func TestAFetchThatNamesNoReplicaOfThePartitionGetsNoRecords(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t)
		rig.CreateTopic(t, c, m, "t", 1)
		pauseAfter(t, c.Addr(), "writer")
		request := rig.FetchRequest("t", 0)
		request.ReplicaID = 0
		answer := rig.Ask[*kmsg.FetchResponse](t, rig.Dial(t, c.Addr()), request).Topics[0].Partitions[0]
		rig.RequireCode(t, kerr.NotLeaderForPartition, answer.ErrorCode)
		require.Empty(t, answer.RecordBatches)
	})
}
