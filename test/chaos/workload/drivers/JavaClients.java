import com.fasterxml.jackson.annotation.JsonProperty;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.time.Instant;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.TimeoutException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The clients of the workload java. ../driver.go says what it reads and prints. */
public class JavaClients {
    public record Plan(String name, Map<String, Object> properties, List<TopicPartition> plain,
            List<TopicPartition> transactional, @JsonProperty("origin_ns") long origin,
            @JsonProperty("transaction_timeout_ms") int transactionTimeout,
            @JsonProperty("unexcused_ms") long unexcused) {}

    /** Tells Jackson how to make a TopicPartition. */
    abstract static class Place {
        Place(@JsonProperty("topic") String topic, @JsonProperty("partition") int partition) {}
    }

    static final ObjectMapper JSON = new ObjectMapper().addMixIn(TopicPartition.class, Place.class);
    static final Random RANDOM = new Random();
    static final Duration REPLY_TIMEOUT = Duration.ofSeconds(3);
    static Plan plan;
    static volatile boolean writing = true, reading = true;

    public static void main(String[] args) throws Exception {
        plan = JSON.readValue(args[0], Plan.class);
        Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> {
            failure.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        var writers = start(JavaClients::produce, new Transactor());
        var readers = start(JavaClients::keepSeat, JavaClients::followCommitted);
        record(operation("started", plan.name), null);
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (var threads : List.of(writers, readers)) {
            if (input.readLine() == null) break;
            writing = false;
            reading = threads != readers;
            for (var thread : threads) thread.join();
            record(operation("stopped", plan.name), null);
        }
        Runtime.getRuntime().halt(0);
    }

    static List<Thread> start(Runnable... clients) {
        var threads = Stream.of(clients).map(Thread::new).toList();
        threads.forEach(Thread::start);
        return threads;
    }

    static long now() {
        return Duration.between(Instant.EPOCH, Instant.now()).toNanos() - plan.origin;
    }

    static ObjectNode operation(String kind, String client) {
        var op = JSON.createObjectNode();
        return op.put("kind", kind).put("client", client).put("start_ns", now()).put("outcome", "ok");
    }

    static ObjectNode at(TopicPartition p, ObjectNode op) {
        return op.deepCopy().put("topic", p.topic()).put("partition", p.partition());
    }

    static void record(ObjectNode op, Exception error) {
        if (error != null) op.put("outcome", "unknown").put("note", error.toString());
        System.out.println(op.put("end_ns", now()));
    }

    static void trouble(String client, String anomaly, Exception error) {
        var note = error.getCause() == null ? error.toString() : error + ": " + error.getCause();
        record(operation("trouble", client).put("value", anomaly).put("note", note), null);
    }

    static Map<String, Object> config(Map<String, Object> own) {
        var config = new HashMap<>(plan.properties);
        config.put("request.timeout.ms", (int) REPLY_TIMEOUT.toMillis());
        config.putAll(own);
        return config;
    }

    static KafkaProducer<String, String> producer(Map<String, Object> own) {
        var config = config(own);
        config.put("delivery.timeout.ms", Integer.MAX_VALUE);
        config.put("max.block.ms", Integer.MAX_VALUE);
        return new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
    }

    static KafkaConsumer<String, String> consumer(Map<String, Object> own) {
        var config = config(own);
        config.put("enable.auto.commit", false);
        config.put("auto.offset.reset", "none");
        return new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
    }

    static void send(KafkaProducer<String, String> producer, List<TopicPartition> targets, ObjectNode what,
            long number) {
        var p = targets.get(RANDOM.nextInt(targets.size()));
        var client = what.get("client").asText();
        var name = client + ":" + number;
        var op = at(p, what).put("value", name).put("sequence", number);
        var value = name + (" " + name).repeat(name.charAt(name.length() - 1) % 16);
        producer.send(new ProducerRecord<>(p.topic(), p.partition(), null, value), (stored, error) -> {
            if (error != null && !op.has("transaction")) trouble(client, "send-error", error);
            record(op.put("offset", error == null ? stored.offset() : 0), error);
        });
    }

    static void produce() {
        try (var producer = producer(Map.of("compression.type", "gzip"))) {
            for (long number = 1; writing; number++) {
                var op = operation("send", plan.name + ".idempotent").put("idempotent", true);
                send(producer, plan.plain, op, number);
                Thread.sleep(25);
            }
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    static class Transactor implements Runnable {
        final String client = plan.name + ".transactor";
        final TopicPartition first = plan.transactional.get(0);
        final ConsumerGroupMetadata group = consumer(Map.of("group.id", client)).groupMetadata();
        long transactions, values;

        public void run() {
            while (writing) {
                var producer = producer(
                        Map.of("transactional.id", client, "transaction.timeout.ms", plan.transactionTimeout));
                producer.initTransactions();
                while (transact(producer) && writing) {}
                producer.close(Duration.ZERO);
            }
        }

        ObjectNode part(String kind) {
            return operation(kind, client).put("transaction", client + "#" + transactions);
        }

        /** Runs one transaction, and reports whether the producer may begin another. */
        boolean transact(KafkaProducer<String, String> producer) {
            transactions++;
            long began = now();
            var decision = at(first, part("decide")).put("outcome", "failed");
            try {
                producer.beginTransaction();
                for (int left = 1 + RANDOM.nextInt(4); left > 0; left--) {
                    send(producer, plan.transactional, part("stage"), ++values);
                }
                if (transactions % 3 == 0) stageOffset(producer);
                if (RANDOM.nextDouble() < 0.7) {
                    decision.put("start_ns", now()).put("outcome", "unknown");
                    producer.commitTransaction();
                    decision.put("outcome", "ok");
                } else {
                    if (RANDOM.nextBoolean()) producer.flush();
                    producer.abortTransaction();
                }
                return true;
            } catch (KafkaException | IllegalStateException e) {
                decision.put("note", e.toString());
                if ((now() - began) / 1_000_000 < plan.unexcused) trouble(client, "send-error", e);
                return false;
            } finally {
                record(decision, null);
            }
        }

        void stageOffset(KafkaProducer<String, String> producer) {
            var op = at(first, part("stage-offset")).put("group", client).put("offset", transactions);
            try {
                op.put("outcome", "unknown");
                producer.sendOffsetsToTransaction(Map.of(first, new OffsetAndMetadata(transactions)), group);
                op.put("outcome", "ok");
            } finally {
                record(op, null);
            }
        }
    }

    static ConsumerRecords<String, String> poll(Consumer<String, String> consumer, ObjectNode what) {
        try {
            var records = consumer.poll(Duration.ofMillis(200));
            for (var r : records) {
                var op = at(new TopicPartition(r.topic(), r.partition()), what).put("start_ns", now());
                record(op.put("offset", r.offset()).put("value", r.value()), null);
            }
            return records;
        } catch (KafkaException e) {
            trouble(what.get("client").asText(), "read-error", e);
            return ConsumerRecords.empty();
        }
    }

    static void followCommitted() {
        var consumer = consumer(Map.of("isolation.level", "read_committed"));
        consumer.assign(plan.transactional);
        plan.transactional.forEach(p -> consumer.seek(p, 0));
        while (reading) poll(consumer, operation("observe", plan.name + ".tailer"));
    }

    static void keepSeat() {
        for (int number = 1; reading; number++) new Member(number).run();
    }

    /** A consumer that stays in the group for a while, and commits what it has read. */
    static class Member implements ConsumerRebalanceListener {
        final String client;
        final KafkaConsumer<String, String> consumer;

        Member(int number) {
            client = plan.name + ".member." + number;
            var config = new HashMap<String, Object>(Map.of("group.id", plan.name, "max.poll.interval.ms", 6000));
            config.putAll(number % 2 == 0 ? Map.of("group.protocol", "consumer") : Map.of(
                    "partition.assignment.strategy", RoundRobinAssignor.class.getName(),
                    "session.timeout.ms", 4000, "heartbeat.interval.ms", 500));
            consumer = consumer(config);
        }

        ObjectNode part(String kind) {
            return operation(kind, client).put("group", plan.name);
        }

        void run() {
            consumer.subscribe(plan.plain.stream().map(TopicPartition::topic).distinct().toList(), this);
            long leaveAt = now() + Duration.ofMillis(4000 + RANDOM.nextInt(16000)).toNanos();
            while (reading && (now() < leaveAt || !writing)) {
                var records = poll(consumer, part("read"));
                if (!records.isEmpty()) commit(records.nextOffsets());
            }
            consumer.close(CloseOptions.timeout(REPLY_TIMEOUT));
        }

        void commit(Map<TopicPartition, OffsetAndMetadata> offsets) {
            var op = part("commit");
            try {
                consumer.commitSync(offsets, REPLY_TIMEOUT);
            } catch (KafkaException e) {
                op.put("outcome", "unknown").put("note", e.toString());
            }
            offsets.forEach((p, next) -> record(at(p, op).put("offset", next.offset()), null));
        }

        public void onPartitionsRevoked(Collection<TopicPartition> partitions) {}

        public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
            var op = part("resume");
            var committed = committed(partitions);
            for (var p : partitions) {
                var next = committed.get(p);
                record(at(p, op).put("offset", next == null ? -1 : next.offset()), null);
                consumer.seek(p, next == null ? new OffsetAndMetadata(0) : next);
            }
        }

        Map<TopicPartition, OffsetAndMetadata> committed(Collection<TopicPartition> partitions) {
            while (true) {
                try {
                    return consumer.committed(Set.copyOf(partitions), REPLY_TIMEOUT);
                } catch (TimeoutException e) {
                    // The coordinator is out of reach.
                }
            }
        }
    }
}
