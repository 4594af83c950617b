package records

import (
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// ownersFor returns the leader of each partition of "t", as broker 1 names it to a client.
func ownersFor(t *testing.T, c *tarntest.Cluster, clientID string) (leaders []int32) {
	for _, p := range rig.DescribeTopic(t, rig.DialAs(t, c.BrokerAddr(1), clientID), "t").Partitions {
		require.Equal(t, [][]int32{{p.Leader}, {p.Leader}}, [][]int32{p.Replicas, p.ISR})
		leaders = append(leaders, p.Leader)
	}
	return leaders
}

func awaitLiveBrokers(t *testing.T, c *tarntest.Cluster, count int) {
	rig.Eventually(t, func(t *assert.CollectT) { require.EqualValues(t, count, rig.Metric(t, c, 1, "tarn_live_brokers")) })
}

func TestAClientGetsAnOwnerInItsZoneOrElseAnyLiveBroker(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(3))
	rig.CreateTopic(t, c, rig.Diskless, "t", 100)
	for _, clientID := range []string{"orders,zone_id=z2", " zone_id=z2 ,zone_id=z3", "zone_id=z2"} {
		require.Subset(t, []int32{2}, ownersFor(t, c, clientID), clientID)
	}
	for _, clientID := range []string{"orders", "zone_id=nowhere", "my_zone_id=z2", ""} {
		require.Subset(t, ownersFor(t, c, clientID), []int32{1, 2, 3}, clientID)
	}
	c.Stop(2)
	awaitLiveBrokers(t, c, 2)
	require.Subset(t, []int32{1, 3}, ownersFor(t, c, "orders,zone_id=z2"))
}

func TestABrokerThatJoinsOrLeavesMovesOnlyItsShareAndNoBytes(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(3), rig.NoCompaction)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1000)
	rig.ProduceValues(t, rig.Client(t, c), "t", "v")
	before := ownersFor(t, c, "")
	joined := c.AddBroker()
	awaitLiveBrokers(t, c, 4)
	moved := 0
	for i, owner := range ownersFor(t, c, "") {
		if owner != before[i] {
			require.EqualValues(t, joined, owner)
			moved++
		}
	}
	require.InDelta(t, 250, moved, 90)
	require.Zero(t, rig.Metric(t, c, joined, "tarn_object_bytes_total"))
	c.Stop(joined)
	awaitLiveBrokers(t, c, 3)
	require.Equal(t, before, ownersFor(t, c, ""))
}

func TestAnyBrokerServesAPartitionAndKnowsADuplicate(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(3))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	for id := 1; id <= 3; id++ {
		rig.PartitionAt(t, c, id, "t")
	}
	for sequence := range int32(9) {
		writer, retried, reader := rig.Dial(t, c.BrokerAddr(int(sequence)%3+1)), rig.Dial(t, c.BrokerAddr(int(sequence+1)%3+1)), rig.Dial(t, c.BrokerAddr(int(sequence+2)%3+1))
		parked := rig.FetchRequest("t", int64(sequence))
		parked.MaxWaitMillis = 600_000
		require.NoError(t, reader.Send(parked))

		b := rig.BatchOf(t, &batch.Producer{ID: 1, BaseSequence: sequence}, fmt.Sprint(sequence))
		require.EqualValues(t, sequence, rig.ProduceBatch(t, writer, "t", b).BaseOffset)
		require.EqualValues(t, sequence+1, rig.Locate(t, retried, "t", -1).Offset, "no broker is behind an acknowledgement")
		require.EqualValues(t, sequence, rig.ProduceBatch(t, retried, "t", b).BaseOffset)
		require.Equal(t, []string{fmt.Sprint(sequence)}, rig.DecodeValues(t, rig.Reply[*kmsg.FetchResponse](t, reader, parked).Topics[0].Partitions[0].RecordBatches))
	}
}

// countingProxy forwards to an address, and counts the bytes of both directions.
func countingProxy(t *testing.T, to string, bytes *atomic.Int64) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	pump := func(dst, src net.Conn) {
		defer dst.Close()
		_, _ = io.Copy(io.MultiWriter(dst, byteCounter{bytes}), src)
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", to); err != nil {
				near.Close()
			} else {
				go pump(near, far)
				go pump(far, near)
			}
		}
	}()
	return listener.Addr().String()
}

type byteCounter struct{ *atomic.Int64 }

func (c byteCounter) Write(p []byte) (int, error) { c.Add(int64(len(p))); return len(p), nil }

func TestZoneAwareClientsCauseAlmostNoTrafficBetweenBrokers(t *testing.T) {
	t.Parallel()
	c := rig.Processes(t, tarntest.Set(rig.FlushInterval, "250"), tarntest.Set(rig.CompactionInterval, "1000"))
	var between atomic.Int64
	var voters []string
	for id := 1; id <= 3; id++ { // Every connection between nodes goes through a proxy.
		inside := tarntest.FreeAddr(t)
		voters = append(voters, fmt.Sprintf("%d@%s", id, countingProxy(t, c.ControllerAddr(id), &between)))
		c.Set(id, "listeners", fmt.Sprintf("PLAINTEXT://%s,INSIDE://%s,CONTROLLER://%s", c.BrokerAddr(id), inside, c.ControllerAddr(id)))
		c.Set(id, "advertised.listeners", fmt.Sprintf("PLAINTEXT://%s,INSIDE://%s", c.BrokerAddr(id), countingProxy(t, inside, &between)))
		c.Set(id, "listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT")
		c.Set(id, "inter.broker.listener.name", "INSIDE")
	}
	for id := 1; id <= 3; id++ {
		c.Set(id, "controller.quorum.voters", strings.Join(voters, ","))
	}
	c.Kill(1, 2, 3)
	c.Restart(1, 2, 3)
	const partitions, batchBytes, batches = 48, 16 << 10, 1920 // 10 MiB/s for three seconds.
	rig.CreateTopic(t, c, rig.Diskless, "t", partitions)
	var producers []*kgo.Client
	for zone := 1; zone <= 3; zone++ { // The limit keeps each record in a batch of its own.
		producers = append(producers, rig.Client(t, c, kgo.ClientID(fmt.Sprint("orders,zone_id=z", zone)),
			kgo.ProducerBatchMaxBytes(batchBytes+512), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(50*time.Millisecond)))
	}

	between.Store(0)
	began := time.Now()
	for i := range batches {
		time.Sleep(time.Until(began.Add(time.Duration(i) * 3 * time.Second / batches)))
		producers[i%3].Produce(t.Context(), &kgo.Record{Topic: "t", Partition: int32(i / 3 % partitions), Value: make([]byte, batchBytes)},
			func(_ *kgo.Record, err error) { assert.NoError(t, err) })
	}
	for _, producer := range producers {
		require.NoError(t, producer.Flush(rig.Patient(t)))
	}
	require.Len(t, rig.ConsumeRecords(t, c, "t", batches, kgo.ClientID("zone_id=z2")), batches)

	share := float64(between.Load()) / (batches * batchBytes)
	t.Logf("%d bytes between brokers in %v: %.2f%% of those produced", between.Load(), time.Since(began), 100*share)
	require.Positive(t, share)
	require.Less(t, share, 0.02)
}

func TestAllBrokersNameTheSameEvenSpreadOfLeaders(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(4), rig.NoCompaction)
	rig.CreateTopic(t, c, rig.Diskless, "t", 12)
	requireEach := func(share int, brokers ...int) {
		rig.Eventually(t, func(collect *assert.CollectT) {
			leaders, led := ownersFor(t, c, ""), map[int]int{}
			for _, id := range leaders {
				led[int(id)]++
			}
			for _, id := range brokers {
				require.Equal(collect, share, led[id], "%v", leaders)
				for i, p := range rig.DescribeTopic(collect, rig.Dial(t, c.BrokerAddr(id)), "t").Partitions {
					require.Equal(collect, leaders[i], p.Leader)
				}
			}
		})
	}
	requireEach(3, 1, 2, 3, 4)
	c.Stop(2)
	requireEach(4, 1, 3, 4)
	c.Restart(2)
	rig.AdminDo(t, rig.Dial(t, c.BrokerAddr(1)), rig.AdminGrow("t", 20))
	requireEach(5, 1, 2, 3, 4)
}
