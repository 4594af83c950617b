package group_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/consumer"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

// busyRig has a record of every kind in its log.
func busyRig(t *testing.T) *consumerRig {
	r := newConsumerRig(t)
	a, b := r.modern("a"), r.modern("b")
	r.pair(a, b)
	a.commit(a.request.Epoch, 0).ok()
	b.send(func(request *consumer.HeartbeatRequest) { request.Regex = new("ref.*") }).ok()
	classic := r.client("classic")
	classic.request.Group = "old"
	joining := classic.join()
	r.advance(initialDelay)
	joined := classic.joined(joining)
	ask[group.SyncResult](r.rig, r.machine.Sync, group.SyncRequest{Group: "old", Identity: classic.request.Identity, Generation: joined.Generation}).ok()
	return r
}

// The fuzzer's bytes are written over one record's key and value, so it needs no seed of each kind.
func FuzzAMachineRunsOnFromAnyRecordThatItTakes(f *testing.F) {
	for which := range uint8(24) {
		f.Add(which, []byte{}, []byte{0, 0, 0, 1}, uint8(3), uint8(0))
	}
	f.Fuzz(func(t *testing.T, which uint8, key, value []byte, at, cut uint8) {
		r := busyRig(t)
		like := r.log[int(which)%len(r.log)]
		over := func(old, with []byte, at int) []byte {
			at = min(at, len(old))
			return append(append(old[:at:at], with...), old[min(at+len(with), len(old)):]...)
		}
		record := journal.Record{Key: over(like.Key, key, 0), Value: over(like.Value, value, int(at))}
		record.Value = record.Value[:max(len(record.Value)-int(cut), 0)]
		if group.New(r.config, allKinds).Apply(record) != nil {
			return
		}
		r.log = append(r.log, record)
		r.restart()
		r.modern("c").send()
		r.advance(2 * time.Minute)
		r.restart() // It can read what it wrote meanwhile.
	})
}

func FuzzAConsumerGroupSurvivesAnyClassicSubscription(f *testing.F) {
	f.Add(subscription("orders"))
	f.Add(owning(0, 1))
	f.Fuzz(func(t *testing.T, metadata []byte) {
		r := newConsumerRig(t)
		r.modern("a").gets(0, 1, 2, 3)
		c := r.client("classic")
		c.request.Protocols[0].Metadata = metadata
		c.join()
		r.restart()
		require.NotEmpty(t, r.consumers().Members)
	})
}
