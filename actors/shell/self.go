package shell

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"
)

// Self is how an incarnation hears back from goroutines and timers.
type Self struct {
	ref    *Ref
	ctx    context.Context
	cancel context.CancelFunc
}

// task is a message that carries its own handler.
type task struct {
	self *Self
	run  func()
}

// Ref returns the actor's address.
func (s *Self) Ref() *Ref { return s.ref }

// Context ends with the incarnation. Work that it starts elsewhere should end with it.
func (s *Self) Context() context.Context { return s.ctx }

// Later queues run as a message to this incarnation, from any goroutine. If the incarnation ends
// first, run is dropped.
func (s *Self) Later(run func()) { s.ref.Send(&task{self: s, run: run}) }

// soon is Later for a goroutine that is about to end, and so may as well do the work if the actor is idle.
func (s *Self) soon(run func()) { s.ref.Hand(&task{self: s, run: run}) }

// Go calls work on a goroutine of its own, then queues the completion that it returns. If
// work panics, the actor does.
func (s *Self) Go(work func(ctx context.Context) (completion func())) {
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				report := fmt.Sprintf("%v, on a goroutine of the actor:\n%s", cause, debug.Stack())
				s.Later(func() { panic(report) })
			}
		}()
		s.soon(work(s.ctx))
	}()
}

// Alarm calls a function inside the actor when a deadline passes. It costs nothing while unset.
// Only the actor may use it.
type Alarm struct {
	self  *Self
	ring  func()
	timer *time.Timer
	at    time.Time // Zero while unset.
}

// NewAlarm returns an alarm that is not set.
func (s *Self) NewAlarm(ring func()) *Alarm { return &Alarm{self: s, ring: ring} }

// RingBy makes the alarm ring no later than at; an earlier deadline stands. The zero time asks for
// nothing. The alarm rings once, so its function sets it again for whatever is due next.
func (a *Alarm) RingBy(at time.Time) {
	if at.IsZero() || (!a.at.IsZero() && !at.Before(a.at)) {
		return
	}
	a.at = at
	if a.timer == nil {
		a.timer = time.AfterFunc(time.Until(at), func() { a.self.soon(a.expire) })
	} else {
		a.timer.Reset(time.Until(at))
	}
}

// RingIn is RingBy for a deadline that lies d ahead.
func (a *Alarm) RingIn(d time.Duration) { a.RingBy(time.Now().Add(d)) }

// Clear unsets the alarm.
func (a *Alarm) Clear() {
	a.at = time.Time{}
	if a.timer != nil {
		a.timer.Stop()
	}
}

func (a *Alarm) expire() {
	if a.at.IsZero() {
		return
	}
	if early := time.Until(a.at); early > 0 { // Cleared and set again, or the wall clock stepped.
		a.timer.Reset(early)
		return
	}
	a.at = time.Time{}
	a.ring()
}
