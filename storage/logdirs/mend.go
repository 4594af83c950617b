package logdirs

import "errors"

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
