package object

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tarnlog/tarn/storage/buffer"
)

type hedged struct {
	Store
	writtenOnce func(key string) bool
	puts, gets  hedger
}

// Hedged returns a store that sends a second request beside a Put or Get that is taking unusually long, and goes on with
// whichever succeeds first. The other may still arrive later, so it does that only for the keys that writtenOnce accepts.
func Hedged(s Store, writtenOnce func(key string) bool, r prometheus.Registerer) Store {
	hedges := promauto.With(r).NewCounterVec(prometheus.CounterOpts{
		Name: "tarn_object_hedges_total",
		Help: "Second requests beside slow ones to the object store, by operation (put, get) and result (won, lost).",
	}, []string{"operation", "result"})
	h := &hedged{Store: s, writtenOnce: writtenOnce}
	h.puts.won, h.puts.lost = hedges.WithLabelValues("put", "won"), hedges.WithLabelValues("put", "lost")
	h.gets.won, h.gets.lost = hedges.WithLabelValues("get", "won"), hedges.WithLabelValues("get", "lost")
	return h
}

func (h *hedged) Put(ctx context.Context, key string, data []byte, known ...CRC32C) error {
	put := func(ctx context.Context) error { return h.Store.Put(ctx, key, data, known...) }
	if !h.writtenOnce(key) {
		return put(ctx)
	}
	end := h.puts.race(ctx, len(data), put, put)
	switch {
	case end.first == nil || end.secondWon():
		return nil
	case end.hedged && IsUnstored(end.first): // Only the second knows whether the object may exist.
		return end.second
	}
	return end.first
}

func (h *hedged) Get(ctx context.Context, key string, offset int64, into []byte) error {
	get := func(ctx context.Context) error { return h.Store.Get(ctx, key, offset, into) }
	if !h.writtenOnce(key) {
		return get(ctx)
	}
	var spare *buffer.Buffer
	end := h.gets.race(ctx, len(into), get, func(ctx context.Context) error {
		spare = buffer.Get(len(into))
		return h.Store.Get(ctx, key, offset, spare.Bytes)
	})
	defer spare.Release()
	switch {
	case end.secondWon():
		copy(into, spare.Bytes)
		return nil
	case end.first != nil && isAnswer(end.second):
		return end.second
	}
	return end.first
}

// hedger races the requests of one operation.
type hedger struct {
	pace      pace
	won, lost prometheus.Counter
}

// raceEnd has the errors of a request and, if it was hedged, of the second one.
type raceEnd struct {
	first, second error
	hedged        bool
}

func (e raceEnd) secondWon() bool { return e.first != nil && e.hedged && e.second == nil }

// isAnswer reports whether an error is the store's word on an object, which another request would only repeat.
func isAnswer(err error) bool { return errors.Is(err, ErrNotFound) || errors.Is(err, ErrShort) }

// race makes the first request, and the second too if the first is late. The one that settles the matter cancels the
// other. It returns once both have ended.
func (h *hedger) race(ctx context.Context, bytes int, first, second func(context.Context) error) (end raceEnd) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	secondEnded := make(chan struct{})
	began := time.Now()
	timer := time.AfterFunc(h.pace.begin(bytes), func() {
		defer close(secondEnded)
		end.hedged = ctx.Err() == nil && h.pace.spend()
		if !end.hedged {
			return
		}
		end.second = withoutPanic(ctx, second)
		if end.second == nil || isAnswer(end.second) {
			cancel()
		}
	})
	firstErr := withoutPanic(ctx, first)
	if firstErr == nil || isAnswer(firstErr) {
		cancel()
	}
	if !timer.Stop() {
		<-secondEnded
	}
	end.first = firstErr

	if end.first == nil || end.secondWon() {
		h.pace.note(bytes, time.Since(began))
	}
	if end.secondWon() {
		h.won.Inc()
	} else if end.hedged {
		h.lost.Inc()
	}
	return end
}

// withoutPanic makes a panic an error, as the other request may still be using the caller's memory.
func withoutPanic(ctx context.Context, request func(context.Context) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return request(ctx)
}
