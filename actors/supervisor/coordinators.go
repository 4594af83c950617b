package supervisor

import (
	"fmt"
	"maps"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/actors/shell"
)

// CoordinatorKind is the actor that coordinates the partitions of one internal topic.
type CoordinatorKind struct {
	// Name labels the actors' metrics.
	Name string
	// New returns an incarnation of the coordinator of one partition.
	New func(coordinator.PartitionLog) shell.Behavior
	// TopicsDeleted, unless nil, is the message that the coordinators get when a topic is deleted.
	TopicsDeleted any
}

// coordinatorKey names a partition of an internal topic.
type coordinatorKey struct {
	topic string
	index int32
}

type runningCoordinator struct {
	ref *shell.Ref
	log coordinator.PartitionLog
}

// reconcileCoordinators keeps one coordinator for each partition of an internal topic that this
// broker leads, and replaces it at each leader epoch.
func (r *reconciler) reconcileCoordinators(old, view *View, topicsDeleted bool) {
	view.Catalog = view.Catalog.Under(r.ACLPolicy, view.ACLs)
	view.coordinators = map[coordinatorKey]runningCoordinator{}
	leftover := maps.Clone(old.coordinators)
	for name, kind := range r.Coordinators {
		topic := view.TopicByName(name)
		if topic == nil || r.Epoch(view.Image) == 0 {
			continue
		}
		for id, p := range topic.Classic() {
			if p.Leader != r.id {
				continue
			}
			key := coordinatorKey{name, id.Index}
			c, running := leftover[key]
			if running && c.log.ID == id && c.log.Epoch == p.LeaderEpoch {
				delete(leftover, key)
				if topicsDeleted && kind.TopicsDeleted != nil {
					c.ref.Send(kind.TopicsDeleted)
				}
			} else {
				log := coordinator.PartitionLog{ID: id, Epoch: p.LeaderEpoch, Partition: topic.partitions[id.Index]}
				c.log = log
				c.ref = r.Stage.Spawn(kind.Name, coordinator.ErrNotHere, func() shell.Behavior { return kind.New(log) })
			}
			view.coordinators[key] = c
		}
	}
	for key, c := range leftover {
		r.noteRetiring(fmt.Sprintf("coordinator %v", key), c.ref.Stop())
	}
}

// Coordinators are those that a broker runs, in one view, for one internal topic whose machine is an M.
type Coordinators[M coordinator.Machine] struct {
	View  *View
	Topic string
}

// At returns the coordinator of one of the topic's partitions.
func (c Coordinators[M]) At(index int32) coordinator.Handle[M] {
	running, here := c.View.coordinators[coordinatorKey{c.Topic, index}]
	if !here {
		return coordinator.Handle[M]{Err: coordinator.ErrNotHere}
	}
	return coordinator.Handle[M]{Actor: running.ref, Log: running.log}
}

// Of returns the coordinator of a group or a transactional id.
func (c Coordinators[M]) Of(key string) coordinator.Handle[M] {
	topic := c.View.Topic(c.Topic)
	if topic == nil {
		return coordinator.Handle[M]{Err: coordinator.ErrNotHere}
	}
	return c.At(topic.PartitionOfKey(key))
}

// All returns them all.
func (c Coordinators[M]) All() (all []coordinator.Handle[M]) {
	for key := range c.View.coordinators {
		if key.topic == c.Topic {
			all = append(all, c.At(key.index))
		}
	}
	return all
}
