package backup

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/wal"
)

// ScribeConfig is what a Scribe works with.
type ScribeConfig struct {
	Node   int32
	State  *state.State
	Reader *bucket.Reader
	Copier *Copier
	// Generation returns the raft-issued generation for a new object.
	Generation func() uint64
	Propose    func(context.Context, state.Record) (any, error)
	// Interval returns the least time from one upload to the next.
	Interval func() time.Duration
}

// Scribe puts the sequencer's journal in the bucket, for callers that cannot wait for a flush to take it
// there. It writes WAL objects that hold notes and no batch. It is safe for concurrent use, and callers
// that wait at the same time share an object.
type Scribe struct {
	ScribeConfig
	// turn is held by the caller that writes, and guards lastBegan.
	turn      chan struct{}
	lastBegan time.Time
}

// NewScribe returns a scribe.
func NewScribe(config ScribeConfig) *Scribe {
	return &Scribe{ScribeConfig: config, turn: make(chan struct{}, 1)}
}

// Save returns nil once a recovery from the bucket would know the offsets of every batch and marker
// that this node had applied before the call. In format 1 it does nothing.
func (s *Scribe) Save(ctx context.Context) error {
	asked, _ := s.State.Notes(0)
	if asked == nil {
		return nil
	}
	if err := s.Copier.requireCopyOfRecovery(ctx); err != nil {
		return err
	}
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if s.notesUnlessSaved(asked.AsOf) == nil {
		return nil
	}
	select {
	case <-time.After(s.Interval() - time.Since(s.lastBegan)):
	case <-ctx.Done():
		return ctx.Err()
	}
	notes := s.notesUnlessSaved(asked.AsOf)
	if notes == nil {
		return nil
	}
	s.lastBegan = time.Now()
	if err := s.write(ctx, notes); err != nil {
		return fmt.Errorf("note the latest commits in the bucket: %w", err)
	}
	return nil
}

// notesUnlessSaved returns the notes to write, or nil if objects carry every event up to a raft index.
func (s *Scribe) notesUnlessSaved(index uint64) *state.Notes {
	notes, _ := s.State.Notes(time.Now().UnixMilli())
	if events := notes.Journal.Events; len(events) == 0 || events[0].Index > index {
		return nil
	}
	return notes
}

func (s *Scribe) write(ctx context.Context, notes *state.Notes) error {
	data := wal.Arrange(nil).Pack(notes.Encode())
	defer data.Release()
	object := sequencer.Object{
		Generation: s.Generation(), Node: s.Node, Sequence: rand.Uint64() >> 2, Bytes: uint32(len(data.Bytes)),
	}
	upload, cancel := context.WithTimeout(ctx, s.Reader.Patience(len(data.Bytes)))
	defer cancel()
	if err := s.Reader.Store.Put(upload, object.Key(s.Reader.ClusterID), data.Bytes); err != nil {
		return err
	}
	_, err := s.Propose(ctx, &sequencer.Commit{Object: object, TimeMs: notes.TimeMs, Carried: notes.AsOf})
	return err
}
