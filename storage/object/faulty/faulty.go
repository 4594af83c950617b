// Package faulty wraps an object store so that a test can break it, slow it and count its calls.
//
//	store := faulty.Wrap(object.NewDir(t.TempDir()))
//	store.Fail()           // Every call fails,
//	store.Hang(faulty.Put) // but uploads hang,
//	store.Heal()           // until now.
//
// Methods that take operations apply to all of them when given none.
package faulty

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/pause"
)

// ErrInjected is the cause of every failure that this package makes up.
var ErrInjected = errors.New("injected fault")

// Operation is a method of object.Store.
type Operation int

// The operations.
const (
	Put Operation = iota
	Get
	Delete
	List
	operationCount
)

type health int

const (
	healthy health = iota
	failing
	hanging
)

// plan is how one operation behaves, and what it has seen.
type plan struct {
	health   health
	delay    time.Duration
	lostCall int // The number, from 1, of the call whose reply is lost.

	calls, inFlight int
}

// Store is an object.Store with faults that can be switched while it is in use.
type Store struct {
	inner object.Store

	mu      sync.Mutex
	plans   [operationCount]plan
	changed chan struct{} // Closed, and replaced, at each switch.
}

// Wrap returns a store that behaves like inner until it is told otherwise.
func Wrap(inner object.Store) *Store {
	return &Store{inner: inner, changed: make(chan struct{})}
}

// Fail makes calls, hanging ones too, fail at once and without effect.
func (s *Store) Fail(operations ...Operation) {
	s.change(operations, func(p *plan) { p.health = failing })
}

// Hang makes calls wait until their context ends, or until Heal lets them go ahead.
func (s *Store) Hang(operations ...Operation) {
	s.change(operations, func(p *plan) { p.health = hanging })
}

// Heal ends what Fail or Hang began.
func (s *Store) Heal(operations ...Operation) {
	s.change(operations, func(p *plan) { p.health = healthy })
}

// Delay makes each call wait before it takes effect. A delay of 0 ends that.
func (s *Store) Delay(delay time.Duration, operations ...Operation) {
	s.change(operations, func(p *plan) { p.delay = delay })
}

// LoseNextReply makes the next call of the operation take effect but report failure.
func (s *Store) LoseNextReply(operation Operation) {
	s.change([]Operation{operation}, func(p *plan) { p.lostCall = p.calls + 1 })
}

// Calls returns how many calls have begun, whatever became of them.
func (s *Store) Calls(operations ...Operation) int {
	return s.sum(operations, func(p *plan) int { return p.calls })
}

// InFlight returns how many calls have begun and not returned.
func (s *Store) InFlight(operations ...Operation) int {
	return s.sum(operations, func(p *plan) int { return p.inFlight })
}

func (s *Store) Put(ctx context.Context, key string, data []byte, known ...object.CRC32C) error {
	passedOn := false
	err := s.call(ctx, Put, func() error {
		passedOn = true
		return s.inner.Put(ctx, key, data, known...)
	})
	if !passedOn {
		return object.Unstored(err)
	}
	return err
}

func (s *Store) Get(ctx context.Context, key string, offset int64, into []byte) error {
	return s.call(ctx, Get, func() error { return s.inner.Get(ctx, key, offset, into) })
}

func (s *Store) Delete(ctx context.Context, key string) error {
	return s.call(ctx, Delete, func() error { return s.inner.Delete(ctx, key) })
}

func (s *Store) List(ctx context.Context, prefix string, visit func(object.Info) error) error {
	return s.call(ctx, List, func() error { return s.inner.List(ctx, prefix, visit) })
}

// Folders implements object.Store. It counts as a List.
func (s *Store) Folders(ctx context.Context) (names []string, err error) {
	err = s.call(ctx, List, func() (err error) {
		names, err = s.inner.Folders(ctx)
		return err
	})
	return names, err
}

func (s *Store) call(ctx context.Context, operation Operation, run func() error) error {
	p := &s.plans[operation]
	s.mu.Lock()
	p.calls++
	p.inFlight++
	delay, lost := p.delay, p.calls == p.lostCall
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		p.inFlight--
	}()

	if delay > 0 && !pause.For(ctx, delay) {
		return ctx.Err()
	}
	if err := s.awaitHealth(ctx, p); err != nil {
		return err
	}
	if err := run(); err != nil || !lost {
		return err
	}
	return fmt.Errorf("the reply was lost: %w", ErrInjected)
}

func (s *Store) awaitHealth(ctx context.Context, p *plan) error {
	for {
		s.mu.Lock()
		health, changed := p.health, s.changed
		s.mu.Unlock()
		switch health {
		case healthy:
			return nil
		case failing:
			return fmt.Errorf("the store is down: %w", ErrInjected)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *Store) change(operations []Operation, edit func(*plan)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, operation := range orAll(operations) {
		edit(&s.plans[operation])
	}
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Store) sum(operations []Operation, count func(*plan) int) (total int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, operation := range orAll(operations) {
		total += count(&s.plans[operation])
	}
	return total
}

func orAll(operations []Operation) []Operation {
	if len(operations) == 0 {
		return []Operation{Put, Get, Delete, List}
	}
	return operations
}
