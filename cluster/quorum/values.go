package quorum

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

// values has the term, the vote and the identity as they were last stored. No other node has a copy of
// them, so damage that went unnoticed until the next start would cost the node its whole log.
type values struct {
	mu    sync.Mutex // Held across a write, so that the disk and sound agree.
	sound map[string][]byte
}

// rememberValues reads the values when the store opens. One that is damaged is left for its reader to report.
func (s *store) rememberValues() {
	s.values.sound = map[string][]byte{}
	for _, key := range knownKeys {
		sealed, err := s.db.Get([]byte(key))
		if err != nil {
			continue
		}
		if value, err := unseal(sealed); err == nil {
			s.values.sound[key] = value
		}
	}
}

// read returns nil for a key that was never set.
func (s *store) read(key []byte) ([]byte, error) {
	s.values.mu.Lock()
	defer s.values.mu.Unlock()
	return s.readLocked(key)
}

func (s *store) readLocked(key []byte) ([]byte, error) {
	value, err := s.db.Get(key)
	missing := errors.Is(err, raftboltdb.ErrKeyNotFound)
	if err != nil && !missing {
		return nil, fmt.Errorf("reading %s: %w", s.path, err)
	}
	value, err = unseal(value)
	if err == nil {
		return value, nil
	}
	if sound, known := s.values.sound[string(key)]; known { // No key is ever deleted, so a missing one is damaged.
		poke(s.replaceable)
		return bytes.Clone(sound), nil
	}
	if missing {
		return nil, nil
	}
	return nil, s.damaged("key "+string(key), err)
}

// write does nothing if it would change nothing: raft often stores the term that it already has.
func (s *store) write(key, value []byte) error {
	s.values.mu.Lock()
	defer s.values.mu.Unlock()
	if stored, err := s.readLocked(key); err != nil || bytes.Equal(stored, value) {
		return err
	}
	if err := s.db.Set(key, seal(value, nil)); err != nil {
		return fmt.Errorf("writing %s: %w", s.path, err)
	}
	s.values.sound[string(key)] = bytes.Clone(value)
	return nil
}

// mendValues writes the damaged values again. It returns what was wrong with them, and what kept it from that.
func (s *store) mendValues() (damage, err error) {
	s.values.mu.Lock()
	defer s.values.mu.Unlock()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil { // That is how bolt reports a bad page, which cannot be written again.
			damage = s.damaged("the page of the term and the vote", fmt.Errorf("%v", cause))
			err = damage
		}
	}()
	for key, value := range s.values.sound {
		sealed, unread := s.db.Get([]byte(key))
		if unread != nil && !errors.Is(unread, raftboltdb.ErrKeyNotFound) {
			continue
		}
		if _, cause := unseal(sealed); cause != nil {
			damage = errors.Join(damage, fmt.Errorf("%s: key %s: %w", s.path, key, cmp.Or(unread, cause)))
			err = errors.Join(err, s.db.Set([]byte(key), seal(value, nil)))
		}
	}
	return damage, err
}
