package tasks

import (
	"cmp"
	"container/heap"
)

// worker is a member that is being given tasks.
type worker struct {
	Share
	previous Share
	process  *process
	// thread is its place among the members of its process, and index that among all members.
	thread, index int
}

func (w *worker) load() int { return len(w.Active) + len(w.Standby) }

// Before orders members by load. Among equals, the first threads of all processes come before the second
// ones, so that a few tasks do not all go to one process.
func (w *worker) Before(other *worker) bool {
	return cmp.Or(w.load()-other.load(), w.thread-other.thread, w.index-other.index) < 0
}

// process is the members that share a state directory.
type process struct {
	workers queue[*worker]
}

func (p *process) Before(other *process) bool { return p.workers[0].Before(other.workers[0]) }

func enlist(members []Member) (workers []*worker, processes []*process) {
	byID := map[string]*process{}
	for i, member := range members {
		p := byID[member.Process]
		if p == nil {
			p = new(process)
			byID[member.Process] = p
			processes = append(processes, p)
		}
		w := &worker{previous: member.Previous, process: p, thread: len(p.workers), index: i}
		p.workers = append(p.workers, w)
		workers = append(workers, w)
	}
	return workers, processes
}

// idlest gives tasks to the least loaded members. Nothing else may place a task while it is in use.
type idlest struct {
	processes queue[*process]
}

func newIdlest(processes []*process) *idlest {
	all := new(idlest)
	for _, p := range processes {
		heap.Init(&p.workers)
		heap.Push(&all.processes, p)
	}
	return all
}

// place puts a copy of a task on a process that has none. There must be such a process.
func (all *idlest) place(j *job) {
	var passed []*process
	for j.isOn(all.processes[0]) {
		passed = append(passed, heap.Pop(&all.processes).(*process))
	}
	chosen := all.processes[0]
	j.place(chosen.workers[0])
	heap.Fix(&chosen.workers, 0)
	heap.Fix(&all.processes, 0)
	for _, p := range passed {
		heap.Push(&all.processes, p)
	}
}

// queue is a heap.Interface.
type queue[T interface{ Before(T) bool }] []T

func (q queue[T]) Len() int           { return len(q) }
func (q queue[T]) Less(i, j int) bool { return q[i].Before(q[j]) }
func (q queue[T]) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *queue[T]) Push(x any)        { *q = append(*q, x.(T)) }

func (q *queue[T]) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
