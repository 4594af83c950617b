// Package turn has a lock that may be held while the object store or the quorum answers.
//
// A sync.Mutex would exclude as well. But the virtual time of a simulated cluster stands still while
// a goroutine waits for one, so the answer that its holder awaits would never come.
package turn

import "sync"

// Lock is a sync.Locker that waits on a channel. The zero value is unlocked.
type Lock struct {
	once  sync.Once
	taken chan struct{}
}

// Lock waits until nobody else holds the lock, and takes it.
func (l *Lock) Lock() {
	l.once.Do(func() { l.taken = make(chan struct{}, 1) })
	l.taken <- struct{}{}
}

// Unlock gives up a lock that is held.
func (l *Lock) Unlock() { <-l.taken }
