//go:build differential

package differential

import (
	"maps"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const tieredOn = "remote.storage.enable=true"

// awaitOffloaded waits until some brokers' disks have none of a partition's records before an offset.
func (s *session) awaitOffloaded(sides []*side, t topic, partition int32, end int64) {
	for _, side := range sides {
		awaitOn(s, side, "records to leave the disk", listOffset(t, partition, earliestLocal), func(r *kmsg.ListOffsetsResponse) bool {
			return r.Topics[0].Partitions[0].Offset >= end
		})
	}
}

type topicPartition struct {
	topic     topic
	partition int32
}

// awaitUploaded waits until a tiered Tarn's bucket has all that a fetch may read. A reply from the bucket ends
// where the bucket does, so its length would otherwise be a matter of timing.
func (s *session) awaitUploaded(side *side, request *kmsg.FetchRequest) {
	read := map[topicPartition]bool{}
	for _, t := range request.Topics {
		for _, p := range t.Partitions {
			read[topicPartition{topic{name: t.Topic}, p.Partition}] = true
		}
	}
	if request.SessionEpoch >= 0 {
		maps.Copy(read, side.inFetchSessions)
		side.inFetchSessions = read
	}
	for p := range read {
		var end int64
		awaitOn(s, side, "the end", listOffset(p.topic, p.partition, latest), func(r *kmsg.ListOffsetsResponse) bool {
			end = r.Topics[0].Partitions[0].Offset
			return true
		})
		awaitOn(s, side, "an upload", listOffset(p.topic, p.partition, earliestPendingUpload), func(r *kmsg.ListOffsetsResponse) bool {
			pending := r.Topics[0].Partitions[0].Offset
			return pending < 0 || pending >= end // It is negative for a partition that is unknown, forbidden or internal.
		})
	}
}

// tierConfigsScenario tries sets of configs on a new topic, on a tiered one and on one that is not.
func tierConfigsScenario(s *session) {
	const set, remove = kmsg.IncrementalAlterConfigOpSet, kmsg.IncrementalAlterConfigOpDelete
	plain, existing := s.newTopic(1), s.newTopic(1, tieredOn)
	try := func(label string, request *kmsg.IncrementalAlterConfigsRequest) {
		request.ValidateOnly = true
		s.ask(label, request)
	}
	for _, text := range []string{
		"retention.ms=1000 local.retention.ms=999", "retention.ms=1000 local.retention.ms=1000", "retention.ms=1000 local.retention.ms=1001",
		"retention.ms=1000 local.retention.ms=-1", "retention.ms=-1 local.retention.ms=-1", "retention.ms=-1 local.retention.ms=5",
		"retention.bytes=1000 local.retention.bytes=999", "retention.bytes=1000 local.retention.bytes=1001",
		"retention.bytes=1000 local.retention.bytes=-1", "local.retention.bytes=5", "local.retention.ms=-3", "local.retention.bytes=x",
		"remote.log.copy.disable=true", "remote.log.copy.disable=true local.retention.ms=5",
		"remote.log.copy.disable=true retention.ms=5 local.retention.ms=5",
		"remote.log.copy.disable=true retention.bytes=9 local.retention.bytes=5",
		"remote.log.delete.on.disable=true", "cleanup.policy=compact", "cleanup.policy=compact,delete",
	} {
		configs := strings.Fields(text)
		creation := createTopics(newTopicSpec(s.name(), 1, 1, append(configs, tieredOn)...))
		creation.ValidateOnly = true
		s.at(4, "a tiered topic with "+text, creation) // Later versions list every config, as other scenarios show.
		try("a tiered topic with "+text, editConfigs(topicResource, existing.name, set, configs...))
		try("a tiered topic with "+text, editConfigs(topicResource, plain.name, set, append(configs, tieredOn)...))
		try("a plain topic with "+text, editConfigs(topicResource, plain.name, set, configs...))
	}
	try("tiering is turned off", editConfigs(topicResource, existing.name, set, "remote.storage.enable=false"))
	try("tiering is deleted", editConfigs(topicResource, existing.name, remove, "remote.storage.enable"))
	replacement := replaceConfigs(topicResource, existing.name, "retention.ms=100000000")
	replacement.ValidateOnly = true
	s.ask("tiering is left out", replacement)
	s.ask("tiering is given up", editConfigs(topicResource, existing.name, set, "remote.storage.enable=false", "remote.log.delete.on.disable=true"))
	s.ask("one key", describeConfigs(topicResource, existing.name, "remote.storage.enable"))
}

// tierBoundsScenario reads and searches a partition that is empty, then wholly in the remote tier, then in both.
// Those are the states on which the brokers must agree, as each uploads at its own pace.
func tierBoundsScenario(s *session) {
	t := s.newTopic(1, tieredOn, "retention.ms=-1", "local.retention.ms=1")
	var end int64
	write := func() {
		for range 3 {
			s.ask("records", produce(nil, t, 0, s.batch(2).with(s.codec()).bytes()))
			end += 2
		}
	}
	look := func(label string) {
		for _, timestamp := range []int64{0, latest, earliest, earliestLocal, latestTiered} {
			s.every(label, listOffset(t, 0, timestamp))
		}
		s.every("the next upload of "+label, listOffset(t, 0, earliestPendingUpload))
		for offset := int64(0); offset <= end; offset += 2 {
			request := fetch(t, 0, offset)
			request.Topics[0].Partitions[0].PartitionMaxBytes = 1 // One batch, since Kafka's reads end with a segment.
			s.ask(label, request)
		}
		s.ask(label, endOfEpoch(t, 0, -1, 0))
	}
	look("an empty tiered partition")

	write()
	s.awaitOffloaded(s.sides, t, 0, end)
	look("an offloaded partition")
	s.every("the greatest time is in the remote tier", listOffset(t, 0, greatestTime))

	s.ask("uploads stop", editConfigs(topicResource, t.name, kmsg.IncrementalAlterConfigOpSet, "remote.log.copy.disable=true", "local.retention.ms=-2"))
	write()
	look("a partition in both tiers")

	s.ask("a log", deleteRecords(t, 0, 2))
	look("a trimmed partition in both tiers")
}
