package state

import (
	"context"

	"github.com/tarnlog/tarn/cluster/state/sequencer"
)

// IsFinal reports whether no recovery can change the outcome of a transaction's commit.
func (s *State) IsFinal(id sequencer.CommitID) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.sequencer.IsFinal(id)
}

// AwaitFinal waits until IsFinal holds, or ctx ends.
func (s *State) AwaitFinal(ctx context.Context, id sequencer.CommitID) error {
	return s.awaitSequencer(ctx, func() bool { return s.sequencer.IsFinal(id) })
}

// AwaitListed waits until the bucket has the record in which a commit's coordinator lists its partitions, or ctx ends.
func (s *State) AwaitListed(ctx context.Context, id sequencer.CommitID) error {
	return s.awaitSequencer(ctx, func() bool { return s.sequencer.IsListed(id) })
}

// awaitSequencer calls holds with s.mu held.
func (s *State) awaitSequencer(ctx context.Context, holds func() bool) error {
	for {
		s.mu.Lock()
		if holds() {
			s.mu.Unlock()
			return nil
		}
		if s.nextChange == nil {
			s.nextChange = make(chan struct{})
		}
		changed := s.nextChange
		s.mu.Unlock()

		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// wakeWaiters follows a change of the sequencer. s.mu is held.
func (s *State) wakeWaiters(change any) {
	if s.nextChange != nil {
		close(s.nextChange)
		s.nextChange = nil
	}
	if _, hurries := change.(*sequencer.Hurry); hurries {
		select {
		case s.hurried <- struct{}{}:
		default:
		}
	}
}

// Hurried delivers a value after one or more sequencer.Hurry records. It is for one receiver.
func (s *State) Hurried() <-chan struct{} { return s.hurried }

// Awaited lists what the bucket lacks of the unsettled commits.
func (s *State) Awaited() []sequencer.Awaited {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.sequencer.Awaited(s.Image())
}
