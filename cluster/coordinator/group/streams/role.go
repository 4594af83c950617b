package streams

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/group/epochs"
	"github.com/tarnlog/tarn/cluster/coordinator/group/streams/tasks"
)

// capacity is the way in which a task is held.
type capacity int8

const (
	active capacity = iota
	standby
	// stateDirectory is never assigned. It is the claim that comes with either of the others.
	stateDirectory
)

// role is a task in some capacity. It is the unit that package epochs hands over.
type role struct {
	tasks.Task
	as      capacity
	process string // Set only in the claim on a state directory.
}

// roles is a set of roles, each with the member epoch from which it has been held.
type roles = epochs.HoldingsOf[role]

// Compare puts active tasks before standbys.
func (r role) Compare(other role) int {
	return cmp.Or(cmp.Compare(r.as, other.as), r.Task.Compare(other.Task))
}

// claims keeps a task from being active on two members. It also keeps it from being on two members of one
// process in any capacity, since they would use the same state directory.
func (m *member) claims(r role) []role {
	directory := role{Task: r.Task, as: stateDirectory, process: m.Process}
	if r.as == active {
		return []role{directory, r}
	}
	return []role{directory}
}

// rolesIn lists a share's roles, sorted if its tasks are.
func rolesIn(share tasks.Share) (list []role) {
	for _, task := range share.Active {
		list = append(list, role{Task: task, as: active})
	}
	for _, task := range share.Standby {
		list = append(list, role{Task: task, as: standby})
	}
	return list
}

func shareOf(list []role) (share tasks.Share) {
	for _, r := range list {
		if r.as == active {
			share.Active = append(share.Active, r.Task)
		} else {
			share.Standby = append(share.Standby, r.Task)
		}
	}
	return share
}

// assignmentOf gathers sorted roles under their subtopologies. Neither of its lists is nil.
func assignmentOf(list []role) Assignment {
	share := shareOf(list)
	return Assignment{Active: bySubtopology(share.Active), Standby: bySubtopology(share.Standby)}
}

func bySubtopology(sorted []tasks.Task) []kmsg.TaskIDs {
	gathered := []kmsg.TaskIDs{}
	for _, task := range sorted {
		if len(gathered) == 0 || gathered[len(gathered)-1].SubtopologyID != task.Subtopology {
			gathered = append(gathered, kmsg.TaskIDs{SubtopologyID: task.Subtopology})
		}
		last := &gathered[len(gathered)-1]
		last.Partitions = append(last.Partitions, task.Partition)
	}
	return gathered
}

// roles returns the assignment as a set without epochs, or nil if it is nil itself.
func (a *Assignment) roles() roles {
	if a == nil {
		return nil
	}
	set := roles{}
	for as, list := range [][]kmsg.TaskIDs{active: a.Active, standby: a.Standby} {
		for _, ids := range list {
			for _, partition := range ids.Partitions {
				set[role{Task: tasks.Task{Subtopology: ids.SubtopologyID, Partition: partition}, as: capacity(as)}] = 0
			}
		}
	}
	return set
}
