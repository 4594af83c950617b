// Package tasks shares the tasks of a Streams application among its members.
//
// Every task is active on exactly one member, and no process has two copies of a task. The members'
// numbers of active tasks differ by at most one. The same members in the same order always get the same result.
package tasks

import "cmp"

// Task processes the partitions of one index, in all the topics that a subtopology reads.
type Task struct {
	Subtopology string
	Partition   int32
}

// Compare orders tasks by subtopology, then by partition.
func (t Task) Compare(other Task) int {
	return cmp.Or(cmp.Compare(t.Subtopology, other.Subtopology), cmp.Compare(t.Partition, other.Partition))
}

// Subtopology is what the assignor knows of one.
type Subtopology struct {
	ID       string
	Tasks    int32
	Stateful bool // Only such tasks have standbys.
}

// Share is the tasks of one member.
type Share struct {
	Active, Standby []Task
}

// Member is one thread of an application.
type Member struct {
	Process string
	// Previous is its share of the last assignment. It may name tasks that are gone.
	Previous Share
}
