package sharefetch

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/shares"
	"github.com/tarnlog/tarn/cluster/coordinator/delivery"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

// The session epochs that have a meaning of their own.
const (
	openingEpoch = 0
	closingEpoch = -1
)

// maxUnknownPartitions bounds those in one session that do not exist. A client may know of a topic before this broker.
const maxUnknownPartitions = 1000

type sessionKey struct{ group, member string }

// session is the partitions that one member fetches from this broker. It ends with the connection that opened it.
type session struct {
	sessionKey
	number    int64 // It is higher than that of every earlier session on this broker.
	ended     atomic.Bool
	stopAfter func() bool // Calls off the end that would come with the connection's.
	nextEpoch int32
	entries   []*entry // It is replaced, and never changed.
}

// entry is a partition in a session.
type entry struct {
	id   metadata.PartitionID
	feed *feed
	// arrived says that the coordinator has been told that the member now fetches through this broker.
	arrived atomic.Bool
}

// sessions has a broker's sessions, and the feeds that they use. Its lock guards their epochs and entries too.
type sessions struct {
	abandon func(*session, []*entry)
	ending  sync.WaitGroup

	mu     sync.Mutex
	byKey  map[sessionKey]*session
	feeds  map[delivery.Key]*feed
	opened int64 // How many sessions there have been.
}

func newSessions(registerer prometheus.Registerer, abandon func(*session, []*entry)) *sessions {
	all := &sessions{abandon: abandon, byKey: map[sessionKey]*session{}, feeds: map[delivery.Key]*feed{}}
	opts := prometheus.GaugeOpts{Name: "tarn_share_sessions", Help: "Share consumers that have a session on this broker."}
	promauto.With(registerer).NewGaugeFunc(opts, func() float64 {
		all.mu.Lock()
		defer all.mu.Unlock()
		return float64(len(all.byKey))
	})
	return all
}

// open starts a session that lasts as long as a connection. It replaces the member's last, whose locks stay.
func (all *sessions) open(connection context.Context, key sessionKey, limit int) (*session, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if old := all.byKey[key]; old != nil {
		all.remove(old)
	}
	if len(all.byKey) >= limit {
		return nil, refusal.New(kerr.ShareSessionLimitReached, "group.share.max.share.sessions allows %d sessions on a broker", limit)
	}
	all.opened++
	s := &session{sessionKey: key, number: all.opened, nextEpoch: openingEpoch + 1}
	s.stopAfter = context.AfterFunc(connection, func() { all.end(s) })
	all.byKey[key] = s
	return s, nil
}

// advance finds the session of a request that does not open one, and moves it to its next epoch.
func (all *sessions) advance(key sessionKey, epoch int32) (*session, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.byKey[key]
	switch {
	case s == nil:
		return nil, refusal.New(kerr.ShareSessionNotFound, "the member has no session on this broker")
	case epoch == closingEpoch:
	case epoch != s.nextEpoch:
		return nil, refusal.New(kerr.InvalidShareSessionEpoch, "the session is at epoch %d, not %d", s.nextEpoch, epoch)
	default:
		s.nextEpoch = s.nextEpoch%math.MaxInt32 + 1
	}
	return s, nil
}

// update changes a session's partitions, and returns them all.
func (all *sessions) update(s *session, image *metadata.Image, added, forgotten []metadata.PartitionID) ([]*entry, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(added)+len(forgotten) == 0 || all.byKey[s.sessionKey] != s {
		return s.entries, nil
	}
	wanted, unknown := map[metadata.PartitionID]bool{}, 0
	for _, e := range s.entries {
		wanted[e.id] = true
	}
	for _, id := range added {
		wanted[id] = true
	}
	for _, id := range forgotten {
		delete(wanted, id)
	}
	for id := range wanted {
		if image.Partition(id) == nil {
			unknown++
		}
	}
	if unknown > maxUnknownPartitions && len(wanted) > len(s.entries) {
		return nil, refusal.New(kerr.InvalidRequest, "the session would have %d partitions that do not exist, and the limit is %d", unknown, maxUnknownPartitions)
	}

	var entries []*entry
	for _, e := range s.entries {
		if wanted[e.id] {
			entries = append(entries, e)
		} else {
			all.dropFeed(e.feed)
		}
		delete(wanted, e.id)
	}
	for _, id := range added {
		if wanted[id] {
			entries = append(entries, &entry{id: id, feed: all.useFeed(delivery.Key{Group: s.group, Topic: id.Topic, Partition: id.Index})})
		}
		delete(wanted, id)
	}
	s.entries = entries
	return entries, nil
}

// end closes a session and releases its locks, unless it has been closed or replaced.
func (all *sessions) end(s *session) {
	all.mu.Lock()
	if all.byKey[s.sessionKey] != s {
		all.mu.Unlock()
		return
	}
	s.ended.Store(true)
	entries := s.entries
	all.remove(s)
	all.ending.Add(1)
	all.mu.Unlock()

	defer all.ending.Done()
	all.abandon(s, entries)
}

func (all *sessions) remove(s *session) {
	s.stopAfter()
	delete(all.byKey, s.sessionKey)
	for _, e := range s.entries {
		all.dropFeed(e.feed)
	}
	s.entries = nil
}

func (all *sessions) close() {
	all.mu.Lock()
	left := slices.Collect(maps.Values(all.byKey))
	all.mu.Unlock()
	var ends sync.WaitGroup
	for _, s := range left {
		ends.Go(func() { all.end(s) })
	}
	ends.Wait()
	all.ending.Wait()
}

func (all *sessions) useFeed(key delivery.Key) *feed {
	f := all.feeds[key]
	if f == nil {
		f = newFeed(key)
		all.feeds[key] = f
	}
	f.users++
	return f
}

func (all *sessions) dropFeed(f *feed) {
	f.users--
	if f.users == 0 {
		delete(all.feeds, f.key)
	}
}

// tell passes a coordinator's answer on to those that fetch the same share-partition.
func (all *sessions) tell(key delivery.Key, outcome shares.Outcome) {
	all.mu.Lock()
	f := all.feeds[key]
	all.mu.Unlock()
	if f != nil && outcome.Err == nil {
		f.learn(outcome.Result)
	}
}
