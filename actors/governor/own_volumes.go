package governor

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/quota"
	"github.com/tarnlog/tarn/storage/logdirs"
	"github.com/tarnlog/tarn/storage/refusal"
)

const (
	// lookInterval is how often volumes that have limits are measured while they are written to.
	lookInterval  = 50 * time.Millisecond
	reportTimeout = 5 * time.Second
	// recoveryInterval is how often they are measured while one is held back, to see space return.
	recoveryInterval = time.Second
)

// ownVolumes is what the governor knows of its broker's volumes.
type ownVolumes struct {
	volumes  []metadata.Volume // As they would be reported: none without a limit.
	assessed *settings.Values  // The settings behind them.
	measured map[string]time.Time
	growth   map[string]*quota.Trend

	checked                  time.Time
	writtenBytes, placements int64
	stale, measuring         bool

	reporting  bool
	nextReport time.Time
	// matched has, by volume, the last two lists of its replicas that were found to be equal: ours, and the cluster's.
	matched map[string][2][]metadata.PartitionID
}

// localLimit returns the limit that partition actors check before they write, or nil.
func localLimit(node metadata.NodeID, limits quota.StorageLimits) *logdirs.Limit {
	if !limits.Any() {
		return nil
	}
	return &logdirs.Limit{
		Room: func(usage logdirs.Usage) (int64, bool) {
			level := limits.Level(quota.Usage(usage))
			return level.RoomBytes, level.Factor < 1
		},
		Refusal: func(path string, usage logdirs.Usage) error {
			return errFull(node, path, settings.DescribeBound(limits, limits.Level(quota.Usage(usage)).Nearest))
		},
	}
}

// Every client retries NOT_ENOUGH_REPLICAS. Some take THROTTLING_QUOTA_EXCEEDED for fatal.
func errFull(node metadata.NodeID, path, limit string) error {
	return refusal.New(kerr.NotEnoughReplicas, "storage quota: the volume of %s on broker %d has reached %s", path, node, limit)
}

// look does whatever is due about volumes, the broker's own and the others'.
func (a *actor) look() {
	if a.config.Dirs == nil {
		return
	}
	now, own, limited := time.Now(), &a.own, a.now.quotas.Storage.Any()
	written, placements := a.config.Dirs.Activity()
	active := limited && (written != own.writtenBytes || placements != own.placements)
	interval := a.now.quotas.CheckInterval
	if slices.ContainsFunc(own.volumes, func(v metadata.Volume) bool { return v.Factor < 1 }) {
		interval = recoveryInterval
	}
	if !own.measuring && (own.stale || active || now.Sub(own.checked) >= interval) {
		a.measure(placements != own.placements || own.stale)
		own.checked, own.stale, own.writtenBytes, own.placements = now, false, written, placements
	}
	a.report(now)
	a.publish(now)
	if limited || len(a.watched) > 0 || own.stale {
		a.watch.RingIn(lookInterval)
	} else {
		a.watch.RingIn(a.now.quotas.CheckInterval)
	}
}

// measure looks at the volumes on a goroutine, as a sick disk can take long to answer.
func (a *actor) measure(rearranged bool) {
	a.own.measuring = true
	dirs, situation, before := a.config.Dirs, a.now, a.own.volumes
	a.self.Go(func(context.Context) func() {
		measured := dirs.Volumes()
		replicas := make([][]metadata.PartitionID, len(measured))
		for i, volume := range measured {
			switch {
			case len(measured) == 1 || !situation.quotas.Storage.Any():
			case !rearranged && len(before) == len(measured) && before[i].Path == volume.Dirs[0]:
				replicas[i] = before[i].Replicas
			default:
				for _, name := range dirs.ReplicasIn(volume.Dirs) {
					replicas[i] = append(replicas[i], metadata.PartitionID{Topic: name.TopicID, Index: name.Partition})
				}
				slices.SortFunc(replicas[i], metadata.ComparePartitions)
			}
		}
		return func() {
			now := time.Now()
			a.own.measuring, a.own.assessed = false, situation.values
			a.takeMeasures(now, situation.quotas.Storage, measured, replicas)
			a.report(now)
			a.publish(now)
		}
	})
}

func (a *actor) takeMeasures(now time.Time, limits quota.StorageLimits, measured []logdirs.Volume, replicas [][]metadata.PartitionID) {
	own, before := &a.own, a.own
	own.volumes, own.measured, own.growth = nil, map[string]time.Time{}, map[string]*quota.Trend{}
	for i, volume := range measured {
		path, level := volume.Dirs[0], limits.Level(quota.Usage(volume.Usage))
		described := metadata.Volume{
			Path: path, Limit: settings.DescribeBound(limits, level.Nearest),
			RoomBytes: level.RoomBytes, RampBytes: level.RampBytes, Factor: level.Factor, Replicas: replicas[i],
		}
		if own.growth[path] = before.growth[path]; own.growth[path] == nil {
			own.growth[path] = &quota.Trend{}
		}
		if own.measured[path] = before.measured[path]; volume.TotalBytes > 0 {
			own.measured[path] = now
			own.growth[path].Observe(now, volume.UsedBytes)
			a.metrics.showVolume(path, volume.Usage, level.Factor, own.growth[path].SecondsToUse(min(level.RoomBytes, volume.SpareBytes())))
		} else if known := slices.IndexFunc(before.volumes, func(v metadata.Volume) bool { return v.Path == path }); known >= 0 {
			described = before.volumes[known]
		} else {
			described.RoomBytes, described.Factor = unmeasuredRoomBytes, 1
		}
		if limits.Any() {
			own.volumes = append(own.volumes, described)
		}
	}
	for path := range before.growth {
		if own.growth[path] == nil {
			a.metrics.dropVolume(path)
		}
	}
}

// unmeasuredRoomBytes stands for the room of a volume that has never told its size.
const unmeasuredRoomBytes = 1 << 60

// sameReplicas compares two lists only once, as it is asked at every look and neither list ever changes.
func (own *ownVolumes) sameReplicas(ours, theirs metadata.Volume) bool {
	last := own.matched[ours.Path]
	seen := sameSlice(last[0], ours.Replicas) && sameSlice(last[1], theirs.Replicas)
	same := ours.Path == theirs.Path && (seen || slices.Equal(ours.Replicas, theirs.Replicas))
	if same {
		own.matched[ours.Path] = [2][]metadata.PartitionID{ours.Replicas, theirs.Replicas}
	}
	return same
}

// report tells the cluster of the broker's volumes, if what it knows is out of date.
func (a *actor) report(now time.Time) {
	own, known := &a.own, a.now.image.Volumes[a.config.Node]
	// Before the node has read its dynamic settings, a report could lift a limit that still holds.
	if own.reporting || a.now.epoch == 0 || own.assessed != a.now.values || now.Before(own.nextReport) {
		return
	}
	record := &metadata.ReportVolumes{Node: a.config.Node, Epoch: a.now.epoch, Volumes: slices.Clone(own.volumes)}
	record.SameReplicas = slices.EqualFunc(own.volumes, known, own.sameReplicas)
	if record.SameReplicas {
		due := false
		for i, ours := range own.volumes {
			due = due || ours.Limit != known[i].Limit || ours.Level().Outdates(known[i].Level())
			record.Volumes[i].Replicas = nil
		}
		if !due {
			return
		}
	}
	own.reporting, own.nextReport = true, now.Add(lookInterval/2)
	request := &msg.Propose{Record: record, Timeout: reportTimeout}
	request.To = func(any, error) { // After a failure the report is still due.
		a.self.Later(func() {
			own.reporting = false
			a.catchUp()
		})
	}
	a.config.Propose(request)
}
