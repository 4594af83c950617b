package streams

import (
	"strconv"
	"time"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/flexible"
	"github.com/tarnlog/tarn/cluster/coordinator/group/streams/tasks"
	"github.com/tarnlog/tarn/cluster/coordinator/group/streams/topology"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

func check(r journal.Record) (string, group.RecordKey, error) {
	return records.Check(r, newMembership(nil).read)
}

// resume takes the groups that have records of their epoch and their topology.
func resume(host *group.Group) group.Membership {
	if host.Stored(records.EpochKey()) == nil || host.Stored(group.RecordKey{Type: topologyType}) == nil {
		return nil
	}
	s := newMembership(host)
	records.Replay(host, s.dirty, s.read)
	for _, m := range s.members {
		s.CountHoldings(&m.MemberOf, 1)
		s.setTimers(m)
	}
	return s
}

// read takes in one record. A member's own must be read before its others, and its holdings are not counted.
func (s *membership) read(key group.RecordKey, r *flexible.Reader) {
	m := s.members[key.Name]
	if m == nil {
		m = newMember(key.Name)
	}
	switch key.Type {
	case topologyType:
		s.topology = topology.Read(r)
	case epochType:
		s.readEpoch(r)
	case targetEpochType:
		s.ReadTargetEpoch(r)
	case memberType:
		m.Profile = readProfile(r)
		s.members[key.Name] = m
	case memberTargetType:
		m.ReadTarget(r, readRoles)
	case memberAssignmentType:
		m.ReadAssignment(r, readRoles)
	}
}

func (s *membership) readEpoch(r *flexible.Reader) {
	s.Epoch, s.basis.topicsHash = r.Int32(), r.Int64()
	r.Tags(flexible.Fields{
		readyTag: func(r *flexible.Reader) { s.basis.ready = r.Int32() >= 0 },
		configsTag: func(r *flexible.Reader) {
			// If the number is missing, the worst outcome is one needless assignment.
			s.basis.standbys, _ = strconv.Atoi(readPairs(r)[standbysConfig])
		},
		emptySinceTag:     func(r *flexible.Reader) { s.emptySince = time.UnixMilli(r.Int64()) },
		endpointsEpochTag: func(r *flexible.Reader) { s.endpoints.epoch = int32(r.Int64()) },
		stopperTag:        func(r *flexible.Reader) { s.stopper = r.CompactString() },
	})
}

func readProfile(r *flexible.Reader) Profile {
	r.CompactNullableString() // The instance id.
	p := Profile{
		Rack: r.CompactNullableString(), ClientID: r.CompactString(), ClientHost: r.CompactString(),
		RebalanceTimeout: r.Millis(), TopologyEpoch: r.Int32(), Process: r.CompactString(),
	}
	if present := r.Int8() > 0; present {
		p.Endpoint = &Endpoint{Host: r.CompactString(), Port: r.Uint16()}
		r.Tags(nil)
	}
	p.Tags = readPairs(r)
	r.Tags(nil)
	return p
}

// readPairs returns nil if there are none.
func readPairs(r *flexible.Reader) (pairs map[string]string) {
	for range r.CompactArrayLen() {
		if pairs == nil {
			pairs = map[string]string{}
		}
		key, value := r.Pair()
		pairs[key] = value
	}
	return pairs
}

// readRoles reads active, standby and warm-up tasks, and drops the last. Those that have no epoch of
// their own get the one given.
func readRoles(r *flexible.Reader, epoch int32) roles {
	set := roles{}
	readTasks(r, set, active, epoch)
	readTasks(r, set, standby, epoch)
	readTasks(r, roles{}, standby, epoch)
	return set
}

func readTasks(r *flexible.Reader, into roles, as capacity, epoch int32) {
	for range r.CompactArrayLen() {
		subtopology, partitions := r.CompactString(), flexible.Array(r, r.Int32)
		var since []int32
		r.Tags(flexible.Fields{0: func(r *flexible.Reader) { since = flexible.Array(r, r.Int32) }})
		for i, partition := range partitions {
			held := role{Task: tasks.Task{Subtopology: subtopology, Partition: partition}, as: as}
			into[held] = epoch
			if i < len(since) {
				into[held] = since[i]
			}
		}
	}
}
