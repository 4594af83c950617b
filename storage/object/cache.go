package object

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/semaphore"

	"github.com/tarnlog/tarn/storage/buffer"
)

// Cache keeps ranges of objects in memory and evicts the least recently used. An evicted range stays valid until
// its last lease is released. Only a loan keeps it counted against the capacity meanwhile.
type Cache struct {
	store         Store
	capacityBytes int64
	timeout       time.Duration
	downloadLane  *semaphore.Weighted // In bytes.

	hits, joins, misses prometheus.Counter
	heldBytesGauge      prometheus.Gauge

	mu sync.Mutex
	// ranges has, by key, those that are held or on their way.
	ranges    map[string][]*cached
	held      *simplelru.LRU[*cached, struct{}]
	heldBytes int64 // Of the ranges that are held or on loan.
	lentBytes int64
	downloads int
	// aheadBytes counts what was fetched ahead and not opened yet. Too much would evict what is in use.
	aheadBytes int64
	outage     outage
}

// Range is some adjacent bytes of an object.
type Range struct{ Offset, Length int64 }

// End is the offset just after the range.
func (r Range) End() int64 { return r.Offset + r.Length }

// Covers reports whether the range has all of another's bytes.
func (r Range) Covers(other Range) bool { return r.Offset <= other.Offset && other.End() <= r.End() }

// Part is what a reader wants of an object.
type Part struct {
	Key string
	Range
	// Widen, if set, is called at a miss. It returns the range to download, which covers the part's own.
	// It must not call the cache.
	Widen func() Range
	// Verify, if set, checks the bytes of a download that was not widened, once.
	Verify func([]byte) error
	// Once says that this reader will call Finish, and then never want the part again.
	Once bool
}

// NewCache returns a cache in front of s. The timeout covers a download and its wait for a turn.
func NewCache(s Store, capacityBytes int64, timeout time.Duration, r prometheus.Registerer) *Cache {
	factory := promauto.With(r)
	reads := factory.NewCounterVec(prometheus.CounterOpts{
		Name: "tarn_object_cache_reads_total",
		Help: "Reads of the object cache, by result: hit, miss, or joined to another read's download.",
	}, []string{"result"})
	c := &Cache{
		store:         s,
		capacityBytes: capacityBytes,
		timeout:       timeout,
		downloadLane:  semaphore.NewWeighted(maxDownloadBytes),
		hits:          reads.WithLabelValues("hit"),
		joins:         reads.WithLabelValues("joined"),
		misses:        reads.WithLabelValues("miss"),
		heldBytesGauge: factory.NewGauge(prometheus.GaugeOpts{
			Name: "tarn_object_cache_bytes",
			Help: "Memory that the object cache holds.",
		}),
		ranges: map[string][]*cached{},
	}
	c.held, _ = simplelru.NewLRU(math.MaxInt, c.evicted) // Only a size below 1 fails. Ours is bounded by bytes.
	return c
}

// Capacity is the most bytes that the cache holds.
func (c *Cache) Capacity() int64 { return c.capacityBytes }

// Add caches an object that has just been written. The cache takes the buffer over and may release
// it at once, so the caller must not use it again.
func (c *Cache) Add(key string, data *buffer.Buffer) {
	added := &cached{key: key, Range: Range{Length: int64(len(data.Bytes))}, data: data}
	added.owners.Store(1)
	defer added.release()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ranges[key] = append(c.ranges[key], added)
	c.hold(added)
}

// Has reports whether a range is held or on its way.
func (c *Cache) Has(key string, wanted Range) bool {
	_, found := c.Source(key, wanted)
	return found
}

// Source returns the range, held or on its way, from which a wanted one would be served.
func (c *Cache) Source(key string, wanted Range) (source Range, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if covering := c.covering(key, wanted); covering != nil {
		return covering.Range, true
	}
	return Range{}, false
}

// Peek returns a range if it is held, or once a download that is under way has brought it. Else it returns nil.
// It starts no download, and does not count as a use.
func (c *Cache) Peek(ctx context.Context, key string, wanted Range) *Lease {
	c.mu.Lock()
	found := c.covering(key, wanted)
	if found == nil {
		c.mu.Unlock()
		return nil
	}
	lease, hit := c.lease(found, wanted), found.held
	c.mu.Unlock()
	if !hit && found.await(ctx) != nil {
		lease.Release()
		return nil
	}
	return lease
}

// FetchAhead starts downloading a part that will soon be opened, if there is room to spare.
func (c *Cache) FetchAhead(part Part) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.outage.known || c.covering(part.Key, part.Range) != nil || c.aheadBytes+part.Length > c.capacityBytes/6 {
		return
	}
	started := c.startDownload(part)
	started.ahead = started.Length
	c.aheadBytes += started.Length
}

// OpenPart returns a part of an object. Concurrent misses share one download, which goes on when a caller
// gives up, so that its next attempt finds the part here.
func (c *Cache) OpenPart(ctx context.Context, part Part) (*Lease, error) {
	if part.Length < 0 {
		return nil, fmt.Errorf("get %s: no range has %d bytes", part.Key, part.Length)
	}
	lease, hit := c.find(part)
	if lease == nil {
		return nil, fmt.Errorf("get %s: %w", part.Key, errOutage)
	}
	if hit {
		return lease, nil
	}
	if err := c.awaitDownload(ctx, lease.source); err != nil {
		lease.Release()
		return nil, err
	}
	return lease, nil
}

// Drop forgets an object that was deleted or found damaged, even if it is being downloaded.
func (c *Cache) Drop(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	dropped := c.ranges[key]
	delete(c.ranges, key)
	for _, each := range dropped {
		c.held.Remove(each)
	}
}

// Finish evicts a part that is held on its own, and that only readers who want it once have asked for.
func (c *Cache) Finish(part Part) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if found := c.covering(part.Key, part.Range); found != nil && found.once && found.Range == part.Range {
		c.held.Remove(found)
	}
}

// find returns a lease on a part, and starts its download if need be. During an outage it may return nil instead.
func (c *Cache) find(part Part) (lease *Lease, hit bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := c.covering(part.Key, part.Range)
	switch {
	case found == nil:
		c.misses.Inc()
		if !c.mayDownload() {
			return nil, false
		}
		found = c.startDownload(part)
	case found.held:
		c.hits.Inc()
		c.held.Get(found)
	default:
		c.joins.Inc()
	}
	c.noLongerAhead(found)
	found.once = found.once && part.Once
	return c.lease(found, part.Range), found.held
}

// The caller of each method below has c.mu.

// covering returns a range that covers a wanted one, or nil. One that is held comes before one on its way, which may hang.
func (c *Cache) covering(key string, wanted Range) (found *cached) {
	for _, each := range c.ranges[key] {
		switch {
		case !each.Covers(wanted):
		case each.held:
			return each
		case found == nil:
			found = each
		}
	}
	return found
}

func (c *Cache) noLongerAhead(found *cached) {
	c.aheadBytes, found.ahead = c.aheadBytes-found.ahead, 0
}

// hold makes the cache an owner of a listed range, in place of those that it covers. One that cannot fit is unlisted.
func (c *Cache) hold(arrived *cached) {
	bytes := arrived.memory()
	if c.lentBytes+bytes > c.capacityBytes {
		c.unlist(arrived)
		return
	}
	for _, other := range slices.Clone(c.ranges[arrived.key]) {
		if arrived.Covers(other.Range) {
			c.held.Remove(other)
		}
	}
	for c.heldBytes+bytes > c.capacityBytes {
		c.held.RemoveOldest()
	}
	arrived.owners.Add(1)
	arrived.held = true
	c.held.Add(arrived, struct{}{})
	c.account(bytes)
}

func (c *Cache) evicted(gone *cached, _ struct{}) {
	gone.held = false
	c.unlist(gone)
	if gone.loans == 0 {
		c.account(-gone.memory())
	}
	gone.release()
}

func (c *Cache) unlist(gone *cached) {
	c.noLongerAhead(gone)
	c.ranges[gone.key] = slices.DeleteFunc(c.ranges[gone.key], func(each *cached) bool { return each == gone })
	if len(c.ranges[gone.key]) == 0 {
		delete(c.ranges, gone.key)
	}
}

func (c *Cache) account(bytes int64) {
	c.heldBytes += bytes
	c.heldBytesGauge.Set(float64(c.heldBytes))
}
