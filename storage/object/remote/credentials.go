package remote

import (
	"context"
	"sync"
	"time"
)

const (
	// renewalMargin is how long before their end credentials are renewed. The clouds' sources have new ones by then.
	renewalMargin = 4 * time.Minute
	// renewalPause is the least time from one answer of the source to the next question.
	renewalPause   = time.Second
	renewalTimeout = 10 * time.Second
)

// Credentials holds temporary credentials, and renews them in the background before they end. So a source
// that is slow or down delays no request while those at hand are valid.
type Credentials[T any] struct {
	fetch func(context.Context) (T, time.Time, error)

	mu sync.Mutex
	// held is the last credentials that the source gave, if have. They end at ends, or never if that is zero.
	held T
	have bool
	ends time.Time
	// answered is when the source last answered, and err is its error then.
	answered time.Time
	err      error
	// renewing is closed at the source's answer. It is nil unless one is awaited.
	renewing chan struct{}
}

// NewCredentials returns credentials that are fetched when first needed. fetch also says when they end.
func NewCredentials[T any](fetch func(context.Context) (T, time.Time, error)) *Credentials[T] {
	return &Credentials[T]{fetch: fetch}
}

// Get returns credentials. It waits for the source only if it has none that are valid.
func (c *Credentials[T]) Get(ctx context.Context) (T, error) {
	if renewing := c.renewIfDue(); renewing != nil {
		select {
		case <-renewing:
		case <-ctx.Done():
			var none T
			return none, ctx.Err()
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lastFor(0) || c.err == nil { // What a source has just given is used even if, by our clock, it has ended.
		return c.held, nil
	}
	var none T
	return none, c.err
}

// Held returns the last credentials that the source gave, without waiting.
func (c *Credentials[T]) Held() T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.held
}

// renewIfDue returns what the caller must wait for, or nil.
func (c *Credentials[T]) renewIfDue() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.lastFor(renewalMargin) && c.renewing == nil && time.Since(c.answered) >= renewalPause {
		c.renewing = make(chan struct{})
		go c.renew()
	}
	if c.lastFor(0) {
		return nil
	}
	return c.renewing
}

func (c *Credentials[T]) lastFor(d time.Duration) bool {
	return c.have && (c.ends.IsZero() || time.Until(c.ends) > d)
}

func (c *Credentials[T]) renew() {
	ctx, cancel := context.WithTimeout(context.Background(), renewalTimeout)
	defer cancel()
	got, ends, err := c.fetch(ctx)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.answered, c.err = time.Now(), err
	if err == nil {
		c.held, c.have, c.ends = got, true, ends
	}
	close(c.renewing)
	c.renewing = nil
}
