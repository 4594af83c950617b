package mirrors

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/pause"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestAPromotionSettlesWhatTheSourceLeft(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		p := startPair(t, m)
		rig.CreateTopic(t, p.source, rig.Classic, "t", 1)
		p.source.Restart(1) // Its leader epoch is now above the copy's.
		p.target.Restart(1) // Both have come to their second block of producer ids.
		early := rig.NewBareProducer(t, p.target, rig.OlderFlow, "early", rig.Patience)
		writeAs(t, p.source, batch.Producer{ID: 700}, "theirs")
		writeAs(t, p.source, batch.Producer{ID: 701, Epoch: 9}, "later epoch")
		open := rig.NewBareProducer(t, p.source, rig.OlderFlow, "open", rig.Patience)
		require.Equal(t, early.ID, open.ID, "both clusters have issued the id")
		rig.RequireCode(t, nil, open.Write("never"))
		p.start("t")
		p.awaitSame("t")

		// Neither a producer's record nor its marker takes an offset.
		conn := rig.Dial(t, p.target.Addr())
		refused := rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, nil, "early"))
		rig.RequireCode(t, kerr.PolicyViolation, refused.ErrorCode)
		assert.Contains(t, *refused.ErrorMessage, "tarn mirror promote m")
		rig.RequireCode(t, kerr.PolicyViolation, early.Write("early"))
		rig.RequireCode(t, nil, early.End(true))
		writeAs(t, p.source, batch.Producer{ID: 5000}, "last")
		rig.CommitAsAdmin(t, rig.Admin(t, p.source), "g", "t", 2)

		assert.Contains(t, p.must("promote", "m"), "Aborted 1 open transaction")
		assert.Equal(t, map[string]int64{"t": 2}, rig.GroupOffsets(t, rig.Admin(t, p.target), "g"))
		assert.Greater(t, rig.PartitionAt(t, p.target, 1, "t").LeaderEpoch, rig.PartitionAt(t, p.source, 1, "t").LeaderEpoch)
		assert.EqualValues(t, 5, writeAs(t, p.target, batch.Producer{ID: 700}, "ours").BaseOffset, "it is no duplicate of the source's")
		p.target.Restart(1)
		assert.EqualValues(t, 5, writeAs(t, p.target, batch.Producer{ID: 700}, "ours").BaseOffset, "it is a duplicate of our own")
		rig.ChangeMode(t, p.target, 1, "t", map[rig.Mode]rig.Mode{rig.Classic: rig.Diskless, rig.Diskless: rig.Classic}[m])
		writeAs(t, p.target, batch.Producer{ID: 701}, "not fenced")
		early = rig.NewBareProducer(t, p.target, rig.OlderFlow, "early", rig.Patience)
		rig.RequireCode(t, nil, early.Write("committed"))
		rig.RequireCode(t, nil, early.End(true))
		rig.RequireCommitted(t, p.target, "t", "theirs", "later epoch", "last", "ours", "not fenced", "committed")
		issued := rig.Ask[*kmsg.InitProducerIDResponse](t, rig.Dial(t, p.target.Addr()), &kmsg.InitProducerIDRequest{ProducerID: -1, ProducerEpoch: -1})
		assert.Greater(t, issued.ProducerID, int64(5000))

		assert.Contains(t, p.must("promote", "m"), "is promoted")
		assert.Contains(t, p.must("stop", "m"), "removed")
	})
}

func TestAPromotionIsRefusedWhileTheSourceIsWrittenTo(t *testing.T) {
	t.Parallel()
	p := startPair(t, rig.Classic)
	rig.CreateTopic(t, p.source, rig.Classic, "t", 1)
	p.start("t")
	writer, done := rig.Client(t, p.source), make(chan struct{})
	var writing sync.WaitGroup
	writing.Go(func() {
		for ctx := rig.Patient(t); pause.For(ctx, 20*time.Millisecond); {
			select {
			case <-done:
				return
			default:
				assert.NoError(t, writer.ProduceSync(ctx, &kgo.Record{Topic: "t"}).FirstErr())
			}
		}
	})
	_, err := p.run("promote", "m")
	close(done)
	writing.Wait()
	require.ErrorContains(t, err, `still being written to, as in partition 0 of "t"`)
	p.awaitSame("t")
}

func TestAPromotionWaitsForOffsetsWhoseMarkerIsLate(t *testing.T) {
	t.Parallel()
	p := startPair(t, rig.Classic)
	rig.CreateTopic(t, p.source, rig.Classic, "t", 1)
	late := rig.NewBareProducer(t, p.source, rig.NewerFlow, "late", rig.Patience)
	rig.ProduceValues(t, rig.Client(t, p.source), "t", "a")
	rig.CommitAsAdmin(t, rig.Admin(t, p.source), "g", "t", 0)
	rig.RequireCode(t, nil, late.CommitOffset("g", 1))
	p.start("t")

	var promoting sync.WaitGroup
	promoting.Go(func() {
		_, err := p.run("promote", "m")
		assert.NoError(t, err)
	})
	rig.Eventually(t, func(t *assert.CollectT) { // The brokers are draining.
		rig.On(t, p.target, 1, func(conn *wire.Conn) (none struct{}) {
			rig.RequireCode(t, kerr.NotEnoughReplicas, rig.ProduceBatch(t, conn, "t", []byte("no batch")).ErrorCode)
			return none
		})
	})
	ended := late.End(true)
	promoting.Wait()
	rig.RequireCode(t, nil, ended)
	assert.Equal(t, map[string]int64{"t": 1}, rig.GroupOffsets(t, rig.Admin(t, p.target), "g"))
}

func TestAForcedPromotionMakesNoGroupSkipNewRecords(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		p := startPair(t, m)
		rig.CreateTopic(t, p.source, rig.Classic, "t", 1)
		rig.ProduceValues(t, rig.Client(t, p.source), "t", "a")
		rig.CommitAsAdmin(t, rig.Admin(t, p.source), "g", "t", 40) // As if the copy were behind.
		p.start("t")
		p.awaitSame("t")
		target := rig.Admin(t, p.target)
		rig.Eventually(t, func(c *assert.CollectT) {
			offsets, err := target.FetchOffsets(rig.Patient(t), "g")
			require.NoError(c, err)
			require.EqualValues(c, 40, offsets["t"][0].At)
		})

		rig.RequireCode(t, kerr.OffsetNotAvailable, rig.FetchFrom(t, rig.Dial(t, p.target.Addr()), "t", 40).ErrorCode)

		p.source.Stop(1)
		p.must("promote", "m", "--force")
		rig.ProduceValues(t, rig.Client(t, p.target), "t", "b")
		assert.Equal(t, map[string]int64{"t": 1}, rig.GroupOffsets(t, target, "g"))
		rig.CommitAsAdmin(t, target, "g", "t", 2)
		assert.Equal(t, map[string]int64{"t": 2}, rig.GroupOffsets(t, target, "g"))
	})
}

func TestAShareGroupGoesOnWhereItWas(t *testing.T) {
	t.Parallel()
	p := &pair{t: t, source: tarntest.Start(t, rig.Sharing()...), target: tarntest.Start(t, rig.Sharing()...)}
	rig.CreateTopic(t, p.source, rig.Classic, "t", 1)
	rig.ProduceValues(t, rig.Client(t, p.source), "t", "a", "b", "c")
	require.NoError(t, rig.AlterShareStart(t, p.source, 1))
	p.start("t")
	p.must("promote", "m")
	assert.Equal(t, []string{"b", "c"}, rig.ValuesOf(rig.AcceptRecords(t, rig.Sharer(t, p.target), 2)))
}
