//go:build differential

package differential

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The timestamps of ListOffsets that are no times.
const (
	latest, earliest, greatestTime                     = -1, -2, -3
	earliestLocal, latestTiered, earliestPendingUpload = -4, -5, -6
)

// objectsPerRead is how many objects a diskless read visits. Each batch may have its own.
const objectsPerRead = 64

func fetchPartition(partition int32, offset int64) kmsg.FetchRequestTopicPartition {
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = partition, offset, 1<<20
	return p
}

func fetchOf(t topic, partitions ...kmsg.FetchRequestTopicPartition) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID, request.SessionEpoch = -1, -1
	if len(partitions) > 0 {
		request.Topics = []kmsg.FetchRequestTopic{{Topic: t.name, TopicID: t.id, Partitions: partitions}}
	}
	return request
}

func fetch(t topic, partition int32, offset int64) *kmsg.FetchRequest {
	return fetchOf(t, fetchPartition(partition, offset))
}

func fetchCommitted(t topic, partition int32, offset int64) *kmsg.FetchRequest {
	request := fetch(t, partition, offset)
	request.IsolationLevel = 1
	return request
}

func listOffset(t topic, partition int32, timestamp int64) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{ReplicaID: -1, TimeoutMillis: timeoutMillis, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic: t.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: timestamp}},
	}}}
}

func endOfEpoch(t topic, partition, current, epoch int32) *kmsg.OffsetForLeaderEpochRequest {
	return &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic: t.name, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{Partition: partition, CurrentLeaderEpoch: current, LeaderEpoch: epoch}},
	}}}
}

func deleteRecords(t topic, partition int32, offset int64) *kmsg.DeleteRecordsRequest {
	return &kmsg.DeleteRecordsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic: t.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: partition, Offset: offset}},
	}}}
}

// caseOfBound gives the questions about tiers a case of their own, so that what is allowed for them is for no other.
func caseOfBound(label string, timestamp int64) string {
	if timestamp <= earliestLocal && timestamp >= earliestPendingUpload {
		return "the tiers of " + label
	}
	return label
}

// logScenario writes, trims, reads and searches one partition at random.
func logScenario(s *session) {
	t := s.newTopic(1)
	var start, end int64
	bounds := []int64{0} // Where batches begin or end, from the log's start on.
	for range 250 {
		switch move := s.IntN(20); {
		case move < 6 && len(bounds) < objectsPerRead:
			d := s.batch(1 + s.IntN(4)).with(s.codec())
			s.ask("records", produce(nil, t, 0, d.bytes()))
			end += int64(d.NumRecords)
			bounds = append(bounds, end)
		case move < 12:
			offset := s.Int64N(end+3) - 1
			if offset >= start {
				offset = max(offset, bounds[0]) // A batch that the start divides changes with time: see dividedBatch.
			}
			request := fetch(t, 0, offset)
			request.IsolationLevel, request.Topics[0].Partitions[0].PartitionMaxBytes = int8(s.IntN(2)), pick[int32](s, 1, 300, 1000, 1<<20)
			s.ask("a log", request)
		case move < 15:
			s.ask("a time", listOffset(t, 0, s.past()+s.Int64N(1100)))
		case move < 18:
			timestamp := pick[int64](s, latest, earliest, earliestLocal)
			s.ask(caseOfBound("an end", timestamp), listOffset(t, 0, timestamp))
		case move < 19:
			s.ask("a log", endOfEpoch(t, 0, -1, 0))
		default:
			offset := s.Int64N(end/2 + 1)
			s.ask("a log", deleteRecords(t, 0, offset))
			start = max(start, offset)
			bounds = slices.DeleteFunc(bounds, func(bound int64) bool { return bound < start })
		}
	}
	s.every("past the end", deleteRecords(t, 0, end+1))
	s.every("a negative offset", deleteRecords(t, 0, -2))
	s.every("everything", deleteRecords(t, 0, -1))
	s.every("a log without records", fetch(t, 0, end))
	for _, timestamp := range []int64{latest, earliest, 0} {
		s.every("a log without records", listOffset(t, 0, timestamp))
	}
	s.every("an unknown partition", deleteRecords(t, 7, 0))
	s.every("an unknown topic", deleteRecords(s.absentTopic(), 0, 0))
	s.every("a compacted topic", deleteRecords(s.newTopic(1, "cleanup.policy=compact"), 0, 0))
	dividedBatch(s)
}

// dividedBatch reads a batch of two like records, once the first has been purged from the buckets.
func dividedBatch(s *session) {
	t, d := s.newTopic(1), s.batch(2)
	d.records[0] = d.records[1]
	d.records[0].OffsetDelta = 0
	s.ask("records", produce(nil, t, 0, d.bytes()))
	s.ask("a log", deleteRecords(t, 0, 1))
	for _, side := range s.sidesIn(diskless, tiered) {
		awaitOn(s, side, "the purge", fetch(t, 0, 1), func(r *kmsg.FetchResponse) bool {
			batches := decodeBatches(r.Topics[0].Partitions[0].RecordBatches)
			return len(batches) == 1 && len(batches[0].Records) == 1
		})
	}
	s.every("a batch that the start divides", fetch(t, 0, 1))
}

func fetchScenario(s *session) {
	t, absent := s.newTopic(3), s.absentTopic()
	var stored int32 // In partition 1.
	for range 6 {
		records := s.batch(2).bytes()
		stored += int32(len(records))
		s.ask("records", produce(nil, t, 0, s.batch(3).with(s.codec()).bytes()))
		s.ask("records", produce(nil, t, 1, records))
	}
	s.awaitOffloaded(s.sidesIn(tiered), t, 0, 18)
	s.awaitOffloaded(s.sidesIn(tiered), t, 1, 12)
	for _, c := range []struct {
		label     string
		topic     topic
		partition int32
	}{{"a partition", t, 0}, {"an empty partition", t, 2}, {"an unknown partition", t, 7}, {"an unknown topic", absent, 0}} {
		s.every(c.label, fetch(c.topic, c.partition, 0))
		s.every(c.label, fetchCommitted(c.topic, c.partition, 0))
		for timestamp := int64(-7); timestamp <= 0; timestamp++ {
			s.every(caseOfBound(c.label, timestamp), listOffset(c.topic, c.partition, timestamp))
		}
		for epoch := int32(-1); epoch <= 1; epoch++ {
			s.every(c.label, endOfEpoch(c.topic, c.partition, 0, epoch))
		}
	}
	s.every("past the end", fetch(t, 0, 19))
	s.every("a negative offset", fetchCommitted(t, 0, -1))
	s.every("no partitions", fetchOf(t))
	s.every("a partition twice", fetchOf(t, fetchPartition(0, 0), fetchPartition(0, 9)))
	for _, limit := range []int32{0, 1, stored, stored + 400} {
		request := fetchOf(t, fetchPartition(2, 0), fetchPartition(1, 0), fetchPartition(0, 0))
		request.MaxBytes = limit
		s.every("a limit on the reply", request)
	}
	for _, epoch := range []int32{-2, 0, 1} {
		request, listing := fetch(t, 0, 17), listOffset(t, 0, latest)
		request.Topics[0].Partitions[0].CurrentLeaderEpoch, listing.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch, epoch
		s.since(9, "a leader epoch", request)
		s.since(4, "a leader epoch", listing)
		s.every("a leader epoch", endOfEpoch(t, 0, epoch, 0))
	}
	for _, offset := range []int64{17, 30} {
		request := fetch(t, 0, offset)
		request.Topics[0].Partitions[0].LastFetchedEpoch = 0
		s.since(12, "a last fetched epoch", request)
	}
	twice := listOffset(t, 0, latest)
	twice.Topics[0].Partitions = append(twice.Topics[0].Partitions, twice.Topics[0].Partitions...)
	s.every("a partition twice", twice)

	waiting := fetch(t, 2, 0)
	waiting.MinBytes, waiting.MaxWaitMillis = 1, 20
	s.ask("a wait in vain", waiting)
	waiting.MaxWaitMillis = timeoutMillis
	woken := s.begin(s.version(waiting.Key()), "a wait for records", waiting)
	s.ask("records", produce(nil, t, 2, s.batch(1).bytes()))
	woken()
	unevenBatches(s)
}

// unevenBatches has a partition with two large batches, of which the first is the younger, and
// one with a small batch.
func unevenBatches(s *session) {
	t := s.newTopic(2)
	for i, size := range []int{2000, 2000, 1} {
		d := s.batch(1)
		d.FirstTimestamp, d.MaxTimestamp = s.past()-int64(i), s.past()-int64(i)
		d.records[0] = kmsg.Record{Value: make([]byte, size)}
		s.ask("records", produce(nil, t, int32(i/2), d.bytes()))
	}
	request := fetchOf(t, fetchPartition(0, 0), fetchPartition(1, 0))
	request.MaxBytes = 3000
	s.every("room for a later partition", request)
	s.ask("a log", deleteRecords(t, 0, 1))
	s.since(7, "the greatest time was deleted", listOffset(t, 0, greatestTime))
}

func sessionsScenario(s *session) {
	t := s.newTopic(3)
	var ends [3]int64
	var id, epoch int32
	next := func(version int16, label string, request *kmsg.FetchRequest) {
		request.SessionID, request.SessionEpoch = id, epoch
		if reply := s.at(version, label, request).(*kmsg.FetchResponse); reply.ErrorCode == 0 {
			id, epoch = reply.SessionID, epoch+1
		}
	}
	for _, version := range s.versions(kmsg.Fetch)[3:] {
		id, epoch = 0, 0
		next(version, "a new session", fetchOf(t, fetchPartition(0, ends[0]), fetchPartition(1, ends[1])))
		for range 8 {
			request, partition := fetchOf(t), s.Int32N(3)
			switch s.IntN(4) {
			case 0:
				s.ask("records", produce(nil, t, partition, s.batch(1).bytes()))
				ends[partition]++
			case 1:
				request = fetch(t, partition, ends[partition]+pick[int64](s, 0, 0, 1))
			case 2:
				request.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: t.name, TopicID: t.id, Partitions: []int32{max(partition, 1)}}}
			}
			next(version, "a session", request)
		}
		epoch += 5
		next(version, "a wrong epoch", fetchOf(t))
		epoch -= 5
		next(map[bool]int16{true: 12, false: 13}[version >= 13], "the other way to name topics", fetchOf(t))
		closed := id
		epoch = -1
		next(version, "the end of a session", fetch(t, 0, ends[0]))
		id, epoch = closed, 1
		next(version, "a closed session", fetchOf(t))
	}
	id, epoch = 0, 0
	next(16, "a session without partitions", fetchOf(t))
	id, epoch = 0, 0
	next(16, "a new session", fetch(t, 0, ends[0]))
	s.ask("a topic", deleteTopics(t.name))
	s.newTopicNamed(t.name, 1)
	next(16, "a topic created again", fetchOf(t))
}
