package window

import (
	"strings"

	"github.com/tarnlog/tarn/cluster/settings"
)

// largerMessages must come with batches above 1 MiB, which a topic refuses by default.
const largerMessages = ", after setting max.message.bytes=4194304 on the topic"

// Library is a kind of client. The zero value is one that did not say what it is.
type Library uint8

// libraries has the tuning of docs/guides/diskless-topics.md, which test/compat holds it to.
var libraries = []struct {
	name string
	// software has the prefixes of the names that it gives in ApiVersions.
	software []string
	// setting is the one of tuning that matters most.
	setting, tuning string
	// batchBytes is the size of batch that tuning gives.
	batchBytes int
}{
	{
		name: "other", setting: "batch_size", batchBytes: 1e6,
		tuning: "batches of about 1 MB: in kafka-go BatchSize=10000 BatchBytes=1000000 BatchTimeout=50ms, " +
			"and in KafkaJS a send with messages.length=900",
	},
	{
		name: "java", software: []string{"apache-kafka-java"}, setting: "batch.size", batchBytes: 1e6,
		tuning: "batch.size=1000000 linger.ms=50",
	},
	{
		name: "franz-go", software: []string{"kgo"}, setting: "ProducerBatchMaxBytes", batchBytes: 1e6,
		tuning: "ProducerBatchMaxBytes=1000000 ProducerLinger=50ms",
	},
	{
		name: "librdkafka", software: []string{"librdkafka", "confluent-kafka-"}, setting: "batch.size", batchBytes: 4e6,
		tuning: "batch.size=4000000 message.max.bytes=4000000 linger.ms=50" + largerMessages,
	},
	{
		name: "sarama", software: []string{"sarama"}, setting: "Producer.MaxMessageBytes", batchBytes: 4e6,
		tuning: "Producer.MaxMessageBytes=4000000 Producer.Flush.Frequency=50ms" + largerMessages,
	},
	{
		name: "kafka-python", software: []string{"kafka-python"}, setting: "batch_size", batchBytes: 1e6,
		tuning: "batch_size=1000000 linger_ms=50",
	},
}

// LibraryOf knows a library by the software name in its ApiVersions request.
func LibraryOf(software string) Library {
	for i, library := range libraries {
		for _, prefix := range library.software {
			if strings.HasPrefix(software, prefix) {
				return Library(i)
			}
		}
	}
	return 0
}

func (l Library) String() string { return libraries[l].name }

// advise returns what would free a producer: one of a few names, for a metric's label, and the whole of it in words.
func (l Library) advise(burst Burst) (change, advice string) {
	library := libraries[l]
	switch {
	case burst.LargestBatch >= library.batchBytes/2:
		return settings.FlushIntervalKey,
			"its batches are large already: use more partitions, or give the topic a shorter " + settings.FlushIntervalKey
	case burst.Records == 1:
		return "send_without_waiting", "do not wait for each record before sending the next, and use " + library.tuning
	}
	return library.setting, "use " + library.tuning
}
