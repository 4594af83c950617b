package object

import (
	"math/bits"
	"slices"
	"sync"
	"time"
)

const (
	// Each request earns a part of a hedge, so hedges add 4% at most to a store that is slow throughout. Up to
	// savedHedges are kept for a bad moment, and a node begins with those.
	requestsPerHedge = 25
	savedHedges      = 8

	// Requests are compared with the last paceSamples of about their size, once there are fewestSamples of those.
	paceSamples, fewestSamples = 64, 3
	// The sizes go up to 128 KiB, 512 KiB, 2 MiB and so on.
	smallestSizeBytes, sizeClasses = 128 << 10, 6

	// soonestHedge keeps a fast store's jitter from using the hedges up.
	soonestHedge = 25 * time.Millisecond
	// With nothing to compare it with, a request has unknownPatience, and a second for each unknownBytesPerSecond.
	unknownPatience       = 500 * time.Millisecond
	unknownBytesPerSecond = 16 << 20
)

// pace knows how long a store's requests usually take, and how many hedges can be afforded. It is safe for concurrent
// use, and its zero value is ready.
type pace struct {
	mu     sync.Mutex
	debt   int // In requests.
	bySize [sizeClasses]durations
}

// durations has the latest few.
type durations struct {
	latest   [paceSamples]time.Duration
	count    int
	patience time.Duration // 0 until there are enough.
}

func sizeClass(bytes int) int {
	return min((bits.Len(uint(max(bytes-1, 0)/smallestSizeBytes))+1)/2, sizeClasses-1)
}

// begin counts a request, and returns how long it may take before it is late.
func (p *pace) begin(bytes int) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.debt = max(p.debt-1, 0)
	for class := sizeClass(bytes); class < sizeClasses; class++ {
		if patience := p.bySize[class].patience; patience > 0 {
			return patience
		}
	}
	return unknownPatience + time.Duration(bytes)*time.Second/unknownBytesPerSecond
}

// spend reports whether a hedge can be afforded, and counts it if so.
func (p *pace) spend() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.debt > (savedHedges-1)*requestsPerHedge {
		return false
	}
	p.debt += requestsPerHedge
	return true
}

// note learns from a call that has succeeded. One is late at twice the median, or later where times vary widely.
func (p *pace) note(bytes int, took time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	d := &p.bySize[sizeClass(bytes)]
	d.latest[d.count%paceSamples] = took
	d.count++
	if d.count < fewestSamples {
		return
	}
	latest := d.latest
	sorted := latest[:min(d.count, paceSamples)]
	slices.Sort(sorted)
	median, slow := sorted[len(sorted)/2], sorted[(len(sorted)-1)*9/10]
	d.patience = max(2*median, slow+slow/2, soonestHedge)
}
