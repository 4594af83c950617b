package object

import (
	"context"
	"fmt"
	"math"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/semaphore"

	"github.com/tarnlog/tarn/storage/buffer"
)

// Downloads have these limits to themselves, so readers of old data cannot starve uploads.
const (
	maxDownloads     = 16
	maxDownloadBytes = 64 << 20 // A larger object is downloaded alone.
)

// Cache keeps objects, or parts of them, in memory and evicts the least recently used. An evicted object no
// longer counts against the capacity, but stays valid until its last lease is released.
type Cache struct {
	store         Store
	capacityBytes int64
	timeout       time.Duration
	downloadLane  *semaphore.Weighted // In bytes.

	hits, joins, misses prometheus.Counter
	heldBytesGauge      prometheus.Gauge

	mu        sync.Mutex
	held      *simplelru.LRU[string, *cached]
	heldBytes int64
	downloads map[string]*cached
	// aheadBytes counts what was fetched ahead and not opened yet. Too much would evict what is in use.
	aheadBytes int64
	outage     outage
}

// Part is a range of an object that is cached on its own. With Offset 0 it is the whole object.
type Part struct {
	Key            string
	Offset, Length int64
	// Verify, if set, checks the bytes once, when they are downloaded.
	Verify func([]byte) error
	// Once says that this reader will call Finish, and then never want the part again.
	Once bool
}

func (p Part) name() string {
	if p.Offset == 0 {
		return p.Key
	}
	return p.Key + "@" + strconv.FormatInt(p.Offset, 10)
}

// cached is one object's bytes, shared by the cache, its download and its leases.
type cached struct {
	owners atomic.Int32
	ready  chan struct{} // Closed once data or err is set. Nil for an object that was added.
	data   *buffer.Buffer
	err    error
	ahead  int64 // Its share of Cache.aheadBytes.
	once   bool  // Only readers that want it once have asked for it.
}

// await returns once the object's download has ended, with its error.
func (o *cached) await(ctx context.Context, key string) error {
	select {
	case <-o.ready:
		return o.err
	case <-ctx.Done():
		return fmt.Errorf("wait for %s: %w", key, ctx.Err())
	}
}

func (o *cached) release() {
	if o.owners.Add(-1) == 0 {
		o.data.Release()
	}
}

// Lease keeps an object's bytes valid. It belongs to one goroutine at a time.
type Lease struct {
	object *cached
}

// Bytes returns the whole object. It must not be changed, nor used after Release.
func (l *Lease) Bytes() []byte { return l.object.data.Bytes }

// Release ends the lease. Releasing nil, or a second time, does nothing.
func (l *Lease) Release() {
	if l != nil && l.object != nil {
		l.object.release()
		l.object = nil
	}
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
		downloads: map[string]*cached{},
	}
	c.held, _ = simplelru.NewLRU(math.MaxInt, c.evicted) // Only a size below 1 fails. Ours is bounded by bytes.
	return c
}

// Add caches an object that has just been written. The cache takes the buffer over and may release
// it at once, so the caller must not use it again.
func (c *Cache) Add(key string, data *buffer.Buffer) {
	object := &cached{data: data}
	object.owners.Store(1)
	defer object.release()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hold(key, object)
}

// Peek returns a whole object if it is cached, or once a download that is under way has brought it.
// Else it returns nil. It starts no download, and does not count as a use.
func (c *Cache) Peek(ctx context.Context, key string) *Lease {
	object, hit := c.share(key)
	if object == nil {
		return nil
	}
	if !hit && object.await(ctx, key) != nil {
		object.release()
		return nil
	}
	return &Lease{object}
}

// share makes the caller an owner of an object that is held or on its way, if there is one.
func (c *Cache) share(key string) (object *cached, hit bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if object, hit = c.held.Peek(key); !hit {
		object = c.downloads[key]
	}
	if object != nil {
		object.owners.Add(1)
	}
	return object, hit
}

// FetchAhead starts downloading a part that will soon be opened, if there is room to spare.
func (c *Cache) FetchAhead(part Part) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.outage.known {
		return
	}
	if name := part.name(); !c.held.Contains(name) && c.downloads[name] == nil && c.aheadBytes+part.Length <= c.capacityBytes/6 {
		c.startDownload(part).ahead = part.Length
		c.aheadBytes += part.Length
	}
}

// OpenPart returns a part of an object. Concurrent misses share one download, which goes on when a caller
// gives up, so that its next attempt finds the part here.
func (c *Cache) OpenPart(ctx context.Context, part Part) (*Lease, error) {
	key, size := part.Key, part.Length
	if size < 0 {
		return nil, fmt.Errorf("get %s: no object has %d bytes", key, size)
	}
	object, hit := c.find(part)
	if object == nil {
		return nil, fmt.Errorf("get %s: %w", key, errOutage)
	}
	var err error
	if !hit {
		err = c.awaitDownload(ctx, object, key)
	}
	if err == nil && int64(len(object.data.Bytes)) != size {
		err = fmt.Errorf("get %s: the object has %d bytes instead of %d", key, len(object.data.Bytes), size)
	}
	if err != nil {
		object.release()
		return nil, err
	}
	return &Lease{object}, nil
}

// Drop forgets an object that was deleted or found damaged, even if it is being downloaded.
func (c *Cache) Drop(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held.Remove(key)
	delete(c.downloads, key)
}

// Finish evicts a part that only readers who want it once have asked for.
func (c *Cache) Finish(part Part) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if object, held := c.held.Peek(part.name()); held && object.once {
		c.held.Remove(part.name())
	}
}

// find makes the caller an owner of the object, starting its download if need be. During an outage it
// may return nil instead.
func (c *Cache) find(part Part) (object *cached, hit bool) {
	key := part.name()
	c.mu.Lock()
	defer c.mu.Unlock()
	if object, hit = c.held.Get(key); hit {
		c.hits.Inc()
	} else if object = c.downloads[key]; object != nil {
		c.joins.Inc()
	} else {
		c.misses.Inc()
		if !c.mayDownload() {
			return nil, false
		}
		object = c.startDownload(part)
	}
	c.noLongerAhead(object)
	object.once = object.once && part.Once
	object.owners.Add(1)
	return object, hit
}

func (c *Cache) noLongerAhead(object *cached) {
	c.aheadBytes, object.ahead = c.aheadBytes-object.ahead, 0
}

func (c *Cache) startDownload(part Part) *cached {
	object := &cached{ready: make(chan struct{}), once: part.Once}
	object.owners.Store(1) // The download.
	if len(c.downloads) == 0 {
		c.outage.graceEnd = time.Now().Add(outageGrace)
	}
	c.downloads[part.name()] = object
	go c.download(part, object)
	return object
}

func (c *Cache) download(part Part, object *cached) {
	key := part.name()
	object.data, object.err = c.get(part)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.downloads[key] == object {
		delete(c.downloads, key)
		if object.err == nil {
			c.hold(key, object)
		}
	}
	if held, _ := c.held.Peek(key); held != object {
		c.noLongerAhead(object)
	}
	object.release()
	close(object.ready)
}

// get makes a panic an error for those who wait, as a download is shared and has no one supervisor.
func (c *Cache) get(part Part) (_ *buffer.Buffer, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("get %s: panic: %v\n%s", part.Key, cause, debug.Stack())
		}
	}()
	key, size := part.Key, part.Length
	ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
	defer cancel()
	// Charging every download a minimum makes one limit bound both their number and their bytes.
	charge := min(max(size, maxDownloadBytes/maxDownloads), maxDownloadBytes)
	if err := c.downloadLane.Acquire(ctx, charge); err != nil {
		return nil, fmt.Errorf("get %s: wait behind other downloads: %w", key, err)
	}
	defer c.downloadLane.Release(charge)

	data := buffer.Get(int(size))
	began := time.Now()
	err = c.store.Get(ctx, key, part.Offset, data.Bytes)
	c.noteDownload(began, err)
	if err == nil && part.Verify != nil {
		err = part.Verify(data.Bytes)
	}
	if err != nil {
		data.Release()
		return nil, err
	}
	return data, nil
}

// hold makes the cache an owner of the object, if it can fit. The caller has c.mu.
func (c *Cache) hold(key string, object *cached) {
	c.held.Remove(key)
	bytes := int64(cap(object.data.Bytes))
	if bytes > c.capacityBytes {
		return
	}
	for c.heldBytes+bytes > c.capacityBytes {
		c.held.RemoveOldest()
	}
	object.owners.Add(1)
	c.held.Add(key, object)
	c.account(bytes)
}

func (c *Cache) evicted(_ string, object *cached) {
	c.noLongerAhead(object)
	c.account(-int64(cap(object.data.Bytes)))
	object.release()
}

func (c *Cache) account(bytes int64) {
	c.heldBytes += bytes
	c.heldBytesGauge.Set(float64(c.heldBytes))
}
