package logdirs

import (
	"errors"
	"path/filepath"

	"github.com/tarnlog/tarn/storage/locallog"
)

// Mend writes the working directories' own files again where they are damaged, and tells rewritten of
// each. A roster is written by the next UpdateRosters.
func (s *Set) Mend(rewritten func(path string, cause error)) (err error) {
	for _, d := range s.working() {
		err = errors.Join(err, d.claim.Mend(rewritten))
		path, damage := d.claim.RosterDamage()
		if damage == nil {
			continue
		}
		s.mu.Lock()
		d.roster.outdated = true
		s.mu.Unlock()
		rewritten(path, damage)
	}
	return err
}

var errDamagedLabel = errors.New("its topic id is damaged")

// MendLabels takes in the replicas that locallog.Mislabelled finds, and tells rewritten of each. Until then
// such a replica is missing from the set, or passes for that of a deleted topic. No log may be open yet.
// A directory in which this fails has failed, and it is an error only if that leaves none.
func (s *Set) MendLabels(idOf func(topic string) ([16]byte, bool), rewritten func(path string, cause error)) error {
	for _, d := range s.working() {
		if err := s.mendLabelsIn(d, idOf, rewritten); err != nil {
			_ = s.fail(d, err)
		}
	}
	if len(s.working()) == 0 {
		return s.noneWorks()
	}
	return nil
}

func (s *Set) mendLabelsIn(d *dir, idOf func(string) ([16]byte, bool), rewritten func(string, error)) error {
	names, err := locallog.Mislabelled(d.path, idOf)
	if err != nil {
		return err
	}
	for _, name := range names {
		if s.Holds(name) {
			continue
		}
		if err := locallog.Relabel(d.path, name); err != nil {
			return err
		}
		s.rename(name, d)
		rewritten(filepath.Join(d.path, name.String()), errDamagedLabel)
	}
	return nil
}

// rename enters a folder of a directory under its true name, in place of any that it was listed under.
func (s *Set) rename(name locallog.Name, d *dir) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for listed, holder := range s.replicas {
		if holder == d && listed.Topic == name.Topic && listed.Partition == name.Partition {
			s.assign(listed, nil)
		}
	}
	s.assign(name, d)
}
