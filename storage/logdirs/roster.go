package logdirs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/tarnlog/tarn/storage/datadir"
	"github.com/tarnlog/tarn/storage/locallog"
)

// Each directory keeps a roster of its replicas. A replica is entered only once no crash can take
// its folder. So one that is on a roster and not on disk has been removed behind the broker's back,
// while one that is on neither may simply never have been created.

// replicaID is a replica's name without the topic's, which a roster leaves out.
type replicaID struct {
	topic     [16]byte
	partition int32
}

func idOf(name locallog.Name) replicaID { return replicaID{name.TopicID, name.Partition} }

// roster is what a Set knows of one directory's roster. The Set's lock guards it.
type roster struct {
	// found is what the roster listed at start-up, and unreadable says that there is no telling.
	found      map[replicaID]bool
	unreadable bool
	// entered has the replicas that lie in the directory and are durable there.
	entered map[locallog.Name]bool
	// outdated says that replicas have come or gone since the file was written.
	outdated bool
}

// strike takes a replica off the roster.
func (r *roster) strike(name locallog.Name) {
	delete(r.entered, name)
	r.outdated = true
}

// list returns the directory's replicas, and reads its roster.
//
// If both files that hold a replica's topic id are damaged, its folder would be passed over, or deleted as
// that of a deleted topic. So it takes the id of the one replica on the roster that it can be.
func (d *dir) list() ([]locallog.Name, error) {
	names, err := locallog.List(d.path)
	d.loadRoster(names)
	if err != nil || len(d.roster.entered) == len(d.roster.found) {
		return names, err
	}
	missing := maps.Clone(d.roster.found)
	for _, name := range names {
		delete(missing, idOf(name))
	}
	doubtful, err := locallog.Unlabelled(d.path)
	doubtful = slices.DeleteFunc(doubtful, func(name locallog.Name) bool { return d.roster.entered[name] })
	if err != nil || len(doubtful) != 1 {
		return names, err
	}
	name := doubtful[0]
	maps.DeleteFunc(missing, func(id replicaID, _ bool) bool { return id.partition != name.Partition })
	candidates := slices.Collect(maps.Keys(missing))
	if len(candidates) != 1 {
		return names, nil
	}
	name.TopicID = candidates[0].topic
	if err := locallog.Relabel(d.path, name); err != nil {
		return names, err
	}
	names, err = locallog.List(d.path)
	d.loadRoster(names)
	return names, err
}

// loadRoster reads the roster of a directory whose replicas have been listed.
func (d *dir) loadRoster(present []locallog.Name) {
	stored, err := d.claim.ReadRoster()
	r := roster{found: map[replicaID]bool{}, unreadable: err != nil, entered: map[locallog.Name]bool{}}
	for topic, partitions := range stored {
		for _, partition := range partitions {
			r.found[replicaID{topic, partition}] = true
		}
	}
	for _, name := range present {
		if r.found[idOf(name)] {
			r.entered[name] = true
		}
	}
	r.outdated = r.unreadable || len(r.entered) != len(r.found)
	d.roster = r
}

// Vanished reports whether a replica that is not on disk was there in an earlier run. Beside a
// roster that cannot be read, any may have been.
func (s *Set) Vanished(name locallog.Name) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.replicas[name] != nil {
		return false
	}
	for _, d := range s.dirs {
		if d.roster.unreadable || d.roster.found[idOf(name)] {
			return true
		}
	}
	return false
}

// checkStillThere keeps a log that is opened again in this run from starting empty.
func (s *Set) checkStillThere(name locallog.Name, path string) error {
	s.mu.Lock()
	entered := s.find(path).roster.entered[name]
	s.mu.Unlock()
	if !entered {
		return nil
	}
	exists, err := locallog.Exists(path, name)
	if err == nil && !exists {
		return fmt.Errorf("the replica %s has been removed from %s", name, path)
	}
	return err
}

// UpdateRosters brings the working directories' rosters up to date. That strikes vanished replicas
// off, so the cluster must have been told of those. It waits for the disk, stops early if ctx ends,
// and must not run beside itself.
func (s *Set) UpdateRosters(ctx context.Context) (err error) {
	for _, d := range s.working() {
		err = errors.Join(err, s.updateRoster(ctx, d))
	}
	return err
}

func (s *Set) updateRoster(ctx context.Context, d *dir) error {
	newcomers, outdated := s.beginUpdate(d)
	if !outdated {
		return nil
	}
	var established []locallog.Name
	var failure error
	for _, name := range newcomers {
		if ctx.Err() != nil {
			break
		}
		err := locallog.Establish(d.path, name)
		if err == nil {
			established = append(established, name)
		} else if !errors.Is(err, fs.ErrNotExist) { // Otherwise it is placed, and not created yet.
			failure = err
		}
	}
	err := datadir.Sync(d.path)
	if err == nil {
		err = d.claim.WriteRoster(s.enter(d, established))
	}
	if err != nil || len(established) < len(newcomers) {
		s.mu.Lock()
		d.roster.outdated = true
		s.mu.Unlock()
	}
	return errors.Join(failure, err)
}

// beginUpdate reports whether a roster is outdated, and lists the replicas that it lacks.
func (s *Set) beginUpdate(d *dir) (newcomers []locallog.Name, outdated bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !d.roster.outdated {
		return nil, false
	}
	d.roster.outdated = false
	for name, holder := range s.replicas {
		if holder == d && !d.roster.entered[name] {
			newcomers = append(newcomers, name)
		}
	}
	return newcomers, true
}

// enter adds replicas to a roster, unless they have left the directory meanwhile, and returns it.
func (s *Set) enter(d *dir, names []locallog.Name) datadir.Roster {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		if s.replicas[name] == d {
			d.roster.entered[name] = true
		}
	}
	all := datadir.Roster{}
	for name := range d.roster.entered {
		all[name.TopicID] = append(all[name.TopicID], name.Partition)
	}
	return all
}
