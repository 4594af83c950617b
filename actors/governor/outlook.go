package governor

import (
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/quota"
	"github.com/tarnlog/tarn/storage/refusal"
)

// watchedVolume is the governor's record of a volume that has a limit, on any broker.
type watchedVolume struct {
	level   quota.Level // In force, which may be the fallback.
	known   time.Time   // When it was last known to be current.
	expired bool
	intake  *quota.Intake
	trend   quota.Trend // Of this broker's writes to it, while they were not held back.
}

// outlook is the volumes that have limits, as connections read them. It never changes.
type outlook struct {
	byNode   map[metadata.NodeID][]volumeOutlook
	outdated chan struct{} // Closed when a newer one is published.
}

type volumeOutlook struct {
	*metadata.Volume
	node    metadata.NodeID
	name    string
	factor  float64
	expired bool
	intake  *quota.Intake
	// allowance is how much this broker may have sent that the volume's reports do not show.
	allowance int64
}

// publish brings the record of every volume up to date, and shows it to the connections.
func (a *actor) publish(now time.Time) {
	image := a.now.image
	if len(image.Volumes)+len(a.own.volumes) == 0 && a.outlook.Load() == nil { // It may be an earlier incarnation's.
		return
	}
	before, inTouch, brokers := a.watched, a.config.InTouch(), int64(max(len(image.LiveBrokers()), 1))
	a.watched = make(map[string]*watchedVolume, len(before))
	next := &outlook{byNode: map[metadata.NodeID][]volumeOutlook{}, outdated: make(chan struct{})}
	changed := false
	watch := func(node metadata.NodeID, volume *metadata.Volume) {
		name := fmt.Sprint(node, ":", volume.Path)
		w := before[name]
		if w == nil {
			w = &watchedVolume{known: now, intake: &quota.Intake{}, level: quota.Level{Factor: 1}}
		}
		current, allowance := inTouch && image.IsLive(node), volume.RoomBytes/brokers+1
		if node == a.config.Node { // Its partitions measure it as they write.
			current, allowance = now.Sub(a.own.measured[volume.Path]) < 2*a.now.quotas.CheckInterval, math.MaxInt64
		}
		factor := w.level.Factor
		if w.update(now, volume.Level(), current, a.now.quotas); w.expired {
			allowance = math.MaxInt64
		}
		shown := volumeOutlook{Volume: volume, node: node, name: name, factor: w.level.Factor, expired: w.expired, intake: w.intake, allowance: allowance}
		if shown.factor != factor {
			changed = true
			a.announce(&shown, factor)
		}
		a.watched[name], next.byNode[node] = w, append(next.byNode[node], shown)
	}
	for i := range a.own.volumes {
		watch(a.config.Node, &a.own.volumes[i])
	}
	for node, volumes := range image.Volumes {
		for i := range volumes {
			if node != a.config.Node || a.own.assessed == nil {
				watch(node, &volumes[i])
			}
		}
	}
	if changed || len(a.watched) != len(before) || len(before) == 0 {
		a.metrics.showFactors(next)
	}
	if len(a.watched) == 0 {
		next = nil
	}
	if old := a.outlook.Swap(next); old != nil {
		close(old.outdated)
	}
	a.sharer.Reload(quota.Storage)
}

func (w *watchedVolume) update(now time.Time, level quota.Level, current bool, quotas settings.Quotas) {
	if current {
		w.known = now
		w.intake.Advance(now)
	} else {
		w.intake.Interrupt()
	}
	if w.level.Factor == 1 {
		w.trend.Observe(now, w.intake.Total())
	} else {
		w.trend.Skip(now, w.intake.Total())
	}
	if w.level, w.expired = level, now.Sub(w.known) > quotas.Validity; w.expired {
		w.level.Factor = quotas.FallbackFactor
	}
}

// announce logs when writes to a volume begin to slow, stop or are free again.
func (a *actor) announce(v *volumeOutlook, before float64) {
	if v.node != a.config.Node && !v.expired {
		return
	}
	log := a.config.Log.With().Int32("broker", int32(v.node)).Str("dir", v.Path).Str("limit", v.Limit).Logger()
	switch {
	case v.expired:
		log.Warn().Float64("factor", v.factor).Msg("a volume's state has expired; the fallback throttle factor applies")
	case v.factor == 0:
		log.Warn().Msg("a volume has reached its storage limit; its partitions take no writes")
	case v.factor == 1:
		log.Info().Msg("a volume is within its storage limits again")
	case before == 0 || before == 1:
		log.Warn().Msg("a volume is past its soft storage limit; writes to its partitions are slowed")
	}
}

// volumeOf returns where a broker keeps a replica, or nil if it has no limits. A replica that it has
// not reported yet is taken to be on its roomiest volume, as new ones avoid the full.
func (o *outlook) volumeOf(node metadata.NodeID, id metadata.PartitionID) (roomiest *volumeOutlook) {
	volumes := o.byNode[node]
	for i := range volumes {
		if v := &volumes[i]; v.Holds(id) {
			return v
		} else if roomiest == nil || v.RoomBytes > roomiest.RoomBytes {
			roomiest = v
		}
	}
	return roomiest
}

func (v *volumeOutlook) refusal() error {
	switch {
	case v.expired:
		return refusal.New(kerr.NotEnoughReplicas, "storage quota: the state of the volume of %s on broker %d has expired, and %s is %v",
			v.Path, v.node, settings.QuotaFallbackFactor.Name(), v.factor)
	case v.factor == 0:
		return errFull(v.node, v.Path, v.Limit)
	}
	return refusal.New(kerr.NotEnoughReplicas, "storage quota: writes are slowed, as the volume of %s on broker %d is %d bytes short of %s",
		v.Path, v.node, v.RoomBytes, v.Limit)
}
