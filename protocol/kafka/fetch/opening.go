package fetch

import (
	"errors"
	"slices"
	"time"

	"github.com/tarnlog/tarn/actors/msg"
)

// A partition whose log is being opened is left out of a fetch, so that it holds up no other. Its beacon
// signals when it has opened.

// openingPatience is how long a full fetch that has nothing else to tell waits for such a partition.
const openingPatience = 2 * time.Second

// mustNameAll reports whether the reply has to name every partition. Java's consumer drops the reply to a
// full fetch that does not.
func (f *fetching) mustNameAll() bool {
	return !f.isFollower() && f.request.SessionEpoch <= openingEpoch
}

// leaveOutIfOpening forgets the answer of an entry that has just been read, if its log is not open yet.
func (f *fetching) leaveOutIfOpening(e *entry) {
	e.opening = e.err != nil && errors.Is(e.err, msg.ErrOpening)
	if e.opening {
		e.forget()
	}
}

// settleOpening gives the partitions that were left out an answer, where the reply needs one.
func (f *fetching) settleOpening() {
	isOpening := func(e *entry) bool { return e.opening }
	if !f.mustNameAll() || !slices.ContainsFunc(f.session.entries, isOpening) {
		return
	}
	timeout := time.After(openingPatience - time.Since(f.Received))
	for f.bytes == 0 && !f.urgent && slices.ContainsFunc(f.session.entries, isOpening) && f.awaitSignal(timeout) {
		f.readLit()
	}
	for _, e := range f.session.entries {
		if e.opening {
			e.read, e.err = true, msg.ErrOpening
		}
	}
}

// awaitSignal reports whether one of the partitions signalled in time.
func (f *fetching) awaitSignal(timeout <-chan time.Time) bool {
	select {
	case <-f.session.wake:
		return true
	case <-timeout:
	case <-f.Conn.Reading.Done():
	}
	return false
}
