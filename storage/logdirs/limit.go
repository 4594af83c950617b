package logdirs

import (
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/tarnlog/tarn/storage/locallog"
)

// nearLimitBytes is the room below which a volume is measured for every write, because other
// directories and programs write to it too.
const nearLimitBytes = 64 << 20

// Usage is a file system's size and use, as df shows them. It is zero where unknown.
type Usage struct{ TotalBytes, UsedBytes, AvailableBytes int64 }

// SpareBytes is what records may still take before they reach the reserve.
func (u Usage) SpareBytes() int64 { return u.AvailableBytes - reserveOf(u.TotalBytes) }

// Limit is a storage quota: it comes before the reserve, and holds only for those who ask.
type Limit struct {
	// Room returns what may still be written to a volume, and whether writes are held back already.
	Room func(Usage) (bytes int64, heldBack bool)
	// Refusal returns the error for a directory whose volume has no room.
	Refusal func(path string, usage Usage) error
}

// gauge tells how near one directory is to the limit.
type gauge struct {
	mu       sync.Mutex
	limit    *Limit
	measured time.Time
	usage    Usage
	// untilWritten is the directory's count of written bytes at which to measure again.
	untilWritten int64
	full         bool
}

// SetLimit sets the limit of every directory. Nil lifts it.
func (s *Set) SetLimit(limit *Limit) { s.limit.Store(limit) }

// CheckLimit returns the limit's refusal if the directory at path has reached it. Whatever has been
// admitted counts, however recently.
func (s *Set) CheckLimit(path string) error {
	limit := s.limit.Load()
	if limit == nil {
		return nil
	}
	return s.find(path).checkLimit(time.Now(), limit)
}

func (d *dir) checkLimit(now time.Time, limit *Limit) error {
	if limit == nil {
		return nil
	}
	g := &d.gauge
	g.mu.Lock()
	defer g.mu.Unlock()
	if written := d.writtenBytes.Load(); g.limit != limit || written >= g.untilWritten || now.Sub(g.measured) >= allowanceLifetime {
		g.limit, g.measured, g.usage, g.untilWritten = limit, now, d.space.measure(), written
		room, _ := limit.Room(g.usage)
		if g.full = g.usage.TotalBytes > 0 && room <= 0; room > nearLimitBytes {
			g.untilWritten += maxAllowanceBytes
		}
	}
	if g.full {
		return limit.Refusal(d.path, g.usage)
	}
	return nil
}

// Short lists the working directories whose writes are held back, by the limit or the reserve.
func (s *Set) Short() []string { return s.shortAfter(func(Usage) int64 { return 0 }) }

// crowdedBytes is how near to holding writes back a large volume is when it counts as crowded. That is several
// seconds of writing at full speed. A small volume is crowded within a fifth of its size.
const crowdedBytes = 4 << 30

// Crowded lists the working directories that are short, or soon will be.
func (s *Set) Crowded() []string {
	return s.shortAfter(func(usage Usage) int64 { return min(usage.TotalBytes/5, crowdedBytes) })
}

// shortAfter lists the directories that would be short if so many more bytes were written.
func (s *Set) shortAfter(moreBytes func(Usage) int64) (paths []string) {
	limit := s.limit.Load()
	for _, d := range s.working() {
		usage := d.space.measure()
		more := moreBytes(usage)
		usage.UsedBytes += more
		usage.AvailableBytes -= more
		short := usage.SpareBytes() < maxAllowanceBytes
		if limit != nil && !short {
			_, short = limit.Room(usage)
		}
		if short && usage.TotalBytes > 0 {
			paths = append(paths, d.path)
		}
	}
	return paths
}

// Volume is a file system that holds working directories.
type Volume struct {
	Dirs []string
	Usage
}

// Volumes measures the file systems, in the order of their first directories.
func (s *Set) Volumes() (volumes []Volume) {
	var devices []uint64
	for _, d := range s.working() {
		if i := slices.Index(devices, d.device); i >= 0 && d.device != 0 {
			volumes[i].Dirs = append(volumes[i].Dirs, d.path)
		} else {
			devices, volumes = append(devices, d.device), append(volumes, Volume{Dirs: []string{d.path}, Usage: d.space.measure()})
		}
	}
	return volumes
}

// Activity returns counts that rise when bytes are admitted, and when replicas come, move or go.
func (s *Set) Activity() (writtenBytes, placements int64) {
	for _, d := range s.dirs {
		writtenBytes += d.writtenBytes.Load()
	}
	return writtenBytes, s.placements.Load()
}

// ReplicasIn lists the replicas that lie in any of the directories.
func (s *Set) ReplicasIn(paths []string) (names []locallog.Name) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, d := range s.replicas {
		if slices.Contains(paths, d.path) {
			names = append(names, name)
		}
	}
	return names
}

func (s *Set) working() []*dir {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.dirs), func(d *dir) bool { return d.failure != nil })
}

func measureUsage(path string) Usage {
	var fs syscall.Statfs_t
	if syscall.Statfs(path, &fs) != nil {
		return Usage{}
	}
	block := uint64(fs.Bsize)
	return Usage{TotalBytes: int64(fs.Blocks * block), UsedBytes: int64((fs.Blocks - fs.Bfree) * block), AvailableBytes: int64(fs.Bavail * block)}
}

// deviceOf returns 0 if it cannot tell.
func deviceOf(path string) uint64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return uint64(info.Sys().(*syscall.Stat_t).Dev) //nolint:unconvert // Its type differs between systems.
}
