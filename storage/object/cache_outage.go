package object

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A fetch that waits for a store which is down also holds back the classic records in its reply. So
// during an outage a read that misses the cache fails without waiting for its download. Downloads are
// still started, and the first that the store answers ends the outage.
const (
	// slowFailure is how long a download must have taken to fail for others to be spared the wait.
	slowFailure = 250 * time.Millisecond
	// outageGrace is how long reads wait for the first download after a time with none, since the
	// store may have come back meanwhile.
	outageGrace = 200 * time.Millisecond
)

var errOutage = errors.New("the object store is not answering")

// outage is what a cache knows of its store's health. Cache.mu guards it.
type outage struct {
	known bool
	// lastAnswer is when the store last answered a download.
	lastAnswer time.Time
	// graceEnd is the time until which reads wait although the outage is known.
	graceEnd time.Time
}

// BeginOutage tells the cache that the store hangs, as somebody else has found.
func (c *Cache) BeginOutage() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outage.known = true
}

// EndOutage tells the cache that the store answers again.
func (c *Cache) EndOutage() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outage.known = false
}

// noteDownload learns from the end of a request to the store.
func (c *Cache) noteDownload(began time.Time, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err == nil || errors.Is(err, ErrNotFound) || errors.Is(err, ErrShort):
		c.outage = outage{lastAnswer: time.Now()}
	case c.outage.lastAnswer.Before(began) && time.Since(began) >= slowFailure:
		c.outage.known = true
	}
}

// mayDownload keeps reads that do not wait from piling up downloads. The caller has c.mu.
func (c *Cache) mayDownload() bool {
	return !c.outage.known || c.downloads < maxDownloads
}

// awaitDownload returns once a download has ended, or is not worth waiting for.
func (c *Cache) awaitDownload(ctx context.Context, wanted *cached) error {
	if state := c.currentOutage(); state.known {
		select {
		case <-wanted.ready:
			return wanted.err
		case <-time.After(time.Until(state.graceEnd)):
		}
		if c.currentOutage().known {
			return fmt.Errorf("get %s: %w", wanted.key, errOutage)
		}
	}
	return wanted.await(ctx)
}

func (c *Cache) currentOutage() outage {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.outage
}
