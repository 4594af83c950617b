package supervisor

import (
	"errors"
	"maps"
	"slices"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/partition"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// reconciler is the actor. It only spawns, stops and sends. It outlives its incarnations, since the actors that
// it has started do.
type reconciler struct {
	*Supervisor
	Crew
	// retiring has the actors that were told to stop and may not have yet, by the name of their
	// folder, which a recreated topic shares.
	retiring map[string]<-chan struct{}
	// unfinished is set while an image is being turned into a view, and stays set if that panics.
	unfinished bool
}

// Start stops the node after a panic. Nobody knows which actors had been started for the view that was not
// published, and starting them again could give two of them the same files.
func (r *reconciler) Start(*shell.Self) {
	if r.unfinished {
		r.broken.Store(true)
		r.Fail(errors.New("the supervisor has panicked, so the node no longer follows the metadata"))
	}
}

func (r *reconciler) Stop() {}

func (r *reconciler) Receive(message any) {
	switch m := message.(type) {
	case *metadata.Image:
		if !r.unfinished {
			r.unfinished = true
			r.reconcile(m)
			r.unfinished = false
			r.behind.Add(-1)
			r.Published()
		}
	case afterApplied:
		m()
	case dismissAll:
		r.dismissAll()
	}
}

// reconcile brings the actors in line with an image, and publishes the view.
func (r *reconciler) reconcile(image *metadata.Image) {
	old := r.View()
	view := &View{Image: image, topics: old.topics, Catalog: old.Catalog, outdated: make(chan struct{})}
	r.settle(view, old)
	r.Preparing(old, view)
	everything := view.Settings != old.Settings || !maps.Equal(image.Nodes, old.Nodes) || image.Format() != old.Format()

	changed := image.TopicsChangedSince(old.Image)
	r.forgetRetired()
	// A new topic may have a deleted one's name, and so its folders. Its actors must know whom to wait for.
	deleted := r.retireDeleted(old, view, changed)
	due := changed
	if everything {
		due = slices.Collect(image.Topics.Keys())
	}
	topics := view.topics.Edit()
	for _, id := range due {
		if described := image.Topics.Get(id); described != nil {
			topics.Set(id, r.reconcileTopic(old, view, described, everything))
			view.Catalog = view.Catalog.With(described.Name, assignor.Topic{ID: id, Partitions: int32(len(described.Partitions))})
		}
	}
	view.topics = topics.Snapshot()
	r.reconcileCoordinators(old, view, deleted)

	r.view.Store(view)
	close(old.outdated)
	for _, id := range changed {
		wakeParkedFetches(old.TopicByID(id), view.TopicByID(id))
	}
}

// retireDeleted stops the actors of the changed topics that no longer exist, and reports whether there were any.
func (r *reconciler) retireDeleted(old, view *View, changed []metadata.TopicID) (deleted bool) {
	for _, id := range changed {
		topic := old.TopicByID(id)
		if topic == nil || view.Topics.Has(id) {
			continue
		}
		for _, p := range topic.partitions {
			r.retire(p, true)
		}
		view.topics = view.topics.Without(id)
		view.Catalog = view.Catalog.Without(id)
		deleted = true
	}
	return deleted
}

// wakeParkedFetches makes the fetches that wait at a partition's former actor look at the new view.
func wakeParkedFetches(before, after *Topic) {
	if before == nil {
		return
	}
	for index, p := range before.partitions {
		if now, _ := after.Partition(int32(index)); p != nil && now != p {
			p.Slot.Committed.Signal()
			p.Slot.Appended.Signal()
		}
	}
}

func (r *reconciler) reconcileTopic(old, view *View, described *metadata.Topic, everything bool) *Topic {
	before := old.topics.Get(described.ID)
	topic := &Topic{Topic: described, partitions: make([]*Partition, len(described.Partitions))}
	topic.leaders.format = view.Format()
	if before != nil {
		copy(topic.partitions, before.partitions)
	}
	if before != nil && described.Diskless && len(described.Partitions) != len(before.Partitions) {
		everything = true // Some of the old partitions may have a new owner.
	}
	if before != nil && view.Settings == old.Settings && maps.Equal(before.Configs, described.Configs) {
		topic.Settings, topic.Rules = before.Settings, before.Rules
	} else {
		everything = true
		topic.Settings = view.Settings.Topic(described.Configs)
		topic.Settings.Diskless = described.Diskless
		topic.Rules = rulesOf(topic.Settings)
	}
	if !r.node.Broker {
		return topic
	}

	common := partition.Assignment{
		Topic: topic.Settings, Broker: view.Settings, NodeEpoch: r.Epoch(view.Image), Partitions: len(described.Partitions),
		Origin: described.Origin,
	}
	if view.OwnersChanged > described.Created {
		common.OwnersChanged = view.OwnersChanged
	}
	for i, p := range described.Partitions {
		index, running := int32(i), topic.partitions[i]
		classic := p.Mode() == metadata.Classic
		assignment := common
		assignment.Partition = p
		if running != nil && running.Mode() != p.Mode() {
			r.retire(running, true)
			running, topic.partitions[i] = nil, nil
		}
		switch {
		case classic && !p.Replicas.Has(r.id):
			r.retire(running, true)
			topic.partitions[i] = nil
		case running != nil && (everything || p != before.Partitions[i]):
			running.Slot.Assignment.Store(&assignment)
			running.ref.Send(msg.Assign{})
		case running != nil:
		// An empty log made before the registration would hide that the real one is missing.
		case common.NodeEpoch != 0 || (classic && r.Holds(LogName(described, index))):
			topic.partitions[i] = r.spawnPartition(described, index, &assignment)
		}
	}
	return topic
}

func (r *reconciler) spawnPartition(topic *metadata.Topic, index int32, assignment *partition.Assignment) *Partition {
	p := &Partition{Slot: &partition.Slot{ID: topic.PartitionID(index), Topic: topic.Name}}
	p.Slot.Vacated = r.retiring[p.folder()]
	p.Slot.Assignment.Store(assignment)
	if p.Mode() == metadata.Diskless {
		p.gate = r.Gate
	}
	p.ref = r.Stage.Spawn("partition", partition.ErrNotLeader, func() shell.Behavior { return r.Partition(p.Slot) })
	return p
}

// retire stops a partition's actor, if it has one, without waiting for it.
func (r *reconciler) retire(p *Partition, removeFiles bool) {
	if p == nil {
		return
	}
	p.Slot.Removed.Store(removeFiles)
	stopped := p.ref.Stop()
	if removeFiles && p.Mode() == metadata.Diskless {
		stopped = afterFlushes(p.Slot, stopped)
	}
	r.noteRetiring(p.folder(), stopped)
}

// afterFlushes closes once a stopped actor's writes have been answered. Until then a classic successor must take none:
// if the partition turned diskless again, an earlier write of the same producer could be committed after them.
func afterFlushes(slot *partition.Slot, stopped <-chan struct{}) <-chan struct{} {
	flushed := make(chan struct{})
	go func() {
		<-stopped
		slot.Flushing.Wait()
		close(flushed)
	}()
	return flushed
}

func (r *reconciler) noteRetiring(name string, stopped <-chan struct{}) {
	if earlier := r.retiring[name]; earlier != nil {
		both, later := make(chan struct{}), stopped
		go func() { <-earlier; <-later; close(both) }()
		stopped = both
	}
	r.retiring[name] = stopped
}

func (r *reconciler) forgetRetired() {
	maps.DeleteFunc(r.retiring, func(_ string, stopped <-chan struct{}) bool {
		select {
		case <-stopped:
			return true
		default:
			return false
		}
	})
}

// dismissAll stops every actor of the view, and waits for them.
func (r *reconciler) dismissAll() {
	view := r.View()
	for _, c := range view.coordinators {
		<-c.ref.Stop()
	}
	for p := range view.Local() {
		r.retire(p, false)
	}
	for _, stopped := range r.retiring {
		<-stopped
	}
}
