package logdirs

import (
	"fmt"
	"sync"
	"syscall"
	"time"
)

const (
	// Records leave free an eighth of a volume, up to maxReserveBytes. Raft's log and snapshots use
	// that, and so do the checkpoints without which no segment can be deleted or truncated.
	reserveDivisor  = 8
	maxReserveBytes = 256 << 20

	// Free space is measured again after this many bytes or this long, whichever comes first.
	maxAllowanceBytes = 4 << 20
	allowanceLifetime = 100 * time.Millisecond

	newReplicaBytes = 16 << 10
)

func reserveOf(totalBytes int64) int64 { return min(totalBytes/reserveDivisor, maxReserveBytes) }

// space rations the free space of one directory.
type space struct {
	measure func() Usage

	mu             sync.Mutex
	measured       time.Time
	allowanceBytes int64 // What may be written before measuring again.
	exhausted      bool  // The allowance is all there is.
}

// Admit must come before records are written to the directory at path. It returns an error that is
// syscall.ENOSPC if they would eat into the reserve.
func (s *Set) Admit(path string, bytes int) error { return s.find(path).admit(bytes) }

// AdmitCopy is Admit for a follower, which may take half of the reserve. On equal volumes it thus
// holds all that its leader took, without which nothing more is committed, read or retired.
func (s *Set) AdmitCopy(path string, bytes int) error {
	d := s.find(path)
	err := d.admit(bytes)
	if err != nil {
		if usage := d.space.measure(); usage.AvailableBytes-int64(bytes) >= reserveOf(usage.TotalBytes)/2 {
			d.writtenBytes.Add(int64(bytes))
			return nil
		}
	}
	return err
}

func (d *dir) admit(bytes int) error {
	if bytes > 0 && !d.space.take(time.Now(), int64(bytes)) {
		return fmt.Errorf("%s has only the space left that is reserved for metadata: %w", d.path, syscall.ENOSPC)
	}
	d.writtenBytes.Add(int64(bytes))
	return nil
}

func (s *space) take(now time.Time, bytes int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.Sub(s.measured) >= allowanceLifetime || bytes > s.allowanceBytes && !s.exhausted {
		usage := s.measure()
		wanted := max(bytes, maxAllowanceBytes)
		s.measured, s.allowanceBytes = now, wanted
		if usage.TotalBytes > 0 { // Otherwise the write will tell.
			s.allowanceBytes = min(wanted, usage.SpareBytes())
		}
		s.exhausted = s.allowanceBytes < wanted
	}
	if bytes > s.allowanceBytes {
		return false
	}
	s.allowanceBytes -= bytes
	return true
}

// roomiest returns the directory for a new replica: of those with room, the one with fewest. One
// that has reached the limit is the last resort.
func (s *Set) roomiest() (*dir, error) {
	if limit := s.limit.Load(); limit != nil {
		if best, err := s.roomiestWithin(limit); err == nil {
			return best, nil
		}
	}
	return s.roomiestWithin(nil)
}

func (s *Set) roomiestWithin(limit *Limit) (best *dir, err error) {
	for _, d := range s.dirs {
		if d.failure != nil || best != nil && d.replicas >= best.replicas || d.checkLimit(time.Now(), limit) != nil {
			continue
		}
		if err = d.admit(newReplicaBytes); err == nil {
			best = d
		}
	}
	switch {
	case best != nil:
		return best, nil
	case err != nil:
		return nil, err
	}
	return nil, s.noneWorks()
}
