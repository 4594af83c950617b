package fetch

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

const (
	// A request's session epoch opens a session, does without one, or else continues one (KIP-227).
	openingEpoch, sessionlessEpoch = 0, -1

	sessionIdleTimeout = 2 * time.Minute
	// followerSessions may be open beyond the limit, so that consumers cannot crowd followers out.
	followerSessions = 1000
	// Once all sessions together hold maxSessionEntries partitions, or one for each memoryPerEntry of
	// the node's memory, none opens. Those that are open may grow to twice that.
	maxSessionEntries = 1_000_000
	memoryPerEntry    = 8 << 10
)

// session is the partitions that a reader fetches. A request without a session has one of id 0,
// for its own duration. Only the request that has it open may touch its entries.
type session struct {
	id      int32
	owner   sessionOwner
	byID    bool // Topics are named by id.
	entries []*entry
	index   map[partitionKey]*entry
	wake    chan struct{}
	// overlong says that an entry has a name too long for a topic, which must not be kept.
	overlong bool

	// Guarded by sessions.mu.
	nextEpoch int32
	inUse     bool
	lastUsed  time.Time
	counted   int
}

// sessionOwner is who opened a session, and as what. Its entries were authorized for that reader, so
// to any other it does not exist.
type sessionOwner struct {
	client             acl.Client
	follower, impostor bool
}

// partitionKey is a partition, named as a request names it: by its topic's name or id.
type partitionKey struct {
	topic     string
	id        metadata.TopicID
	partition int32
}

type entry struct {
	key partitionKey

	// What the reader asks.
	offset, followerStart  batch.Offset
	leaderEpoch, lastEpoch batch.LeaderEpoch
	maxBytes               int

	// Where the partition is, as of view.
	view       *supervisor.View
	topicName  string
	topicID    metadata.TopicID
	actor      *supervisor.Partition
	watch      *msg.Watch
	unresolved error
	opening    bool // The last read found its log still being opened.

	// What the current request has read.
	read   bool
	answer msg.Batches
	err    error

	// What the reader was last told.
	sentWatermark, sentStable, sentStart batch.Offset
	served                               bool
}

// forget drops what the entry has read, and returns the size of its records.
func (e *entry) forget() (bytes int) {
	if records := e.answer.Records; records != nil {
		bytes = records.Size()
		records.Release()
	}
	e.read, e.answer, e.err = false, msg.Batches{}, nil
	return bytes
}

func (s *session) update(request *kmsg.FetchRequest) {
	for _, topic := range request.Topics {
		s.overlong = s.overlong || len(topic.Topic) > metadata.MaxTopicNameLength
		for _, p := range topic.Partitions {
			key := partitionKey{topic: topic.Topic, id: topic.TopicID, partition: p.Partition}
			e := s.index[key]
			if e == nil {
				e = &entry{key: key, sentWatermark: -1}
				s.index[key], s.entries = e, append(s.entries, e)
			}
			if epoch := batch.LeaderEpoch(max(p.CurrentLeaderEpoch, -1)); epoch != e.leaderEpoch {
				e.leaderEpoch, e.sentWatermark = epoch, -1
			}
			e.offset, e.followerStart = batch.Offset(p.FetchOffset), batch.Offset(p.LogStartOffset)
			e.lastEpoch, e.maxBytes = batch.LeaderEpoch(p.LastFetchedEpoch), int(p.PartitionMaxBytes)
			if e.watch != nil {
				e.watch.Light()
			}
		}
	}
	for _, topic := range request.ForgottenTopics {
		for _, partition := range topic.Partitions {
			key := partitionKey{topic: topic.Topic, id: topic.TopicID, partition: partition}
			if request.SessionEpoch > 0 && s.index[key] != nil {
				s.index[key].watch.Close()
				delete(s.index, key)
			}
		}
	}
	if len(s.index) < len(s.entries) {
		s.entries = slices.DeleteFunc(s.entries, func(e *entry) bool { return s.index[e.key] != e })
	}
}

// rotate moves the partitions that were just served to the back, so that none starves.
func (s *session) rotate() {
	var served []*entry
	rest := s.entries[:0]
	for _, e := range s.entries {
		if e.served {
			e.served, served = false, append(served, e)
		} else {
			rest = append(rest, e)
		}
	}
	s.entries = append(rest, served...)
}

func (s *session) stopWatching() {
	for _, e := range s.entries {
		e.watch.Close()
	}
}

// sessions is a broker's open sessions. When it is full, readers do without one.
type sessions struct {
	maxEntries int
	slots      int

	mu        sync.Mutex
	byID      map[int32]*session
	entries   int
	lastSweep time.Time
}

func newSessions(values *settings.Values) *sessions {
	slots := int(settings.MaxIncrementalFetchSessionCacheSlots.Of(values))
	all := &sessions{slots: slots, maxEntries: maxSessionEntries, byID: map[int32]*session{}}
	if memory := settings.TarnMemoryBytes.Of(values); memory > 0 {
		all.maxEntries = int(min(maxSessionEntries, memory/memoryPerEntry))
	}
	return all
}

// open returns a request's session, brought up to date. The caller must finish it.
func (all *sessions) open(request *kmsg.FetchRequest, owner sessionOwner) (*session, error) {
	s, err := all.claim(request, owner)
	if err == nil {
		s.update(request)
	}
	return s, err
}

func (all *sessions) claim(request *kmsg.FetchRequest, owner sessionOwner) (*session, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.sweep()
	s, epoch, byID := all.byID[request.SessionID], request.SessionEpoch, request.Version >= 13
	if s != nil && s.owner != owner {
		s = nil
	}
	if request.Version < 7 {
		epoch = sessionlessEpoch
	}
	if epoch != openingEpoch && epoch != sessionlessEpoch {
		switch {
		case s == nil:
			return nil, kerr.FetchSessionIDNotFound
		case s.inUse || s.nextEpoch != epoch:
			return nil, kerr.InvalidFetchSessionEpoch
		case s.byID != byID:
			return nil, kerr.FetchSessionTopicIDError
		}
		s.inUse, s.nextEpoch = true, epoch%math.MaxInt32+1
		return s, nil
	}

	all.remove(s)
	s = &session{owner: owner, byID: byID, index: map[partitionKey]*entry{}, wake: make(chan struct{}, 1), inUse: true, nextEpoch: 1}
	room := all.slots - len(all.byID)
	if owner.follower {
		room += followerSessions
	}
	if epoch == openingEpoch && room > 0 && all.entries < all.maxEntries {
		for s.id == 0 || all.byID[s.id] != nil {
			s.id = rand.Int32()
		}
		all.byID[s.id] = s
	}
	return s, nil
}

func (all *sessions) finish(s *session) {
	all.mu.Lock()
	defer all.mu.Unlock()
	s.inUse, s.lastUsed = false, time.Now()
	if all.byID[s.id] != s {
		s.stopWatching()
		return
	}
	grew := len(s.entries) > s.counted
	all.entries, s.counted = all.entries+len(s.entries)-s.counted, len(s.entries)
	if s.overlong || grew && all.entries > 2*all.maxEntries {
		all.remove(s)
	}
}

// remove closes a session, if there is one. One that is in use is tidied up by finish.
func (all *sessions) remove(s *session) {
	if s == nil {
		return
	}
	delete(all.byID, s.id)
	all.entries -= s.counted
	if !s.inUse {
		s.stopWatching()
	}
}

func (all *sessions) sweep() {
	if time.Since(all.lastSweep) < sessionIdleTimeout/4 {
		return
	}
	all.lastSweep = time.Now()
	for _, s := range all.byID {
		if !s.inUse && time.Since(s.lastUsed) > sessionIdleTimeout {
			all.remove(s)
		}
	}
}

func (all *sessions) close() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, s := range all.byID {
		all.remove(s)
	}
}
