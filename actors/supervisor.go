package actors

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tarnlog/tarn/actors/controller"
	"github.com/tarnlog/tarn/actors/fetcher"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/partition"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/group/assignor"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/batch"
)

// supervisor is the state of the work in this file, which runs inside raft's Apply, so that a
// topic's actors exist by the time its creator hears of it. It only spawns, stops and sends.
type supervisor struct {
	// retiring has the actors that were told to stop and may not have yet, by the name of their
	// folder, which a recreated topic shares.
	retiring map[string]<-chan struct{}
}

// observer hears from the replicated state.
type observer struct{ *System }

func (o observer) IndexMoved(id metadata.PartitionID) {
	if p, err := o.View().TopicByID(id.Topic).Partition(id.Index); err == nil {
		p.slot.Committed.Signal()
	}
}

func (o observer) MetadataChanged(image *metadata.Image) {
	o.reconcile(image)
	o.controller.Send(controller.MetadataChanged{})
}

// reconcile brings the actors in line with an image, and publishes the view.
func (s *System) reconcile(image *metadata.Image) {
	old := s.View()
	view := &View{Image: image, topics: old.topics, catalog: old.catalog, outdated: make(chan struct{})}
	s.settle(view, old)
	if view.Settings != old.Settings {
		now := time.Now()
		s.env.LeaderRate.SetRate(now, settings.LeaderReplicationThrottledRate.Of(view.Settings))
		s.env.FollowerRate.SetRate(now, settings.FollowerReplicationThrottledRate.Of(view.Settings))
		s.env.MoveRate.SetRate(now, settings.ReplicaAlterLogDirsIOMaxBytesPerSecond.Of(view.Settings))
	}
	s.governor.Update(image, view.Settings, s.membership.Epoch(image))
	everything := view.Settings != old.Settings || !maps.Equal(image.Nodes, old.Nodes)

	changed := image.TopicsChangedSince(old.Image)
	s.forgetRetired()
	// A new topic may have a deleted one's name, and so its folders. Its actors must know whom to wait for.
	deleted := s.retireDeleted(old, view, changed)
	due := changed
	if everything {
		due = slices.Collect(image.Topics.Keys())
	}
	topics := view.topics.Edit()
	for _, id := range due {
		if described := image.Topics.Get(id); described != nil {
			topics.Set(id, s.reconcileTopic(old, view, described, everything))
			view.catalog = view.catalog.With(described.Name, assignor.Topic{ID: id, Partitions: int32(len(described.Partitions))})
		}
	}
	view.topics = topics.Snapshot()
	s.reconcileCoordinators(old, view, deleted)

	s.view.Store(view)
	if old.outdated != nil {
		close(old.outdated)
	}
	for _, id := range changed {
		wakeParkedFetches(old.TopicByID(id), view.TopicByID(id))
	}
}

// retireDeleted stops the actors of the changed topics that no longer exist, and reports whether there were any.
func (s *System) retireDeleted(old, view *View, changed []metadata.TopicID) (deleted bool) {
	for _, id := range changed {
		topic := old.TopicByID(id)
		if topic == nil || view.Topics.Has(id) {
			continue
		}
		for _, p := range topic.partitions {
			s.retire(p, true)
		}
		view.topics = view.topics.Without(id)
		view.catalog = view.catalog.Without(id)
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
			p.slot.Committed.Signal()
			p.slot.Appended.Signal()
		}
	}
}

func (s *System) reconcileTopic(old, view *View, described *metadata.Topic, everything bool) *Topic {
	before := old.topics.Get(described.ID)
	topic := &Topic{Topic: described, partitions: make([]*Partition, len(described.Partitions))}
	if before != nil {
		copy(topic.partitions, before.partitions)
	}
	if before != nil && view.Settings == old.Settings && maps.Equal(before.Configs, described.Configs) {
		topic.Settings, topic.Rules = before.Settings, before.Rules
	} else {
		topic.Settings, everything = view.Settings.Topic(described.Configs), true
		topic.Settings.Diskless = described.Diskless
		topic.Rules = rulesOf(topic.Settings)
	}
	if !s.node.Broker {
		return topic
	}

	common := partition.Assignment{Topic: topic.Settings, Broker: view.Settings, NodeEpoch: s.membership.Epoch(view.Image)}
	if view.OwnersChanged > described.Created {
		common.OwnersChanged = view.OwnersChanged
	}
	for i, p := range described.Partitions {
		index, running := int32(i), topic.partitions[i]
		assignment := common
		assignment.Partition = p
		switch {
		case !described.Diskless && !p.Replicas.Has(s.id):
			s.retire(running, true)
			topic.partitions[i] = nil
		case running != nil && (everything || p != before.Partitions[i]):
			running.slot.Assignment.Store(&assignment)
			running.ref.Send(msg.Assign{})
		case running != nil:
		// An empty log made before the registration would hide that the real one is missing.
		case common.NodeEpoch != 0 || (!described.Diskless && s.config.Dirs.Holds(logName(described, index))):
			topic.partitions[i] = s.spawnPartition(described, index, &assignment)
		}
	}
	return topic
}

func (s *System) spawnPartition(topic *metadata.Topic, index int32, assignment *partition.Assignment) *Partition {
	p := &Partition{slot: &partition.Slot{ID: topic.PartitionID(index), Topic: topic.Name}}
	p.slot.Vacated = s.supervisor.retiring[p.folder()]
	p.slot.Assignment.Store(assignment)
	if topic.Diskless {
		p.gate = s.gate
	}
	p.ref = s.stage.Spawn("partition", partition.ErrNotLeader, func() shell.Behavior { return partition.New(&s.env, p.slot) })
	return p
}

func (p *Partition) folder() string { return fmt.Sprintf("%s-%d", p.slot.Topic, p.slot.ID.Index) }

// retire stops a partition's actor, if it has one, without waiting for it.
func (s *System) retire(p *Partition, removeFiles bool) {
	if p != nil {
		p.slot.Removed.Store(removeFiles)
		s.noteRetiring(p.folder(), p.ref.Stop())
	}
}

func (s *System) noteRetiring(name string, stopped <-chan struct{}) {
	if s.supervisor.retiring == nil {
		s.supervisor.retiring = map[string]<-chan struct{}{}
	}
	if earlier := s.supervisor.retiring[name]; earlier != nil {
		both, later := make(chan struct{}), stopped
		go func() { <-earlier; <-later; close(both) }()
		stopped = both
	}
	s.supervisor.retiring[name] = stopped
}

func (s *System) forgetRetired() {
	maps.DeleteFunc(s.supervisor.retiring, func(_ string, stopped <-chan struct{}) bool {
		select {
		case <-stopped:
			return true
		default:
			return false
		}
	})
}

// stopSupervised waits for every actor that reconcile started. The state must be unobserved.
func (s *System) stopSupervised() {
	view := s.View()
	for _, c := range view.coordinators {
		<-c.ref.Stop()
	}
	for p := range view.local() {
		s.retire(p, false)
	}
	for _, stopped := range s.supervisor.retiring {
		<-stopped
	}
	s.fetchers.mu.Lock()
	defer s.fetchers.mu.Unlock()
	for _, ref := range s.fetchers.byLeader {
		<-ref.Stop()
	}
}

// fetchers has one actor for each broker that this one has followed.
type fetchers struct {
	mu       sync.Mutex
	byLeader map[metadata.NodeID]*shell.Ref
}

func (s *System) fetcherFrom(leader metadata.NodeID) msg.Receiver {
	f := &s.fetchers
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byLeader == nil {
		f.byLeader = map[metadata.NodeID]*shell.Ref{}
	}
	if f.byLeader[leader] == nil {
		config := s.fetcherConfig(leader)
		f.byLeader[leader] = s.stage.Spawn("fetcher", fetcher.ErrStopped, func() shell.Behavior { return fetcher.New(config) })
	}
	return f.byLeader[leader]
}

func (s *System) salvageFrom(
	ctx context.Context, broker metadata.NodeID, id metadata.PartitionID, from batch.Offset,
) ([]byte, error) {
	return fetcher.Salvage(ctx, s.fetcherConfig(broker), id, from)
}

func (s *System) fetcherConfig(broker metadata.NodeID) fetcher.Config {
	return fetcher.Config{
		Node: s.id, Settings: s.config.Settings, Dial: s.interBroker.DialBroker,
		Address: func() (string, error) { return s.addressOf(broker) },
	}
}

func (s *System) addressOf(broker metadata.NodeID) (string, error) {
	if node := s.state.Image().Nodes[broker]; node != nil {
		if endpoint, ok := node.Endpoint(s.node.InterBrokerListener); ok {
			return endpoint.Address(), nil
		}
	}
	return "", fmt.Errorf("broker %d does not advertise the listener %s", broker, s.node.InterBrokerListener)
}
