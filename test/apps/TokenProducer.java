import java.io.BufferedReader;
import java.io.FileReader;
import java.io.InputStreamReader;
import java.util.HashMap;
import java.util.Properties;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Reads the paths of properties files, one to a line. For each it writes a record, with a producer that
 * it keeps for that file, and prints "ok" or the failure.
 */
public class TokenProducer {
    public static void main(String[] args) throws Exception {
        var producers = new HashMap<String, KafkaProducer<String, String>>();
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String path; (path = input.readLine()) != null; ) {
            try {
                if (!producers.containsKey(path)) {
                    producers.put(path, open(path));
                }
                producers.get(path).send(new ProducerRecord<>("logins", "java")).get();
                System.out.println("ok");
            } catch (Exception e) {
                System.out.println(e + ": " + e.getCause());
                var failed = producers.remove(path);
                if (failed != null) {
                    failed.close();
                }
            }
        }
    }

    private static KafkaProducer<String, String> open(String path) throws Exception {
        var properties = new Properties();
        try (var file = new FileReader(path)) {
            properties.load(file);
        }
        var url = properties.getProperty("sasl.oauthbearer.token.endpoint.url", "");
        System.setProperty("org.apache.kafka.sasl.oauthbearer.allowed.urls", url);
        return new KafkaProducer<>(properties, new StringSerializer(), new StringSerializer());
    }
}
