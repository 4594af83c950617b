package governor

import (
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/quota"
	"github.com/tarnlog/tarn/storage/datadir"
	"github.com/tarnlog/tarn/storage/logdirs"
)

// rig is the governor of the broker 1, with fakes for the quorum.
type rig struct {
	*Governor
	t      *testing.T
	values *settings.Values

	reports        chan *msg.Propose
	cutOff, panics atomic.Bool // The next call of InTouch panics.
}

func valuesOf(t *testing.T, quotas ...string) *settings.Values {
	var flags []string
	for _, q := range quotas {
		flags = append(flags, "client.quota.callback.static."+q)
	}
	values, _, err := settings.Load(settings.Sources{Flags: flags})
	require.NoError(t, err)
	return values
}

func spawn(t *testing.T, quotas ...string) *rig {
	claimed, failed, err := datadir.Claim([]string{t.TempDir()}, 1)
	require.NoError(t, err)
	dirs, err := logdirs.Open(claimed, failed)
	require.NoError(t, err)
	r := &rig{t: t, values: valuesOf(t, quotas...), reports: make(chan *msg.Propose, 100)}
	metrics := prometheus.NewRegistry()
	stage := shell.NewStage(zerolog.Nop(), metrics)
	r.Governor = Spawn(stage, Config{
		Node: 1, Dirs: dirs, Log: zerolog.Nop(), Metrics: metrics,
		Propose: func(m *msg.Propose) { r.reports <- m },
		InTouch: func() bool {
			if r.panics.Swap(false) {
				panic("bug")
			}
			return !r.cutOff.Load()
		},
	}, r.values)
	t.Cleanup(func() {
		<-r.Stop()
		stage.Close()
		require.NoError(t, claimed[0].Release())
	})
	synctest.Wait()
	return r
}

// show tells the governor of a cluster of the brokers 1 and 2, in which the second has these volumes.
func (r *rig) show(volumes ...metadata.Volume) {
	var globals metadata.Globals
	if len(volumes) > 0 {
		globals.Volumes = map[metadata.NodeID][]metadata.Volume{2: volumes}
	}
	nodes := []*metadata.Node{{ID: 1, Broker: true}, {ID: 2, Broker: true}}
	r.Update(metadata.NewImage(globals, nodes, nil), r.values, 1)
	synctest.Wait()
}

// write admits a batch for a partition that lies on one broker.
func (r *rig) write(broker metadata.NodeID) error {
	replicas := metadata.NodeSet{broker}
	partition := &metadata.Partition{Replicas: replicas, ISR: replicas}
	permit, err := r.NewWriter().Admit(r.t.Context(), Write{Partition: partition, Bytes: 100, Received: time.Now()})
	permit.Settle()
	return err
}

func (r *rig) meter(principal string) *Meter {
	return r.Meter(nil, quota.Client{Principal: principal}, "PLAINTEXT")
}

// holdClaim makes a claim that has to wait for about an hour, at 1000 bytes a second.
func (r *rig) holdClaim(principal string) <-chan quota.Grant {
	answer, m := make(chan quota.Grant, 1), r.meter(principal)
	go func() {
		m.Take(r.t.Context(), quota.Produce, 1, time.Hour)
		m.Correct(quota.Produce, 3_600_000)
		answer <- m.Take(r.t.Context(), quota.Produce, 1000, 2*time.Hour)
	}()
	time.Sleep(time.Second)
	require.Empty(r.t, answer)
	return answer
}

var (
	full  = metadata.Volume{Path: "/data", Limit: "hard=1"}
	roomy = metadata.Volume{Path: "/data", Limit: "hard=1", RoomBytes: 1 << 40, Factor: 1}
)

func TestWithoutQuotasNothingIsMeteredOrHeldBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := spawn(t)
		r.show()
		require.False(t, r.HasRates())
		require.True(t, r.meter("a").Take(t.Context(), quota.Produce, 1<<40, 0).Granted)
		require.False(t, r.NewWriter().Binds("a"))
		require.Empty(t, r.reports)
	})
}

func TestClientsShareTheBrokersRateEvenly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := spawn(t, "produce=1000", "excluded.principal.name.list=User:admin")
		end, taken := time.Now().Add(time.Minute), make(chan int64)
		for principal, amount := range map[string]int64{"small": 10, "large": 200} {
			go func() {
				var total int64
				for m := r.meter(principal); time.Now().Before(end); {
					if m.Take(t.Context(), quota.Produce, amount, time.Minute).Granted {
						total += amount
					}
				}
				taken <- total
			}()
		}
		require.InEpsilon(t, 30_000, <-taken, 0.1)
		require.InEpsilon(t, 30_000, <-taken, 0.1)
		require.False(t, r.meter("small").Limits(quota.Fetch))
		require.False(t, r.meter("User:admin").Limits(quota.Produce))
	})
}

func TestLiftingAQuotaGrantsTheClaimsThatWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := spawn(t, "produce=1000")
		answer := r.holdClaim("a")
		r.values = valuesOf(t)
		r.show()
		require.Len(t, answer, 1)
		require.True(t, (<-answer).Granted)
	})
}

func TestAPanicTurnsDownEveryClaimThatWaitsAndTheQuotasHoldOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := spawn(t, "produce=1000")
		held := []<-chan quota.Grant{r.holdClaim("a"), r.holdClaim("b")}
		r.panics.Store(true)
		r.show(full)
		time.Sleep(time.Second)
		for _, answer := range held {
			require.Len(t, answer, 1)
			require.False(t, (<-answer).Granted)
		}

		require.True(t, r.meter("a").Take(t.Context(), quota.Produce, 10, time.Minute).Granted)
		require.ErrorIs(t, r.write(2), kerr.NotEnoughReplicas)
		answer := r.holdClaim("c")
		<-r.Stop()
		require.False(t, (<-answer).Granted)
	})
}

func TestALimitThatIsLiftedDuringARestartStopsNoWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := spawn(t)
		r.show(full)
		r.panics.Store(true)
		r.show(full)
		r.show()
		time.Sleep(time.Second)
		require.NoError(t, r.write(2))
	})
}

func TestAFullVolumeStopsOnlyTheWritesThatWouldReachIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := spawn(t)
		r.show(full)
		require.ErrorContains(t, r.write(2), "the volume of /data on broker 2 has reached hard=1")
		require.NoError(t, r.write(1))
		r.show(roomy)
		require.NoError(t, r.write(2))
	})
}

func TestTheFallbackAppliesOnceAVolumesStateHasExpired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := spawn(t, "throttle.factor.fallback=0", "throttle.factor.validity.duration=PT10S")
		r.show(roomy)
		r.cutOff.Store(true)
		time.Sleep(9 * time.Second)
		require.NoError(t, r.write(2))
		time.Sleep(2 * time.Second)
		require.ErrorContains(t, r.write(2), "has expired")
		r.cutOff.Store(false)
		time.Sleep(time.Second)
		require.NoError(t, r.write(2))
	})
}

func TestABrokerReportsItsFullVolumeUntilTheClusterKnows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := spawn(t, "storage.hard=1")
		require.ErrorIs(t, r.write(1), kerr.NotEnoughReplicas)
		require.Empty(t, r.reports, "it has yet to register")

		r.show()
		(<-r.reports).Fail(kerr.RequestTimedOut)
		again := <-r.reports
		volumes := again.Record.(*metadata.ReportVolumes).Volumes
		require.Len(t, volumes, 1)
		require.Zero(t, volumes[0].Factor)
		require.True(t, strings.HasSuffix(volumes[0].Limit, "storage.hard=1"))

		known := metadata.Globals{Volumes: map[metadata.NodeID][]metadata.Volume{1: volumes}}
		r.Update(metadata.NewImage(known, nil, nil), r.values, 1)
		again.Answer(nil, nil)
		time.Sleep(10 * time.Second)
		require.Empty(t, r.reports)
	})
}

func TestAVolumesReplicasAreComparedOnlyWhenAListIsNew(t *testing.T) {
	own := ownVolumes{matched: map[string][2][]metadata.PartitionID{}}
	volume := func() metadata.Volume {
		return metadata.Volume{Path: "/data", Replicas: make([]metadata.PartitionID, 3)}
	}
	ours, theirs := volume(), volume()
	require.True(t, own.sameReplicas(ours, theirs))
	ours.Replicas[2].Index = 7 // No list ever changes in place, so only a second comparison would see this.
	require.True(t, own.sameReplicas(ours, theirs))
	require.False(t, own.sameReplicas(ours, volume()))
}
