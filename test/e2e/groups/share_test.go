package groups

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestShareConsumersInEveryZoneGetEachRecordOnce(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		const count = 600
		c := tarntest.Start(t, rig.Sharing(tarntest.Brokers(3))...)
		rig.CreateTopic(t, c, m, "t", 1)
		rig.FromEarliest(t, c)
		var mu sync.Mutex
		seen, busy := map[int64]int{}, map[int]bool{}
		ctx, stop := context.WithCancel(rig.Patient(t))
		var members sync.WaitGroup
		for zone := 1; zone <= 3; zone++ {
			cl := rig.Sharer(t, c, kgo.ClientID(fmt.Sprintf("member,zone_id=z%d", zone)), kgo.ShareMaxRecords(7), kgo.ShareMaxRecordsStrict())
			members.Go(func() {
				for ctx.Err() == nil {
					cl.PollFetches(ctx).EachRecord(func(r *kgo.Record) {
						r.Ack(kgo.AckAccept)
						mu.Lock()
						defer mu.Unlock()
						seen[r.Offset]++
						busy[zone] = true
					})
				}
			})
		}
		producer, written := rig.Client(t, c), 0
		for working := 0; written < count || working < 3; written += 30 {
			rig.ProduceValues(t, producer, "t", make([]string, 30)...)
			require.NoError(t, ctx.Err())
			mu.Lock()
			working = len(busy)
			mu.Unlock()
		}
		rig.AwaitShareStart(t, c, int64(written), 0)
		stop()
		members.Wait()
		require.Len(t, seen, written)
		for offset, times := range seen {
			require.Equal(t, 1, times, "offset %d", offset)
		}
	})
}

func TestAShareGroupGoesOnAfterARestartAndAChangeOfMode(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, rig.Sharing(tarntest.Set(rig.CompactionInterval, "100"))...)
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	rig.FromEarliest(t, c, "share.delivery.count.limit=2")
	rig.ProduceValues(t, rig.Client(t, c), "t", "poison", "accepted", "rejected")
	cl := rig.Sharer(t, c)
	var deliveries []string
	for len(deliveries) < 4 {
		fetches := cl.PollFetches(rig.Patient(t))
		require.NoError(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) {
			deliveries = append(deliveries, fmt.Sprint(string(r.Value), r.DeliveryCount()))
			r.Ack(map[string]kgo.AckStatus{"poison": kgo.AckRelease, "accepted": kgo.AckAccept, "rejected": kgo.AckReject}[string(r.Value)])
		})
	}
	require.ElementsMatch(t, []string{"poison1", "accepted1", "rejected1", "poison2"}, deliveries)
	cl.Close()
	rig.AwaitShareStart(t, c, 3, 0)
	require.EqualValues(t, 1, rig.Metric(t, c, 1, `tarn_share_records_total{event="over_limit"}`))

	c.Restart(1)
	for i, mode := range []rig.Mode{rig.Diskless, rig.Classic} {
		rig.ProduceValues(t, rig.Client(t, c), "t", "before")
		rig.ChangeMode(t, c, 1, "t", mode)
		rig.ProduceValues(t, rig.Client(t, c), "t", "after")
		cl := rig.Sharer(t, c)
		require.Equal(t, []string{"before", "after"}, rig.ValuesOf(rig.AcceptRecords(t, cl, 2)))
		cl.Close()
		rig.AwaitShareStart(t, c, int64(5+2*i), 0)
	}
}

func TestALockThatRunsOutGoesToAnotherMember(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, rig.Sharing()...)
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	rig.FromEarliest(t, c, "share.record.lock.duration.ms=1000")
	rig.ProduceValues(t, rig.Client(t, c), "t", "a")
	stuck := rig.Sharer(t, c)
	require.Len(t, stuck.PollFetches(rig.Patient(t)).Records(), 1)
	stuck.PauseFetchTopics("t")
	require.Greater(t, rig.AcceptRecords(t, rig.Sharer(t, c), 1)[0].DeliveryCount(), int32(1))
}

func TestAShareGroupThatReadsCommittedSkipsAbortedAndDeletedRecords(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t, rig.Transactional(rig.Sharing()...)...)
		rig.CreateTopic(t, c, m, "t", 1)
		require.NoError(t, rig.AlterShareStart(t, c, 0))
		rig.FromEarliest(t, c, "share.isolation.level=read_committed")
		rig.ProduceValues(t, rig.Client(t, c), "t", "deleted")
		rig.RequireCode(t, nil, rig.Trim(t, rig.Dial(t, c.Addr()), "t", 1).ErrorCode)
		producer := rig.Transactor(t, c, rig.NewerFlow, "x")
		rig.Transact(t, producer, kgo.TryAbort, []string{"t"}, "aborted")
		rig.Transact(t, producer, kgo.TryCommit, []string{"t"}, "committed")
		require.Equal(t, []string{"committed"}, rig.ValuesOf(rig.AcceptRecords(t, rig.Sharer(t, c), 1)))
		rig.AwaitShareStart(t, c, 5, 0)
	})
}

func TestAShareGroupPassesOverWhatLogCompactionHasRemoved(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := rig.StartCleaning(t, rig.Sharing()...)
		rig.CreateTopic(t, c, m, "t", 1, "cleanup.policy=compact")
		conn := rig.Dial(t, c.Addr())
		rig.WriteKeyed(t, conn, "a=1", "b=1")
		rig.WriteKeyed(t, conn, "a=2", "c=2", "b=2")
		rig.WriteKeyed(t, conn, "a=3", "b=3")
		rig.AwaitKeyed(t, c, 1, "3:c=2", "5:a=3", "6:b=3")
		rig.FromEarliest(t, c)
		require.Equal(t, []string{"2", "3", "3"}, rig.ValuesOf(rig.AcceptRecords(t, rig.Sharer(t, c), 3)))
		rig.AwaitShareStart(t, c, 7, 0)
	})
}

func TestAShareGroupBeginsAtTheEndOrAtAnAge(t *testing.T) {
	t.Parallel()
	for reset, start := range map[string]int64{"latest": 3, "by_duration:PT1H": 1, "by_duration:PT1S": 3} {
		c := tarntest.Start(t, rig.Sharing()...)
		rig.CreateTopic(t, c, rig.Classic, "t", 1)
		rig.WriteAged(t, rig.Client(t, c), "t", 90, 30, 10)
		rig.AdminDo(t, rig.Dial(t, c.Addr()), rig.AdminEdit(kmsg.ConfigResourceTypeGroupConfig, "g", "share.auto.offset.reset="+reset))
		member := rig.Sharer(t, c)
		rig.AwaitShareStart(t, c, start, 3-start)
		member.Close()
	}
}

func TestAShareGroupHasALagHoldsRetentionAndCanBeDeleted(t *testing.T) {
	t.Parallel()
	c := rig.WithOneCoordinator(t, rig.Sharing()...)
	rig.CreateTopic(t, c, rig.Classic, "t", 1, "retention.ms=60000", segmentEach, holdForG)
	rig.WriteAged(t, rig.Client(t, c), "t", 500, 400, 300, 0)
	require.NoError(t, rig.AlterShareStart(t, c, 2))
	rig.AwaitStart(t, c, "t", 2)
	require.EqualValues(t, 2, rig.MeasureLag(t, c, "g").Lag)
	rig.AwaitGauge(t, c, "tarn_group_lag_records", "g", 2, 0)
	_, answer := rig.HTTPGet(t, c.URL(1)+"/api/v1/groups")
	require.Equal(t, []string{`"g" "t" 2`}, rig.Pick(t, answer, "groups", "group", "topic", "lag"))

	cl, adm := rig.Sharer(t, c), rig.Admin(t, c)
	require.EqualValues(t, 2, rig.AcceptRecords(t, cl, 2)[0].Offset)
	require.ErrorIs(t, rig.AlterShareStart(t, c, 0), kerr.NonEmptyGroup)
	cl.Close()
	ctx := rig.Patient(t)
	rig.Eventually(t, func(t *assert.CollectT) {
		_, err := adm.DeleteGroup(ctx, "g")
		require.NoError(t, err)
	})
	rig.FromEarliest(t, c)
	require.EqualValues(t, 1, rig.AcceptRecords(t, rig.Sharer(t, c), 1)[0].DeliveryCount(), "the group of the same name starts afresh")
}

func TestAShareFetchIsHeldToItsClientsQuotaAndItsBrokersSessions(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, rig.Sharing(tarntest.Set("group.share.max.share.sessions", "1"))...)
	id := rig.CreateTopic(t, c, rig.Classic, "t", 1)
	producer := rig.Client(t, c, kgo.ProducerBatchCompression(kgo.NoCompression()))
	for range 4 {
		rig.ProduceValues(t, producer, "t", strings.Repeat("v", 100_000))
	}
	require.NoError(t, rig.AlterShareStart(t, c, 0))
	conn := rig.DialAs(t, c.Addr(), "limited")
	rig.AdminDo(t, rig.Dial(t, c.Addr()), &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "client-id", Name: new("limited")}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "consumer_byte_rate", Value: 80_000}},
	}}})
	fetch := func(member string, epoch int32) *kmsg.ShareFetchRequest {
		return &kmsg.ShareFetchRequest{
			Version: 2, GroupID: new("g"), MemberID: &member, ShareSessionEpoch: epoch, MaxBytes: 1 << 20, MaxRecords: 10,
			Topics: []kmsg.ShareFetchRequestTopic{{TopicID: id, Partitions: make([]kmsg.ShareFetchRequestTopicPartition, 1)}},
		}
	}
	for epoch, throttled := int32(0), false; !throttled; epoch++ {
		response := rig.Ask[*kmsg.ShareFetchResponse](t, conn, fetch("a", epoch))
		throttled = response.ThrottleMillis > 0
		require.True(t, throttled || len(response.Topics) > 0, "it has had every record without a pause")
	}

	other := rig.Dial(t, c.Addr())
	rig.RequireCode(t, kerr.ShareSessionLimitReached, rig.AdminCode(t, other, fetch("b", 0)))
	conn.Close()
	rig.Eventually(t, func(t *assert.CollectT) {
		response := rig.Ask[*kmsg.ShareFetchResponse](t, other, fetch("b", 0))
		require.NotEmpty(t, response.Topics)
		require.NotEmpty(t, response.Topics[0].Partitions[0].AcquiredRecords)
		require.EqualValues(t, 2, response.Topics[0].Partitions[0].AcquiredRecords[0].DeliveryCount, "the closed connection's records")
	})
}

func TestAShareFetchGoesOnFromTheBucketIntoTheLog(t *testing.T) {
	c := rig.Briskly(t, rig.Sharing()...)
	id := rig.CreateTopic(t, c, rig.Tiered, "t", 1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "in the bucket")
	rig.AwaitOffloaded(t, c, 1, "t", 1)
	require.NoError(t, rig.Alter(t, c, "t", "local.retention.ms=3600000"))
	rig.ProduceValues(t, rig.Client(t, c), "t", "in the log")
	require.NoError(t, rig.AlterShareStart(t, c, 0))

	fetched := rig.Ask[*kmsg.ShareFetchResponse](t, rig.Dial(t, c.Addr()), &kmsg.ShareFetchRequest{
		Version: 2, GroupID: new("g"), MemberID: new("m"), MaxWaitMillis: 10_000, MinBytes: 1, MaxBytes: 1 << 20, MaxRecords: 10,
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: id, Partitions: make([]kmsg.ShareFetchRequestTopicPartition, 1)}},
	}).Topics[0].Partitions[0]
	require.Equal(t, []kmsg.ShareFetchResponseTopicPartitionAcquiredRecord{{FirstOffset: 0, LastOffset: 1, DeliveryCount: 1}}, fetched.AcquiredRecords)
	require.Regexp(t, "(?s)in the bucket.*in the log", string(fetched.Records))
}
