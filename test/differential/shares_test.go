//go:build differential

package differential

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const gap, accept, release, reject, renew int8 = 0, 1, 2, 3, 4

// sharingUser has other permissions in each round of sharesDeniedScenario.
const sharingUser = "sharing"

type acks = kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch

func verdict(first, last int64, types ...int8) acks {
	return acks{FirstOffset: first, LastOffset: last, AcknowledgeTypes: types}
}

// sharer is a member of a share group that reads partition 0 of one topic.
type sharer struct {
	group, id string
	topic     topic
	epoch     int32 // Of its session.
}

func (s *session) newSharer(group string, t topic) *sharer {
	return &sharer{group: group, id: fmt.Sprintf("%021dA", s.Uint64()), topic: t}
}

func (m *sharer) beat(epoch int32, topics ...string) *kmsg.ShareGroupHeartbeatRequest {
	return &kmsg.ShareGroupHeartbeatRequest{GroupID: m.group, MemberID: m.id, MemberEpoch: epoch, SubscribedTopicNames: topics}
}

func (m *sharer) join() *kmsg.ShareGroupHeartbeatRequest { return m.beat(0, m.topic.name) }

// fetchAt waits long enough for Kafka to load the group's state.
func (m *sharer) fetchAt(epoch, maxRecords int32, verdicts ...acks) *kmsg.ShareFetchRequest {
	return &kmsg.ShareFetchRequest{
		GroupID: &m.group, MemberID: &m.id, ShareSessionEpoch: epoch,
		MaxWaitMillis: 1000, MinBytes: 1, MaxBytes: 1 << 20, MaxRecords: maxRecords, BatchSize: 500,
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: m.topic.id, Partitions: []kmsg.ShareFetchRequestTopicPartition{{AcknowledgementBatches: verdicts}}}},
	}
}

func (m *sharer) fetch(maxRecords int32, verdicts ...acks) *kmsg.ShareFetchRequest {
	m.epoch++
	return m.fetchAt(m.epoch-1, maxRecords, verdicts...)
}

func (m *sharer) judgeAt(epoch int32, verdicts ...acks) *kmsg.ShareAcknowledgeRequest {
	var p kmsg.ShareAcknowledgeRequestTopicPartition
	renews := false
	for _, v := range verdicts {
		p.AcknowledgementBatches = append(p.AcknowledgementBatches, kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch(v))
		renews = renews || slices.Contains(v.AcknowledgeTypes, renew)
	}
	return &kmsg.ShareAcknowledgeRequest{
		GroupID: &m.group, MemberID: &m.id, ShareSessionEpoch: epoch, IsRenewAck: renews,
		Topics: []kmsg.ShareAcknowledgeRequestTopic{{TopicID: m.topic.id, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{p}}},
	}
}

func (m *sharer) judge(verdicts ...acks) *kmsg.ShareAcknowledgeRequest {
	m.epoch++
	return m.judgeAt(m.epoch-1, verdicts...)
}

func describeSharers(group string) *kmsg.ShareGroupDescribeRequest {
	return &kmsg.ShareGroupDescribeRequest{GroupIDs: []string{group}, IncludeAuthorizedOperations: true}
}

// shareOffsets asks for the first partition of topics, or without any for all offsets.
func shareOffsets(group string, topics ...topic) *kmsg.DescribeShareGroupOffsetsRequest {
	asked := kmsg.DescribeShareGroupOffsetsRequestGroup{GroupID: group}
	for _, t := range topics {
		asked.Topics = append(asked.Topics, kmsg.DescribeShareGroupOffsetsRequestGroupTopic{Topic: t.name, Partitions: []int32{0}})
	}
	return &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{asked}}
}

func alterShareOffset(group string, t topic, partition int32, start int64) *kmsg.AlterShareGroupOffsetsRequest {
	return &kmsg.AlterShareGroupOffsetsRequest{GroupID: group, Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{{
		Topic: t.name, Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{Partition: partition, StartOffset: start}},
	}}}
}

func deleteShareOffsets(group string, t topic) *kmsg.DeleteShareGroupOffsetsRequest {
	return &kmsg.DeleteShareGroupOffsetsRequest{GroupID: group, Topics: []kmsg.DeleteShareGroupOffsetsRequestTopic{{Topic: t.name}}}
}

// newQueue returns a share group that is at the start of a topic of batches of five records.
func (s *session) newQueue(batches int, configs ...string) (group string, t topic) {
	group, t = s.name(), s.newTopic(1)
	for range batches {
		s.newest("records", produce(nil, t, 0, s.batch(5).bytes()))
	}
	if len(configs) > 0 {
		s.ask("a share group", editConfigs(groupResource, group, kmsg.IncrementalAlterConfigOpSet, configs...))
	}
	await(s, "a share group's state", alterShareOffset(group, t, 0, 0), succeeded)
	return group, t
}

func queueScenario(s *session) {
	for _, version := range s.versions(kmsg.ShareFetch) {
		group, t := s.newQueue(6, "share.delivery.count.limit=2")
		a, b := s.newSharer(group, t), s.newSharer(group, t)
		ask := func(label string, request kmsg.Request) { s.at(version, label, request) }
		ask("the first records", a.fetch(7))
		ask("the next records", b.fetch(5))
		ask("another's records", a.judge(verdict(10, 14, accept)))
		ask("records that were not delivered", a.judge(verdict(20, 24, accept)))
		ask("more than was delivered", b.judge(verdict(10, 19, accept)))
		ask("mixed verdicts", a.judge(verdict(0, 4, accept, release, reject, gap, release)))
		ask("a finished record", a.judge(verdict(2, 2, accept)))
		ask("a record before the start", a.judge(verdict(0, 0, accept)))
		s.every("a queue", shareOffsets(group, t))
		ask("released records", b.fetch(2, verdict(10, 14, accept)))
		ask("records at their limit", b.judge(verdict(1, 1, release), verdict(4, 4, release)))
		ask("a renewal", a.judge(verdict(5, 9, renew)))
		strict := b.fetch(3)
		strict.ShareAcquireMode = 1
		ask("a limit of records", strict)
		ask("the rest", b.fetch(100))
		ask("the end of a session", a.judgeAt(-1))
		ask("a closed session", a.fetch(5))
		ask("abandoned records", b.fetch(5, verdict(15, 29, accept))) // Kafka releases them in its own time.
		ask("the end of the log", b.fetch(100, verdict(5, 9, accept)))
		ask("the end of a session", b.fetchAt(-1, 0))
		s.every("a queue", shareOffsets(group))
	}
	committedQueue(s)
}

func committedQueue(s *session) {
	for _, level := range []string{"read_committed", "read_uncommitted"} {
		group, t := s.newQueue(1, "share.isolation.level="+level)
		x := s.newTransactor()
		s.newest("a transaction", x.write(t, 0, 0, s.batch(2)))
		m := s.newSharer(group, t)
		s.ask("an open transaction, "+level, m.fetch(100))
		s.ask("the end of a session", m.judgeAt(-1))
	}
}

func shareSessionsScenario(s *session) {
	group, t := s.newQueue(2)
	for _, version := range s.versions(kmsg.ShareFetch) {
		m := s.newSharer(group, t)
		ask := func(label string, request kmsg.Request) { s.at(version, label, request) }
		ask("no session", m.fetchAt(3, 5))
		ask("no session", m.fetchAt(-1, 5))
		ask("no session", m.judgeAt(3))
		ask("an opening epoch", m.judgeAt(0))
		ask("verdicts that open a session", m.fetchAt(0, 5, verdict(0, 0, accept)))
		for label, stranger := range map[string]*sharer{"no group": {id: m.id, topic: t}, "no member": {group: group, topic: t}} {
			ask(label, stranger.fetchAt(0, 5))
			ask(label, stranger.judgeAt(1))
		}
		ask("the first records", m.fetch(5))
		ask("a later epoch", m.fetchAt(7, 5))
		ask("a later epoch", m.judgeAt(7))
		ask("a backward range", m.judge(verdict(3, 1, accept)))
		ask("ranges that overlap", m.judge(verdict(0, 3, accept), verdict(1, 4, accept)))
		ask("no type", m.judge(verdict(0, 3)))
		ask("too few types", m.judge(verdict(0, 3, accept, accept)))
		ask("an unknown type", m.judge(verdict(0, 3, 9)))
		ask("no verdicts", m.judge())
		if version >= 2 {
			renewal := m.fetchAt(m.epoch, 5, verdict(0, 4, renew))
			renewal.IsRenewAck = true
			ask("a renewal that fetches", renewal)
		}
		ask("an acceptance", m.judge(verdict(0, 4, accept)))
		ask("the end of a session", m.judgeAt(-1))

		lost := s.newSharer(group, s.absentTopic())
		ask("an unknown topic", lost.fetch(5))
		ask("an unknown topic", lost.judge(verdict(0, 0, accept)))
		beyond := s.newSharer(group, t).fetch(5)
		beyond.Topics[0].Partitions[0].Partition = 7
		ask("an unknown partition", beyond)
	}
}

func shareGroupsScenario(s *session) {
	group, t := s.newQueue(1)
	m, absent, unknown := s.newSharer(group, t), s.absentTopic(), s.name()
	for label, id := range map[string]string{"an unknown group": unknown, "an empty group id": ""} {
		stranger := s.newSharer(id, t)
		for _, request := range []kmsg.Request{
			describeSharers(id), stranger.beat(3), stranger.beat(-1), shareOffsets(id), shareOffsets(id, t), deleteShareOffsets(id, t),
		} {
			s.every(label, request)
		}
	}
	s.every("an empty group id", alterShareOffset("", t, 0, 0))
	s.every("no subscription", m.beat(0))
	s.every("a negative epoch", m.beat(-2))
	s.every("no member id", (&sharer{group: group, topic: t}).join())
	s.every("an unknown member", m.beat(1))
	s.every("an unknown member leaves", m.beat(-1))

	epoch := s.ask("a new member", m.join()).(*kmsg.ShareGroupHeartbeatResponse).MemberEpoch
	s.ask("a heartbeat", m.beat(epoch))
	s.ask("a later epoch", m.beat(epoch+1))
	for _, request := range []kmsg.Request{
		describeSharers(group), describeGroup(group), describeConsumers(group), deleteGroups(group), &kmsg.ListGroupsRequest{},
		alterShareOffset(group, t, 0, 3), deleteShareOffsets(group, t), s.newConsumer(group, t).join(),
		outsider(group).commit(t, 0, 1, nil), fetchOffsets(group, t), deleteOffset(group, t, 0),
		outsider(group).heartbeat(), outsider(group).sync(), outsider(group).leave(), outsider(group).join(),
	} {
		s.every("a share group", request)
	}
	s.ask("a member that leaves", m.beat(-1))
	s.every("an empty share group", describeSharers(group))
	s.every("an empty share group", outsider(group).commit(t, 0, 1, nil))
	s.every("a start", alterShareOffset(group, t, 0, 3))
	s.every("an unknown partition", alterShareOffset(group, t, 7, 3))
	s.every("an unknown topic", alterShareOffset(group, absent, 0, 3))
	s.every("a start", shareOffsets(group, t, absent))
	s.every("an unknown topic", deleteShareOffsets(group, absent))
	s.every("a start", deleteShareOffsets(group, t))
	s.every("a deleted start", deleteShareOffsets(group, t))
	s.every("a deleted start", shareOffsets(group))
	s.every("an empty share group", deleteGroups(group))

	s.ask("an offset", outsider(unknown).commit(t, 0, 1, nil))
	for _, request := range []kmsg.Request{s.newSharer(unknown, t).join(), describeSharers(unknown), alterShareOffset(unknown, t, 0, 0), shareOffsets(unknown)} {
		s.every("a group of offsets", request)
	}
	s.tryConfigs(groupResource, s.name(), "share.auto.offset.reset=by_duration:PT1H", "share.auto.offset.reset=none", "share.isolation.level=x",
		"share.record.lock.duration.ms=14999", "share.delivery.count.limit=11", "share.partition.max.record.locks=100", "share.renew.acknowledge.enable=false")
}

// shareStateRequests returns one of each request that Kafka's brokers send to share coordinators, in an order that works.
func shareStateRequests(group string, t topic) []kmsg.Request {
	written := kmsg.WriteShareGroupStateRequestTopicPartition{StateEpoch: 2, StartOffset: 4, DeliveryCompleteCount: 2}
	written.StateBatches = []kmsg.WriteShareGroupStateRequestTopicPartitionStateBatch{
		{FirstOffset: 4, LastOffset: 5, DeliveryCount: 1}, {FirstOffset: 6, LastOffset: 7, DeliveryState: 2},
	}
	return []kmsg.Request{
		&kmsg.InitializeShareGroupStateRequest{GroupID: group, Topics: []kmsg.InitializeShareGroupStateRequestTopic{{
			TopicID: t.id, Partitions: []kmsg.InitializeShareGroupStateRequestTopicPartition{{StateEpoch: 2, StartOffset: 3}},
		}}},
		&kmsg.WriteShareGroupStateRequest{GroupID: group, Topics: []kmsg.WriteShareGroupStateRequestTopic{{
			TopicID: t.id, Partitions: []kmsg.WriteShareGroupStateRequestTopicPartition{written},
		}}},
		&kmsg.ReadShareGroupStateRequest{GroupID: group, Topics: []kmsg.ReadShareGroupStateRequestTopic{{
			TopicID: t.id, Partitions: make([]kmsg.ReadShareGroupStateRequestTopicPartition, 1),
		}}},
		&kmsg.ReadShareGroupStateSummaryRequest{GroupID: group, Topics: []kmsg.ReadShareGroupStateSummaryRequestTopic{{
			TopicID: t.id, Partitions: make([]kmsg.ReadShareGroupStateSummaryRequestTopicPartition, 1),
		}}},
		&kmsg.DeleteShareGroupStateRequest{GroupID: group, Topics: []kmsg.DeleteShareGroupStateRequestTopic{{
			TopicID: t.id, Partitions: make([]kmsg.DeleteShareGroupStateRequestTopicPartition, 1),
		}}},
	}
}

func shareStateScenario(s *session) {
	_, t := s.newQueue(0)
	for _, request := range shareStateRequests(s.name(), t) {
		s.every("a share-partition", request)
	}
	for _, request := range shareStateRequests(s.name(), t)[1:] {
		s.every("a share-partition without state", request)
	}
}

// probeShares sends the requests of share groups, as the other probes do.
func (x *targets) probeShares(s *session, queue string, send func(string, kmsg.Request)) {
	send("a share group", describeSharers(queue))
	send("a start", shareOffsets(queue, x.topic, x.hidden, x.absent))
	send("a start", shareOffsets(queue))
	send("an unknown group", s.newSharer(s.name(), x.hidden).join())
	send("an unknown group", s.newSharer(s.name(), x.topic).beat(3, x.topic.name))
	send("a hidden topic", s.newSharer(queue, x.hidden).fetchAt(0, 5))
	send("no session", s.newSharer(queue, x.topic).judgeAt(1))
	for _, t := range []topic{x.topic, x.hidden} {
		send("a start", alterShareOffset(queue, t, 0, 0))
		send("a start", deleteShareOffsets(queue, t))
	}
	for _, request := range shareStateRequests(s.name(), x.topic) {
		send("a share-partition", request)
	}
}

// sharesDeniedScenario sends those requests as a user without permissions, and with each operation in turn.
func sharesDeniedScenario(s *session) {
	for _, operation := range []kmsg.ACLOperation{0, kmsg.ACLOperationRead, kmsg.ACLOperationDescribe, kmsg.ACLOperationDelete, all} {
		x, user := &targets{hidden: s.newTopic(1), absent: s.absentTopic()}, deniedUser
		queue, t := s.newQueue(1)
		x.topic = t
		await(s, "a share group's state", alterShareOffset(queue, x.hidden, 0, 0), succeeded)
		if operation != 0 {
			user = sharingUser
			hidden := allowing(user, all, onTopic, literal, x.hidden.name)
			hidden.PermissionType = deny
			s.ask("an ACL", createACLs(hidden, allowing(user, operation, onTopic, prefixed, s.prefix), allowing(user, operation, onGroup, prefixed, s.prefix)))
		}
		x.probeShares(s, queue, s.as(s.t, user).every)
		s.ask("a filter", deleteACLs(aclsOf(sharingUser)))
	}
}
