package tasks

import (
	"cmp"
	"slices"
)

// Sticky returns each member's share, sorted. A task stays where it was unless balance requires otherwise, and
// one that must move goes to a member that had it as a standby if that has room. A stateful task gets
// the given number of standbys, or as many as there are other processes.
func Sticky(subtopologies []Subtopology, members []Member, standbys int) []Share {
	if len(members) == 0 {
		return nil
	}
	workers, processes := enlist(members)
	jobs := jobsOf(subtopologies, workers)
	placeActive(jobs, workers, processes)
	placeStandbys(jobs, workers, processes, min(standbys, len(processes)-1))

	shares := make([]Share, len(workers))
	for i, w := range workers {
		slices.SortFunc(w.Active, Task.Compare)
		slices.SortFunc(w.Standby, Task.Compare)
		shares[i] = w.Share
	}
	return shares
}

// job is a task that is being placed.
type job struct {
	Task
	stateful  bool
	lastOwner *worker   // Nil if it was not active on any of these members.
	lastWarm  []*worker // The members that had it as a standby.
	hosts     []*process
}

// jobsOf lists the tasks in order of subtopology.
func jobsOf(subtopologies []Subtopology, workers []*worker) (jobs []*job) {
	byTask := map[Task]*job{}
	for _, subtopology := range subtopologies {
		for partition := range subtopology.Tasks {
			j := &job{Task: Task{subtopology.ID, partition}, stateful: subtopology.Stateful}
			jobs = append(jobs, j)
			byTask[j.Task] = j
		}
	}
	for _, w := range workers {
		for _, task := range w.previous.Active {
			if j := byTask[task]; j != nil {
				j.lastOwner = w
			}
		}
		for _, task := range w.previous.Standby {
			if j := byTask[task]; j != nil {
				j.lastWarm = append(j.lastWarm, w)
			}
		}
	}
	return jobs
}

// place gives a member a copy of the task. The first copy is the active one.
func (j *job) place(w *worker) {
	if len(j.hosts) == 0 {
		w.Active = append(w.Active, j.Task)
	} else {
		w.Standby = append(w.Standby, j.Task)
	}
	j.hosts = append(j.hosts, w.process)
}

func (j *job) isOn(p *process) bool { return slices.Contains(j.hosts, p) }

// warmest returns the least loaded member that has the task's state, on a process that has no copy of it yet.
// It returns nil if there is none.
func (j *job) warmest() (best *worker) {
	consider := func(w *worker) {
		if w != nil && !j.isOn(w.process) && (best == nil || w.load() < best.load()) {
			best = w
		}
	}
	for _, w := range j.lastWarm {
		consider(w)
	}
	consider(j.lastOwner)
	return best
}

// byPartition returns the jobs in an order that takes from each subtopology in turn. So a member that may keep only
// some of its tasks keeps some of each subtopology's, whose costs can differ widely.
func byPartition(jobs []*job) []*job {
	return slices.SortedStableFunc(slices.Values(jobs), func(a, b *job) int { return cmp.Compare(a.Partition, b.Partition) })
}

func placeActive(jobs []*job, workers []*worker, processes []*process) {
	// Every member gets the even share, and as many as there are tasks left over get one more.
	even, leftOver := len(jobs)/len(workers), len(jobs)%len(workers)
	offer := func(j *job, w *worker) {
		if w == nil || w.load() > even || w.load() == even && leftOver == 0 {
			return
		}
		if w.load() == even {
			leftOver--
		}
		j.place(w)
	}
	interleaved := byPartition(jobs)
	for _, j := range interleaved {
		offer(j, j.lastOwner)
	}
	for _, j := range interleaved {
		if len(j.hosts) == 0 {
			offer(j, j.warmest())
		}
	}
	idle := newIdlest(processes)
	for _, j := range jobs {
		if len(j.hosts) == 0 {
			idle.place(j)
		}
	}
}

func placeStandbys(jobs []*job, workers []*worker, processes []*process, standbys int) {
	stateful := slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return !j.stateful })
	total := len(jobs) + standbys*len(stateful)
	fairShare := (total + len(workers) - 1) / len(workers)
	for _, j := range byPartition(stateful) {
		for len(j.hosts) <= standbys {
			w := j.warmest()
			if w == nil || w.load() >= fairShare {
				break
			}
			j.place(w)
		}
	}
	idle := newIdlest(processes)
	for _, j := range stateful {
		for len(j.hosts) <= standbys {
			idle.place(j)
		}
	}
}
