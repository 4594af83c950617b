package group_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/streams"
	"github.com/tarnlog/tarn/cluster/coordinator/group/streams/topology"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

// streamsRig is a consumerRig for an application that reads "orders", and keeps its state in "store".
type streamsRig struct {
	*consumerRig
	streams group.StreamsSettings
}

func newStreamsRig(t *testing.T) *streamsRig {
	r := &streamsRig{newConsumerRig(t), group.StreamsSettings{SessionTimeout: session, MaxSize: 3}}
	r.topics["store"], r.sizes["store"] = [16]byte{3}, 4
	r.config.Streams = func(string) group.StreamsSettings { return r.streams }
	r.restart()
	return r
}

func counting(t *testing.T, epoch int32) *topology.Topology {
	checked, err := topology.New(topology.Spec{Epoch: epoch, Subtopologies: []topology.Subtopology{
		{SubtopologyID: "0", SourceTopics: []string{"orders"}, StateChangelogTopics: []kmsg.TopicInfo{{Topic: "store"}}},
	}})
	require.NoError(t, err)
	return checked
}

// thread is a member of a streams group, in a process of its own.
type thread struct {
	*streamsRig
	request streams.HeartbeatRequest
}

func (r *streamsRig) thread(id string) *thread {
	return &thread{r, streams.HeartbeatRequest{
		Group: "g", MemberID: id, Process: &id, RebalanceTimeout: new(rebalanceTimeout), Topology: counting(r.T, 0),
		Owned: &streams.Assignment{}, Tags: map[string]string{"zone": id},
	}}
}

func (m *thread) send() answer[streams.HeartbeatResult] {
	return ask[streams.HeartbeatResult](m.rig, on(m.machine, streams.Heartbeat), m.request)
}

// beat sends a heartbeat, and adopts what the reply says.
func (m *thread) beat() streams.HeartbeatResult {
	m.Helper()
	result := m.send().ok()
	m.request.Epoch, m.request.EndpointsEpoch, m.request.Topology = result.Epoch, result.EndpointsEpoch, nil
	if result.Assignment != nil {
		m.request.Owned = result.Assignment
	}
	return result
}

// runs sends a heartbeat, and requires the partitions of the member's tasks afterwards.
func (m *thread) runs(active, standby []int32) {
	m.Helper()
	m.beat()
	partitions := func(list []kmsg.TaskIDs) (all []int32) {
		for _, ids := range list {
			all = append(all, ids.Partitions...)
		}
		return all
	}
	require.Equal(m, [][]int32{active, standby}, [][]int32{partitions(m.request.Owned.Active), partitions(m.request.Owned.Standby)})
}

func (m *thread) hears(want ...topology.StatusCode) {
	m.Helper()
	var codes []topology.StatusCode
	for _, status := range m.beat().Statuses {
		codes = append(codes, status.Code)
	}
	require.Equal(m, want, codes)
}

func (m *thread) leave() {
	m.request.Epoch = streams.LeaveEpoch
	m.send().ok()
}

func (m *thread) commit(epoch, partition int32) answer[[]error] {
	return m.modern(m.request.MemberID).commit(epoch, partition)
}

func (r *streamsRig) describe() streams.Description {
	return ask[streams.Description](r.rig, on(r.machine, streams.Describe), "g").ok()
}

var allFour, firstTwo, lastTwo = []int32{0, 1, 2, 3}, []int32{0, 1}, []int32{2, 3}

func TestATaskMovesOnlyOnceItsOwnerHasLetGo(t *testing.T) {
	r := newStreamsRig(t)
	r.streams.Standbys = 1
	a, b := r.thread("a"), r.thread("b")
	a.runs(allFour, nil)
	first := a.request.Epoch
	b.runs(nil, firstTwo)
	a.runs(firstTwo, nil)
	r.restart()
	b.runs(nil, firstTwo)
	a.commit(first, 3).ok()
	b.commit(b.request.Epoch+1, 3).fails(kerr.StaleMemberEpoch)
	a.runs(firstTwo, lastTwo)
	b.runs(lastTwo, firstTwo)
	a.commit(first, 0).ok()
	a.commit(first, 3).fails(kerr.StaleMemberEpoch)

	before := r.describe()
	require.Equal(t, group.Stable, before.State)
	r.restart()
	require.Equal(t, before, r.describe())
}

func TestAThreadThatKeepsARevokedTaskIsRemoved(t *testing.T) {
	r := newStreamsRig(t)
	a, b := r.thread("a"), r.thread("b")
	a.runs(allFour, nil)
	b.runs(nil, nil)
	for range rebalanceTimeout / (session / 2) {
		require.NotNil(t, a.send().ok().Assignment, "it is told again, as it may have missed the reply")
		b.runs(nil, nil)
		r.advance(session / 2)
	}
	b.runs(allFour, nil)
	a.send().fails(kerr.UnknownMemberID)
	a.commit(a.request.Epoch, 0).fails(kerr.UnknownMemberID)
}

func TestTasksWaitForTopicsAndForDelays(t *testing.T) {
	r := newStreamsRig(t)
	r.streams.InitialDelay, r.streams.AssignmentInterval = initialDelay, time.Second
	delete(r.topics, "store")
	a := r.thread("a")
	a.hears(topology.AssignmentDelayed, topology.MissingInternalTopics)
	require.Equal(t, []kmsg.TopicInfo{{Topic: "store", NumPartitions: 4}}, a.beat().Missing)
	require.Equal(t, streams.NotReady, r.describe().State)
	r.advance(initialDelay)
	a.hears(topology.MissingInternalTopics)
	r.topics["store"] = [16]byte{3}
	a.hears(topology.AssignmentDelayed)
	r.advance(time.Second)
	a.runs(allFour, nil)

	// Both topics come back smaller. The member is not to blame for having tasks that are gone.
	r.sizes["orders"], r.sizes["store"] = 2, 2
	r.advance(time.Second)
	a.runs(firstTwo, nil)
	r.sizes["orders"] = 3
	r.advance(time.Second)
	a.hears(topology.IncorrectlyPartitionedTopics)
	a.runs(nil, nil)
}

func TestAGroupKeepsItsTopologyAndItsSize(t *testing.T) {
	r := newStreamsRig(t)
	a, stale, newer := r.thread("a"), r.thread("stale"), r.thread("newer")
	a.request.Topology, newer.request.Topology = counting(t, 1), counting(t, 2)
	a.hears()
	stale.hears(topology.StaleTopology)
	newer.send().fails(kerr.InvalidRequest)
	third := r.thread("third")
	third.send().ok()
	r.thread("fourth").send().fails(kerr.GroupMaxSizeReached)
	third.send().ok()
}

func TestAShutdownOutlivesItsCoordinatorButNotItsMembers(t *testing.T) {
	r := newStreamsRig(t)
	a, b := r.thread("a"), r.thread("b")
	a.hears()
	b.hears()
	a.request.Shutdown = true
	a.leave()
	r.restart()
	b.hears(topology.ShutdownApplication)
	b.leave()
	r.restart()
	r.thread("c").hears()
}

func TestMembersAreToldOfEndpointsWhenTheyChange(t *testing.T) {
	r := newStreamsRig(t)
	a, b := r.thread("a"), r.thread("b")
	a.request.Endpoint, b.request.Endpoint = &streams.Endpoint{Host: "a", Port: 1}, &streams.Endpoint{Host: "b", Port: 65535}
	hosted := func(m *thread, partitions []int32) streams.Hosted {
		return streams.Hosted{Endpoint: *m.request.Endpoint, Active: []group.TopicPartitions{{Name: "orders", Partitions: partitions}}}
	}
	require.Equal(t, []streams.Hosted{hosted(a, allFour)}, a.beat().Endpoints)
	for _, m := range []*thread{b, a, a, b} {
		m.beat()
	}
	r.restart()
	require.Equal(t, []streams.Hosted{hosted(a, firstTwo), hosted(b, lastTwo)}, a.beat().Endpoints)
	require.Nil(t, a.beat().Endpoints)
	b.leave()
	require.Equal(t, []streams.Hosted{hosted(a, allFour)}, a.beat().Endpoints)
}

func TestAnEmptyGroupChangesBetweenClassicAndStreamsWithItsOffsets(t *testing.T) {
	r := newStreamsRig(t)
	kind := func() string { return r.machine.List(group.Filter{})[0].Type }
	a := r.thread("a")
	a.beat()
	a.commit(a.request.Epoch, 0).ok()
	r.client("old").join().fails(kerr.InconsistentGroupProtocol)
	r.modern("consumer").send().fails(kerr.GroupIDNotFound)
	ask[any](r.rig, r.machine.DeleteGroup, "g").fails(kerr.NonEmptyGroup)
	a.leave()

	r.classicOwner(assigning(0))
	r.restart()
	require.Equal(t, group.ClassicType, kind())
	r.thread("b").send().fails(kerr.GroupIDNotFound)
	r.advance(2 * session)

	r.holdWrites = true
	refused := r.thread("b").send()
	r.finish(journal.NotStored)
	refused.fails(kerr.CoordinatorNotAvailable)
	require.Equal(t, group.ClassicType, kind())
	r.holdWrites = false

	b := r.thread("b")
	b.runs(allFour, nil)
	r.restart()
	require.Equal(t, streams.Type, kind())
	require.Len(t, r.machine.Fetch(everyOffset), 1)
	b.leave()
	ask[any](r.rig, r.machine.DeleteGroup, "g").ok()
	require.Empty(t, cleaned(r.log, len(r.log)))
}

func TestADamagedStreamsRecordIsRefused(t *testing.T) {
	r := newStreamsRig(t)
	a := r.thread("a")
	a.request.Endpoint = &streams.Endpoint{Host: "a", Port: 1}
	a.beat()
	for _, record := range r.log {
		for length := range len(record.Value) {
			short := journal.Record{Key: record.Key, Value: record.Value[:length]}
			require.Error(t, group.New(r.config, allKinds).Apply(short), "%x cut to %d", record.Key, length)
		}
	}
}
