//go:build differential

package differential

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	streamsBeat = kmsg.StreamsGroupHeartbeatRequest
	subtopology = kmsg.StreamsGroupHeartbeatRequestTopologySubtopology
	copartition = kmsg.StreamsGroupHeartbeatRequestTopologySubtopologyCopartitionGroup
)

// thread is a member of a streams group, in a process of its own.
type thread struct {
	group, id       string
	topology        func() []subtopology
	endpoint        *kmsg.StreamsGroupHeartbeatRequestUserEndpoint
	epoch           int32
	endpointsEpoch  int32
	active, standby []kmsg.TaskIDs
}

func (s *session) newThread(group string, topology func() []subtopology) *thread {
	return &thread{group: group, id: s.name(), topology: topology}
}

// reading is a topology without state, which has a subtopology for each topic.
func reading(topics ...topic) func() []subtopology {
	return func() (all []subtopology) {
		for i, t := range topics {
			all = append(all, subtopology{SubtopologyID: string(rune('0' + i)), SourceTopics: []string{t.name}})
		}
		return all
	}
}

// joining is a topology that rekeys one topic, and joins the result with another in a store.
func joining(left, right topic, rekeyed, store string) func() []subtopology {
	return func() []subtopology {
		compacted := []kmsg.TopicInfoConfig{{Key: "cleanup.policy", Value: "compact"}}
		return []subtopology{{
			SubtopologyID: "0", SourceTopics: []string{left.name}, RepartitionSinkTopics: []string{rekeyed},
		}, {
			SubtopologyID: "1", SourceTopics: []string{right.name}, RepartitionSourceTopics: []kmsg.TopicInfo{{Topic: rekeyed}},
			StateChangelogTopics: []kmsg.TopicInfo{{Topic: store, ReplicationFactor: 1, Configs: compacted}},
			CopartitionGroups:    []copartition{{SourceTopics: []int16{0}, RepartitionSourceTopics: []int16{0}}},
		}}
	}
}

// storing is a topology that keeps the state of one topic in another.
func storing(source topic, store string) func() []subtopology {
	return func() []subtopology {
		return []subtopology{{SubtopologyID: "0", SourceTopics: []string{source.name}, StateChangelogTopics: []kmsg.TopicInfo{{Topic: store}}}}
	}
}

func (m *thread) beatAt(epoch int32) *streamsBeat {
	return &streamsBeat{Group: m.group, MemberID: m.id, MemberEpoch: epoch, EndpointInformationEpoch: m.endpointsEpoch, RebalanceTimeoutMillis: -1}
}

// beat acknowledges the latest assignment.
func (m *thread) beat() *streamsBeat {
	request := m.beatAt(m.epoch)
	request.ActiveTasks, request.StandbyTasks, request.WarmupTasks = m.active, m.standby, []kmsg.TaskIDs{}
	return request
}

func (m *thread) join() *streamsBeat {
	request, none := m.beatAt(0), []kmsg.TaskIDs{}
	request.ActiveTasks, request.StandbyTasks, request.WarmupTasks = none, none, none
	request.RebalanceTimeoutMillis, request.ProcessID, request.UserEndpoint = 600_000, new("process of "+m.id), m.endpoint
	request.ClientTags = []kmsg.StreamsGroupHeartbeatRequestClientTag{{Key: "zone", Value: "a"}}
	request.Topology = &kmsg.StreamsGroupHeartbeatRequestTopology{Subtopologies: m.topology()}
	return request
}

func (m *thread) hear(response kmsg.Response) {
	reply := response.(*kmsg.StreamsGroupHeartbeatResponse)
	if reply.ErrorCode != 0 {
		return
	}
	m.epoch, m.endpointsEpoch = reply.MemberEpoch, reply.EndpointInformationEpoch
	if reply.ActiveTasks != nil {
		m.active, m.standby = reply.ActiveTasks, reply.StandbyTasks
	}
}

func (m *thread) asMember(epoch int32) member {
	return member{group: m.group, id: m.id, generation: epoch}
}

func describeStreams(group string) *kmsg.StreamsGroupDescribeRequest {
	return &kmsg.StreamsGroupDescribeRequest{Groups: []string{group}, IncludeAuthorizedOperations: true}
}

// threadsScenario lets members come and go. There are at most two, since among more the assignors may choose differently.
func threadsScenario(s *session) {
	a, b, group := s.newTopic(4), s.newTopic(3), s.name()
	var threads []*thread
	for range 150 {
		move := s.IntN(14)
		if len(threads) == 0 || move == 0 && len(threads) < 2 {
			m := s.newThread(group, reading(a, b))
			m.hear(s.ask("a new member", m.join()))
			threads = append(threads, m)
			continue
		}
		switch m := pick(s, threads...); move {
		case 1:
			for _, each := range slices.Concat(threads, threads) { // See taskThatComesBack for what happens otherwise.
				each.hear(s.ask("a heartbeat", each.beat()))
			}
			s.ask("a member that leaves", m.beatAt(-1))
			threads = slices.DeleteFunc(threads, func(other *thread) bool { return other == m })
			for _, other := range threads { // It takes over before the next member comes.
				other.hear(s.ask("a heartbeat", other.beat()))
			}
		case 2, 3:
			s.ask("a group", describeStreams(group))
			s.ask("a streams group", &kmsg.ListGroupsRequest{})
		case 4, 5:
			s.at(pick[int16](s, 9, 10), "a thread", m.asMember(m.epoch+pick[int32](s, 0, -1, -1, 1)).commit(pick(s, a, b), s.Int32N(3), 3, nil))
		case 6:
			request := fetchOffsets(group, a)
			request.Groups[0].MemberID, request.Groups[0].MemberEpoch = &m.id, m.epoch+pick[int32](s, 0, -1, 1)
			s.ask("a thread", request)
		case 7:
			m.hear(s.ask("a heartbeat that acknowledges nothing", m.beatAt(m.epoch)))
		default:
			m.hear(s.ask("a heartbeat", m.beat()))
		}
	}
}

func streamsScenario(s *session) {
	t := s.newTopic(2)
	refusedThreads(s, t)
	streamsMembers(s, t)
	taskThatComesBack(s, t)
	internalTopics(s, t)
	standbysAndEndpoints(s, t)
	streamsKinds(s, t)
	streamsConfigs(s, t)
}

func refusedThreads(s *session, t topic) {
	stranger := s.newThread(s.name(), reading(t))
	s.every("an unknown group", describeStreams(stranger.group))
	s.every("an empty group id", describeStreams(""))
	s.every("an unknown group", stranger.beatAt(3))
	s.every("leaving an unknown group", stranger.beatAt(-1))
	s.every("a negative epoch", stranger.beatAt(-3))
	s.every("a pause", stranger.beatAt(-2))
	other := s.newTopic(2)
	// Only Kafka will have this group, so it is named like one of another scenario, which lists leave out.
	s.every("a topic that is read twice", s.newThread(namespace+"twice-"+s.prefix[len(namespace):], reading(t, t)).join())
	refuse := func(label string, change func(*streamsBeat, *subtopology)) {
		r := s.newThread(s.name(), joining(other, t, s.name(), s.name())).join()
		change(r, &r.Topology.Subtopologies[1])
		s.every(label, r)
		s.every("a group that was refused", describeStreams(r.Group))
	}
	task := []kmsg.TaskIDs{{SubtopologyID: "0", Partitions: []int32{0}}}
	refuse("an empty group id", func(r *streamsBeat, _ *subtopology) { r.Group = "" })
	refuse("no member id", func(r *streamsBeat, _ *subtopology) { r.MemberID = "" })
	refuse("an instance id", func(r *streamsBeat, _ *subtopology) { r.InstanceID = new("one") })
	refuse("an empty rack", func(r *streamsBeat, _ *subtopology) { r.RackID = new("") })
	refuse("no timeout", func(r *streamsBeat, _ *subtopology) { r.RebalanceTimeoutMillis = -1 })
	refuse("no list of standbys", func(r *streamsBeat, _ *subtopology) { r.StandbyTasks = nil })
	refuse("a task", func(r *streamsBeat, _ *subtopology) { r.ActiveTasks = task })
	refuse("a warm-up task", func(r *streamsBeat, _ *subtopology) { r.WarmupTasks = task })
	refuse("offsets", func(r *streamsBeat, _ *subtopology) { r.TaskOffsets = []kmsg.TaskOffset{} })
	refuse("end offsets", func(r *streamsBeat, _ *subtopology) { r.TaskEndOffsets = []kmsg.TaskOffset{} })
	refuse("no topology", func(r *streamsBeat, _ *subtopology) { r.Topology = nil })
	refuse("a topology after joining", func(r *streamsBeat, _ *subtopology) { r.MemberEpoch = 1 })
	refuse("an expression", func(_ *streamsBeat, part *subtopology) { part.SourceTopicRegex = []string{".*"} })
	refuse("a bad name", func(_ *streamsBeat, part *subtopology) { part.SourceTopics[0] = "a bad name" })
	refuse("the cluster's own topic", func(_ *streamsBeat, part *subtopology) { part.SourceTopics[0] = "__consumer_offsets" })
	refuse("a sized changelog", func(_ *streamsBeat, part *subtopology) { part.StateChangelogTopics[0].NumPartitions = 2 })
	refuse("a topic that nothing writes", func(_ *streamsBeat, part *subtopology) { part.RepartitionSourceTopics[0].Topic = s.name() })
	refuse("no source", func(_ *streamsBeat, part *subtopology) { *part = subtopology{SubtopologyID: "1"} })
	refuse("a malformed topology", func(_ *streamsBeat, part *subtopology) { part.SubtopologyID = "0" })
	refuse("a malformed topology", func(_ *streamsBeat, part *subtopology) { part.CopartitionGroups[0].SourceTopics[0] = 7 })
	refuse("a malformed topology", func(r *streamsBeat, _ *subtopology) { r.Topology.Epoch = -1 })
}

func streamsMembers(s *session, t topic) {
	own, x := s.newTopic(2), s.newTransactor()
	m := s.newThread(s.name(), reading(own))
	atTopologyEpoch := func(m *thread, epoch int32) *streamsBeat {
		request := m.join()
		request.Topology.Epoch, request.RackID = epoch, new("rack")
		return request
	}
	m.hear(s.ask("a new member", atTopologyEpoch(m, 1)))
	m.hear(s.ask("a member that repeats its join", atTopologyEpoch(m, 1)))
	s.every("a newer topology", atTopologyEpoch(s.newThread(m.group, reading(own)), 2))
	s.every("another topology", atTopologyEpoch(s.newThread(m.group, reading(t)), 1))
	s.every("a group", describeStreams(m.group))
	s.every("a streams group", describeConsumers(m.group))
	s.every("a streams group", describeGroup(m.group))
	s.every("a streams group", deleteGroups(m.group))
	s.every("a streams group", deleteOffset(m.group, own, 0))
	s.every("a streams group", deleteOffset(m.group, t, 0))
	s.every("a streams group", &kmsg.ListGroupsRequest{TypesFilter: []string{"streams"}})
	s.every("a thread", m.asMember(m.epoch).commit(own, 0, 1, nil))
	s.every("outside a streams group", outsider(m.group).commit(own, 0, 1, nil))
	s.every("a later epoch", m.beatAt(m.epoch+1))
	s.every("an unknown member", s.newThread(m.group, nil).beatAt(m.epoch))
	s.every("an unknown member leaves", s.newThread(m.group, nil).beatAt(-1))
	for _, task := range []kmsg.TaskIDs{{SubtopologyID: "7", Partitions: []int32{0}}, {SubtopologyID: "0", Partitions: []int32{2}}} {
		request := m.beat()
		request.ActiveTasks = []kmsg.TaskIDs{task}
		s.every("an unknown task", request)
	}

	before := *m
	s.ask("more partitions", growTopic(own.name, 3))
	m.hear(s.ask("a topic that grew", m.beat()))
	s.every("a member that missed a reply", before.beat())
	s.ask("a group", x.addGroup(m.group))
	for _, who := range []member{before.asMember(before.epoch), m.asMember(m.epoch + 1), {group: m.group, id: "stranger"}, outsider(m.group), m.asMember(m.epoch)} {
		s.every("a thread's offset", x.commit(who, own, 0, 5))
		s.every("a thread's offset", x.commit(who, own, 2, 5))
	}
	s.at(3, "an abort", x.end(false))

	stale := s.newThread(m.group, reading(own))
	stale.hear(s.ask("a stale topology", atTopologyEpoch(stale, 0)))
	leaving := m.beatAt(-1)
	leaving.ShutdownApplication = true
	s.ask("a shutdown", leaving)
	stale.hear(s.ask("after a shutdown", stale.beat()))
	s.ask("a member that leaves", stale.beatAt(-1))
	s.every("an empty group", describeStreams(m.group))
	m.hear(s.ask("after a shutdown", atTopologyEpoch(m, 1)))
	s.ask("a member that leaves", m.beatAt(-1))
	s.ask("an empty streams group", deleteGroups(m.group))
	s.every("a deleted group", describeStreams(m.group))
}

// taskThatComesBack has a member regain a task that it was still giving up.
func taskThatComesBack(s *session, t topic) {
	group := s.name()
	a, b := s.newThread(group, reading(t)), s.newThread(group, reading(t))
	a.hear(s.ask("a new member", a.join()))
	b.hear(s.ask("a new member", b.join()))
	a.hear(s.ask("a heartbeat", a.beat()))
	s.ask("a member that leaves", b.beatAt(-1))
	a.hear(s.ask("a task that comes back", a.beat()))
	a.hear(s.ask("a heartbeat", a.beat()))
	s.every("a group", describeStreams(group))
}

// awaitTopics waits for the topics that a heartbeat has caused to be created.
func (s *session) awaitTopics(names ...string) {
	await(s, "internal topics", metadataOf(names...), func(r *kmsg.MetadataResponse) bool { return succeeded(r) })
	s.barrier()
}

func internalTopics(s *session, t topic) {
	wide, rekeyed, store := s.newTopic(3), s.name(), s.name()
	m := s.newThread(s.name(), joining(wide, t, rekeyed, store))
	m.hear(s.ask("missing internal topics", m.join()))
	s.awaitTopics(rekeyed, store)
	s.every("a group that is not ready", describeStreams(m.group))
	m.hear(s.ask("topics that were created", m.beat()))
	s.every("a group", describeStreams(m.group))
	s.newest("a changelog", describeConfigs(topicResource, store, "cleanup.policy"))
	s.ask("more partitions", growTopic(store, 5))
	m.hear(s.ask("a changelog of the wrong size", m.beat()))
	m.hear(s.ask("a changelog of the wrong size", m.beat()))
	s.every("a group that is not ready", describeStreams(m.group))

	try := func(label string, change func(*subtopology)) {
		r := s.newThread(s.name(), joining(wide, t, s.name(), s.name())).join()
		change(&r.Topology.Subtopologies[1])
		s.ask(label, r)
		s.every("a group that is not ready", describeStreams(r.Group))
	}
	try("a missing source", func(part *subtopology) { part.SourceTopics[0] = s.name() })
	try("a join of unequal topics", func(part *subtopology) { part.RepartitionSourceTopics[0].NumPartitions = 5 })
	try("a join of unequal topics", func(part *subtopology) {
		part.SourceTopics, part.CopartitionGroups[0].SourceTopics = []string{t.name, s.newTopic(1).name}, []int16{0, 1}
	})
	try("a changelog that cannot be created", func(part *subtopology) { part.StateChangelogTopics[0].Configs[0].Value = "never" })
}

func standbysAndEndpoints(s *session, t topic) {
	group, store := s.name(), s.newTopic(2)
	a, b := s.newThread(group, storing(t, store.name)), s.newThread(group, storing(t, store.name))
	a.endpoint = &kmsg.StreamsGroupHeartbeatRequestUserEndpoint{Host: "a.invalid", Port: 1}
	b.endpoint = &kmsg.StreamsGroupHeartbeatRequestUserEndpoint{Host: "b.invalid", Port: 2}
	settle := func() {
		for _, m := range []*thread{a, a, b, b, a} {
			m.hear(s.ask("a member with an endpoint", m.beat()))
		}
		s.every("a group", describeStreams(group))
	}
	a.hear(s.ask("a member with an endpoint", a.join()))
	b.hear(s.ask("a second member with an endpoint", b.join()))
	settle()
	s.ask("a group", editConfigs(groupResource, group, kmsg.IncrementalAlterConfigOpSet, "streams.num.standby.replicas=1"))
	settle()
}

func streamsKinds(s *session, t topic) {
	old := member{group: s.name(), metadata: subscription(t)}
	m := s.newThread(old.group, reading(t))
	s.joining(s.version(int16(kmsg.JoinGroup)), "the first member", &old)()
	s.ask("the leader", old.sync(old.gets(t, 0)))
	s.newest("an offset", old.commit(t, 0, 1, nil))
	s.every("a classic group", m.join())
	s.every("a classic group", describeStreams(old.group))
	s.ask("a member that leaves", old.leave())
	m.hear(s.ask("an empty classic group", m.join()))
	for _, request := range []kmsg.Request{outsider(old.group).join(), old.sync(), old.heartbeat(), old.leave(), s.newConsumer(old.group, t).join()} {
		s.every("a streams group", request)
	}
	s.ask("a member that leaves", m.beatAt(-1))
	s.every("an empty streams group", s.newConsumer(old.group, t).join())
	old.id = ""
	s.joining(s.version(int16(kmsg.JoinGroup)), "the first member", &old)()
	s.every("a classic group", describeStreams(old.group))
	s.ask("offsets", fetchOffsets(old.group, t))

	c := s.newConsumer(s.name(), t)
	c.hear(s.ask("a new member", c.join()))
	s.ask("a member that leaves", c.beatAt(-1))
	s.every("an empty consumer group", s.newThread(c.group, reading(t)).join())
}

func streamsConfigs(s *session, t topic) {
	m := s.newThread(s.name(), reading(t))
	s.tryConfigs(groupResource, m.group, "streams.session.timeout.ms=1", "streams.session.timeout.ms=50000", "streams.heartbeat.interval.ms=15001",
		"streams.num.standby.replicas=3", "streams.num.standby.replicas=-1", "streams.initial.rebalance.delay.ms=-1",
		"streams.assignment.interval.ms=15001")
	s.ask("a group", editConfigs(groupResource, m.group, kmsg.IncrementalAlterConfigOpSet,
		"streams.heartbeat.interval.ms=6000", "streams.initial.rebalance.delay.ms=600000"))
	s.every("a group", describeConfigs(groupResource, m.group))
	m.hear(s.ask("a group's own delay", m.join()))
	s.every("a group that waits", describeStreams(m.group))
}

// probeStreams is the part of probe that is for streams groups.
func (x *targets) probeStreams(s *session, send func(string, kmsg.Request)) {
	for _, t := range []topic{x.topic, x.hidden, x.absent} {
		m := s.newThread(s.name(), reading(t))
		send("a new member", m.join())
		send("a group", describeStreams(m.group))
		s.newest("a new member", m.join())
		send("a group", describeStreams(m.group))
	}
}

const creatorUser = "creator"

// creatorsScenario has internal topics created for a member only once it may create them.
func creatorsScenario(s *session) {
	t, store := s.newTopic(1), s.name()
	client, m := s.as(s.t, creatorUser), s.newThread(s.name(), storing(t, store))
	grants := func(operation kmsg.ACLOperation, of kmsg.ACLResourceType) {
		s.ask("an ACL", createACLs(allowing(creatorUser, operation, of, prefixed, s.prefix)))
	}
	client.every("a new member", m.join())
	grants(kmsg.ACLOperationRead, onGroup)
	client.every("a new member", m.join())
	grants(kmsg.ACLOperationDescribe, onTopic)
	m.hear(client.ask("a member that may not create topics", m.join()))
	s.barrier()
	s.newest("a topic that was not created", metadataOf(store))
	grants(kmsg.ACLOperationCreate, onTopic)
	m.hear(client.ask("missing internal topics", m.beat()))
	s.awaitTopics(store)
	client.ask("topics that were created", m.beat())
	s.ask("a filter", deleteACLs(aclsOf(creatorUser)))
}
