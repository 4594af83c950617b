import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.processor.StateRestoreListener;

/**
 * Counts the words of the topic "lines" into the topic "counts", exactly once. With no cache, each
 * occurrence of a word gives one output. It prints a line of JSON for each partition that it restores.
 */
public class WordCount {
    public static void main(String[] args) {
        var config = new Properties();
        config.put("bootstrap.servers", args[0]);
        config.put("state.dir", args[1]);
        config.put("group.protocol", args[2]);
        config.put("application.id", "words");
        config.put("processing.guarantee", "exactly_once_v2");
        config.put("default.key.serde", Serdes.StringSerde.class);
        config.put("default.value.serde", Serdes.StringSerde.class);
        config.put("statestore.cache.max.bytes", "0");
        // So that a short run sees members replaced, the repartition topic purged and the changelog cleaned.
        if (args[2].equals("classic")) {
            config.put("session.timeout.ms", "10000");
        }
        config.put("repartition.purge.interval.ms", "1000");
        config.put("topic.segment.ms", "2000");
        config.put("topic.min.cleanable.dirty.ratio", "0.01");

        var builder = new StreamsBuilder();
        builder.<String, String>stream("lines")
            .flatMapValues(line -> List.of(line.split(" ")))
            .groupBy((key, word) -> word, Grouped.as("by-word"))
            .count(Materialized.as("store"))
            .toStream()
            .mapValues(count -> count.toString())
            .to("counts");

        var streams = new KafkaStreams(builder.build(), config);
        streams.setGlobalStateRestoreListener(new StateRestoreListener() {
            public void onRestoreStart(TopicPartition partition, String store, long start, long end) {}

            public void onBatchRestored(TopicPartition partition, String store, long end, long count) {}

            public void onRestoreEnd(TopicPartition partition, String store, long count) {
                System.out.print("{\"partition\": %d, \"restored\": %d}%n".formatted(partition.partition(), count));
            }
        });
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
    }
}
