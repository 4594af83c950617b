package quota

import (
	"net/netip"
	"sync"
	"time"
)

// maxTallies bounds the keys that Tallies tells apart. Further ones count as one.
const maxTallies = 50_000

// Pace limits how often something may happen.
type Pace struct {
	PerSecond float64
	// Saved is how long an unused rate can be saved up for.
	Saved time.Duration
}

// CountRules is the quotas on things that are counted. It never changes.
type CountRules struct {
	// Mutations has the partitions that may be created or deleted in a second.
	Mutations map[Entity]float64
	// Connections has the new connections in a second. The zero address stands for the default.
	Connections map[netip.Addr]float64
}

// MutationRate returns a client's rate, or 0 if it has none, and with whom it shares that.
func (r CountRules) MutationRate(client Client) (sharers Entity, rate float64) {
	for entity, sharers := range client.entities {
		if rate := r.Mutations[entity]; rate > 0 {
			return sharers, rate
		}
	}
	return Entity{}, 0
}

// ConnectionRate returns an address's rate, or 0 if it has none.
func (r CountRules) ConnectionRate(address netip.Addr) float64 {
	if rate, own := r.Connections[address]; own {
		return rate
	}
	return r.Connections[netip.Addr{}]
}

// Tallies is a token bucket for each key. The zero value is ready, and it is safe for concurrent use.
type Tallies[Key comparable] struct {
	mu    sync.Mutex
	byKey map[Key]tally
	swept time.Time
}

// tally is what has been spent and not yet earned back, as of a time.
type tally struct {
	spent, perSecond float64
	at               time.Time
}

func (t tally) spentAt(now time.Time) float64 {
	return max(t.spent-t.perSecond*max(now.Sub(t.at).Seconds(), 0), 0)
}

// Spend counts an amount, which may be 0, even if that runs the key into debt. It returns how long the debt will last.
func (t *Tallies[Key]) Spend(now time.Time, key Key, pace Pace, amount int) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	key = t.seat(now, key)
	spent := t.byKey[key].spentAt(now) + float64(amount)
	t.byKey[key] = tally{spent, pace.PerSecond, now}
	seconds := min(spent/pace.PerSecond-pace.Saved.Seconds(), longestPause.Seconds())
	return time.Duration(max(seconds, 0) * float64(time.Second))
}

// Take counts one if the key can afford it, and reports whether it did.
func (t *Tallies[Key]) Take(now time.Time, key Key, pace Pace) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	key = t.seat(now, key)
	spent := t.byKey[key].spentAt(now) + 1
	if spent > pace.PerSecond*pace.Saved.Seconds() {
		return false
	}
	t.byKey[key] = tally{spent, pace.PerSecond, now}
	return true
}

// seat returns the key under which another is counted. Now and then it forgets those that have earned all back.
func (t *Tallies[Key]) seat(now time.Time, key Key) Key {
	if t.byKey == nil {
		t.byKey = map[Key]tally{}
	}
	if now.Sub(t.swept) > idleLifetime {
		t.swept = now
		for other, count := range t.byKey {
			if count.spentAt(now) == 0 {
				delete(t.byKey, other)
			}
		}
	}
	if _, known := t.byKey[key]; !known && len(t.byKey) >= maxTallies {
		var others Key
		return others
	}
	return key
}
