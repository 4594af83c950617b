package mirror

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tarnlog/tarn/cluster/mirror"
	"github.com/tarnlog/tarn/cluster/mirror/source"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/quota"
)

const (
	// maxHeldBytes bounds the fetched records that one mirror has in a broker's memory.
	maxHeldBytes = 64 << 20
	// One fetch asks for between these many bytes.
	leastFetchBytes, mostFetchBytes = 16 << 10, 16 << 20
	// lanePatience is how long a lane's next fetch waits for the last one's batches to be stored, before it goes
	// without the partitions that are slow.
	lanePatience = time.Second
	// The source's leaders are looked up at most once in routeInterval, and at least once in routeAge.
	routeInterval, routeAge = 250 * time.Millisecond, time.Minute
	// pausedInterval is how often a paused mirror asks where the source ends.
	pausedInterval = 5 * time.Second
)

// fetcher is the part of a copier that reads from the source.
type fetcher struct {
	*copier
	// owned counts the mirror's partitions that are this broker's, and total all of them.
	owned, total int

	routes    source.Cluster
	routesErr error
	// routed has the topics that were here when the routes were asked for. A later one may have an earlier one's name.
	routed   map[metadata.TopicID]bool
	routedAt time.Time
	routing  bool
	// doubted says that the routes have led to a failure, or lack a topic.
	doubted bool

	lanes     map[int32]*lane // By the source's broker.
	heldBytes int
	rate      *quota.Bucket

	measuredAt time.Time
}

// lane is the fetches from one broker of the source, of which one is under way at a time.
type lane struct {
	fetching bool
	// last is the latest answer, while some of its batches are being stored.
	last *delivery
	// first is where among the lane's partitions the next fetch begins, so that each in turn gets the room.
	first int
}

// delivery is an answer whose batches are being stored. Its memory is in use until the last of them is.
type delivery struct {
	lane           *lane
	at             time.Time
	bytes, storing int
}

func (f *fetcher) look(now time.Time) {
	if f.mirror.Promotion.Forced || len(f.ordered) == 0 {
		return
	}
	due := f.dueByLeader(now)
	if !f.routing && (now.Sub(f.routedAt) >= routeAge || f.doubted && now.Sub(f.routedAt) >= routeInterval) {
		f.route()
	}
	if !f.mirror.Copies() {
		f.measure(now, due)
		return
	}
	share := int64(float64(min(f.mirror.Spec.BytesPerSecond, math.MaxInt64/2)) * float64(f.owned) / float64(f.total))
	f.rate.SetRate(now, share)
	if wait := f.rate.Wait(now); wait > 0 {
		f.alarm.RingIn(wait)
		return
	}
	for broker := range due {
		if f.lanes[broker] == nil {
			f.lanes[broker] = &lane{}
		}
	}
	for broker, tracks := range due {
		l := f.lanes[broker]
		maxBytes := int(min(max(min(share, maxHeldBytes)/int64(len(f.lanes)), leastFetchBytes), mostFetchBytes))
		if !l.fetching && (l.last == nil || now.Sub(l.last.at) >= lanePatience) && f.heldBytes < maxHeldBytes {
			f.fetch(l, tracks, maxBytes)
		}
	}
}

// dueByLeader returns the tracks that can be fetched for now, by the source's broker.
func (f *fetcher) dueByLeader(now time.Time) map[int32][]*track {
	due := map[int32][]*track{}
	for _, t := range f.ordered {
		if t.busy || t.isHalted() || !t.cursor.IsPlaced() || !t.cursor.IsDue(now) {
			continue
		}
		if !f.routed[t.id.Topic] {
			f.doubted = true
			continue
		}
		want, err := f.wantOf(t)
		if err != nil {
			f.fail(now, t, err)
			continue
		}
		t.cursor.Route(want.Leader.Epoch)
		due[want.Leader.Node] = append(due[want.Leader.Node], t)
	}
	return due
}

func (f *fetcher) wantOf(t *track) (source.Want, error) {
	if f.routesErr != nil {
		return source.Want{}, f.routesErr
	}
	topic, err := f.routes.Origin(t.topic.Topic)
	want := topic.Want(t.id.Index)
	if err == nil && want.Leader.Node < 0 {
		err = source.ErrLeaderless
	}
	want.Offset = t.cursor.Next()
	return want, err
}

// fail stops a partition that has diverged, and has any other try again.
func (f *fetcher) fail(now time.Time, t *track, cause error) {
	if _, diverged := errors.AsType[mirror.Diverged](cause); diverged {
		f.workOn(t, func(context.Context, target) error { return cause }, func(error) {})
		return
	}
	t.cursor.Fail(now, cause)
	f.doubted = true
}

// route looks up the leaders of the copier's topics.
func (f *fetcher) route() {
	var names []string
	routed := map[metadata.TopicID]bool{}
	for _, t := range f.ordered {
		if !routed[t.id.Topic] {
			names, routed[t.id.Topic] = append(names, t.topic.Name), true
		}
	}
	expected := f.mirror.SourceCluster
	f.routing, f.doubted = true, false
	f.begin(func(ctx context.Context) func() {
		routes, err := describeSource(ctx, f.source, names, expected)
		return func() {
			f.routes, f.routesErr, f.routed = routes, err, routed
			f.routing, f.routedAt = false, time.Now()
			f.alarm.RingIn(settling)
		}
	})
}

// describeSource refuses another cluster that has come to answer at the source's address.
func describeSource(ctx context.Context, from *source.Source, names []string, clusterID string) (source.Cluster, error) {
	cluster, err := from.Describe(ctx, names)
	if err == nil && cluster.ID != clusterID {
		err = fmt.Errorf("the source's address now leads to the cluster %.100q, and not to %.100q", cluster.ID, clusterID)
	}
	return cluster, err
}

// claim makes tracks busy, and returns what to ask for each.
func (f *fetcher) claim(tracks []*track) []source.Want {
	wants := make([]source.Want, len(tracks))
	for i, t := range tracks {
		wants[i], _ = f.wantOf(t) // It is due.
		t.busy = true
	}
	return wants
}

// measure keeps the lag of a paused mirror up to date.
func (f *fetcher) measure(now time.Time, due map[int32][]*track) {
	if len(due) == 0 || now.Sub(f.measuredAt) < pausedInterval {
		return
	}
	f.measuredAt = now
	for _, tracks := range due {
		wants := f.claim(tracks)
		f.begin(func(ctx context.Context) func() {
			answers := f.source.Offsets(ctx, wants)
			return func() {
				for i, t := range tracks {
					t.busy = false
					if answers[i].Err != nil {
						f.fail(time.Now(), t, answers[i].Err)
						continue
					}
					t.cursor.Observe(time.Now(), answers[i].Offsets)
					t.cursor.Succeed()
				}
			}
		})
	}
}

func (f *fetcher) fetch(l *lane, tracks []*track, maxBytes int) {
	l.first %= len(tracks)
	tracks = slices.Concat(tracks[l.first:], tracks[:l.first])
	wants := f.claim(tracks)
	l.fetching = true
	f.heldBytes += maxBytes
	f.begin(func(ctx context.Context) func() {
		answers := f.source.Fetch(ctx, wants, maxBytes)
		return func() {
			l.fetching = false
			f.heldBytes -= maxBytes
			f.deliver(l, tracks, wants, answers)
			f.alarm.RingIn(0)
		}
	})
}

// deliver hands each partition its part of an answer.
func (f *fetcher) deliver(l *lane, tracks []*track, wants []source.Want, answers []source.Answer) {
	now, served := time.Now(), 0
	d := &delivery{lane: l, at: now}
	for i, t := range tracks {
		t.busy = false
		if len(answers[i].Records) > 0 {
			d.bytes, served = d.bytes+len(answers[i].Records), i+1
		}
		if f.tracks[t.id] == t && f.mirror != nil && f.mirror.Copies() {
			f.take(t, wants[i], answers[i], d)
		}
	}
	l.first += served
	f.rate.Spend(now, d.bytes)
	f.Metrics.fetched.WithLabelValues(f.name).Add(float64(d.bytes))
	if d.storing > 0 {
		l.last = d
		f.heldBytes += d.bytes
	}
}

func (f *fetcher) take(t *track, want source.Want, answer source.Answer, d *delivery) {
	now := d.at
	switch {
	case errors.Is(answer.Err, source.ErrThrottled): // The client waits for as long as it was told to.
		return
	case answer.Err != nil:
		f.fail(now, t, answer.Err)
		return
	case answer.OutOfRange:
		t.cursor.OutOfRange(now, answer.Offsets)
		return
	}
	shipment, err := t.cursor.Take(now, answer.Offsets, answer.Records, t.topic.Settings)
	if err != nil {
		f.fail(now, t, err)
	}
	if shipment == nil {
		return
	}
	d.storing++
	t.drained = nil
	f.workOn(t, func(ctx context.Context, at target) error { return at.store(ctx, shipment, want) }, func(err error) {
		if err == nil {
			t.cursor.Shipped(shipment)
		}
		f.stored(d)
	})
}

// stored counts off one of a delivery's shipments.
func (f *fetcher) stored(d *delivery) {
	d.storing--
	if d.storing > 0 {
		return
	}
	f.heldBytes -= d.bytes
	if d.lane.last == d {
		d.lane.last = nil
	}
	f.alarm.RingIn(0)
}
