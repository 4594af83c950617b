// Package logdirs keeps track of a broker's log.dirs: which of them work, which holds each
// replica, and whether they have room for more records.
package logdirs

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tarnlog/tarn/storage/datadir"
	"github.com/tarnlog/tarn/storage/locallog"
)

// Set is a broker's log directories. It is safe for concurrent use.
type Set struct {
	// SecondCopies says where Open has set aside the replicas that another directory also held.
	SecondCopies []string

	unclean    atomic.Bool
	limit      atomic.Pointer[Limit]
	placements atomic.Int64

	mu       sync.Mutex
	dirs     []*dir
	replicas map[locallog.Name]*dir
}

type dir struct {
	path     string
	claim    *datadir.Dir // Nil if it could not be claimed.
	failure  error
	replicas int
	space    space
	roster   roster

	device       uint64
	writtenBytes atomic.Int64
	gauge        gauge
}

// Status describes one log directory.
type Status struct {
	Path                    string // Absolute.
	Failure                 error
	TotalBytes, UsableBytes int64
}

// Open lists the replicas in the claimed directories. It fails if none of them works.
func Open(claimed []*datadir.Dir, failed map[string]error) (*Set, error) {
	s := &Set{replicas: map[locallog.Name]*dir{}}
	for _, claim := range claimed {
		d := &dir{path: absolute(claim.Path), claim: claim}
		d.device = deviceOf(d.path)
		d.space.measure = func() Usage { return measureUsage(d.path) }
		s.dirs = append(s.dirs, d)
		var names []locallog.Name
		names, d.failure = d.list()
		for _, name := range names {
			if err := s.add(name, d); err != nil {
				return nil, err
			}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(failed)) {
		s.dirs = append(s.dirs, &dir{path: absolute(path), failure: failed[path]})
	}
	if len(s.working()) == 0 {
		return nil, s.noneWorks()
	}
	return s, nil
}

func (s *Set) add(name locallog.Name, d *dir) error {
	other := s.replicas[name]
	if other == nil {
		s.assign(name, d)
		return nil
	}
	kept, stray, err := locallog.Resolve(name, other.path, d.path)
	if err != nil {
		return err
	}
	if kept == d.path {
		s.assign(name, d)
	} else {
		d.roster.strike(name)
	}
	if stray == "" {
		return nil
	}
	path, err := moveToStrays(stray, name)
	if err != nil {
		return fmt.Errorf("set aside the second copy of %s: %w", name, err)
	}
	s.SecondCopies = append(s.SecondCopies, path)
	return nil
}

// Replicas lists the replicas on disk.
func (s *Set) Replicas() []locallog.Name {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.replicas))
}

// Holds reports whether a replica is on disk.
func (s *Set) Holds(name locallog.Name) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.replicas[name] != nil
}

// Place returns the directory of a replica. A new one goes where there are fewest, if there is room.
// It fails for a replica whose folder has been removed in this run.
func (s *Set) Place(name locallog.Name) (string, error) {
	path, err := s.place(name)
	if err != nil {
		return path, err
	}
	return path, s.checkStillThere(name, path)
}

func (s *Set) place(name locallog.Name) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := s.replicas[name]
	if d == nil {
		var err error
		if d, err = s.roomiest(); err != nil {
			return "", err
		}
		s.assign(name, d)
	}
	return d.path, d.failure
}

// Moved notes that a replica now lies in the directory at path.
func (s *Set) Moved(name locallog.Name, path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.assign(name, s.find(path))
}

// Remove deletes a closed replica.
func (s *Set) Remove(name locallog.Name) error {
	s.mu.Lock()
	d := s.replicas[name]
	s.assign(name, nil)
	s.mu.Unlock()
	if d == nil {
		return nil
	}
	return locallog.Remove(d.path, name)
}

// Check looks whether each directory is still there, and returns those that have newly failed.
// A failed directory stays failed.
func (s *Set) Check() (failed []Status) {
	for _, d := range s.working() {
		if err := d.claim.Check(); err != nil {
			failed = append(failed, Status{Path: d.path, Failure: s.fail(d, err)})
		}
	}
	return failed
}

// fail takes a directory out of use, and returns its failure.
func (s *Set) fail(d *dir, cause error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	d.failure = fmt.Errorf("log directory failed: %w", cause)
	return d.failure
}

// Describe returns the status of each directory. Sizes are -1 where unknown.
func (s *Set) Describe() []Status {
	s.mu.Lock()
	all := make([]Status, len(s.dirs))
	for i, d := range s.dirs {
		all[i] = Status{Path: d.path, Failure: d.failure, TotalBytes: -1, UsableBytes: -1}
	}
	s.mu.Unlock()
	for i := range all {
		if all[i].Failure != nil {
			continue
		}
		if usage := measureUsage(all[i].Path); usage.TotalBytes > 0 {
			all[i].TotalBytes, all[i].UsableBytes = usage.TotalBytes, usage.AvailableBytes
		}
	}
	return all
}

// IDs returns the ids of the working directories, and whether those are all of them.
func (s *Set) IDs() (ids [][16]byte, all bool) {
	for _, d := range s.working() {
		ids = append(ids, d.claim.ID)
	}
	return ids, len(ids) == len(s.dirs)
}

// CleanEpoch returns the broker epoch that last shut down cleanly in every working directory, or -1.
func (s *Set) CleanEpoch() int64 {
	var epochs []int64
	for _, d := range s.working() {
		epochs = append(epochs, d.claim.CleanEpoch())
	}
	if len(slices.Compact(epochs)) != 1 {
		return -1
	}
	return epochs[0]
}

// MarkRunning must come before any record is written.
func (s *Set) MarkRunning() error { return s.each((*datadir.Dir).MarkRunning) }

// MarkUnclean notes that a log could not be synced, so that MarkClean does nothing.
func (s *Set) MarkUnclean() { s.unclean.Store(true) }

// MarkClean records a clean shutdown, once every log is closed.
func (s *Set) MarkClean(epoch int64) error {
	if _, all := s.IDs(); !all || s.unclean.Load() {
		return nil
	}
	return s.each(func(claim *datadir.Dir) error { return claim.MarkClean(epoch) })
}

func (s *Set) each(do func(*datadir.Dir) error) (err error) {
	for _, d := range s.working() {
		err = errors.Join(err, do(d.claim))
	}
	return err
}

func (s *Set) assign(name locallog.Name, d *dir) {
	s.placements.Add(1)
	if old := s.replicas[name]; old != nil {
		old.replicas--
		old.roster.strike(name)
		delete(s.replicas, name)
	}
	if d != nil {
		d.replicas++
		d.roster.outdated = d.roster.outdated || !d.roster.entered[name]
		s.replicas[name] = d
	}
}

func (s *Set) find(path string) *dir {
	return s.dirs[slices.IndexFunc(s.dirs, func(d *dir) bool { return d.path == path })]
}

func (s *Set) noneWorks() error {
	var causes error
	for _, d := range s.dirs {
		causes = errors.Join(causes, d.failure)
	}
	return fmt.Errorf("none of log.dirs can be used: %w", causes)
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}
