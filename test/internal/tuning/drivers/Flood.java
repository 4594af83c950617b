import java.util.Properties;
import java.util.Random;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Produces until it is killed or a record fails. See ../tuning.go for the arguments. */
public class Flood {
    public static void main(String[] args) {
        var settings = new Properties();
        settings.put("bootstrap.servers", args[0]);
        for (int i = 3; i < args.length; i++) {
            var setting = args[i].split("=", 2);
            if (!ProducerConfig.configNames().contains(setting[0])) {
                throw new IllegalArgumentException(setting[0] + " is not a producer's setting");
            }
            settings.put(setting[0], setting[1]);
        }
        var value = new byte[Integer.parseInt(args[2])];
        new Random().nextBytes(value);
        var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
        while (true) {
            producer.send(new ProducerRecord<>(args[1], value), (metadata, error) -> {
                if (error != null) {
                    error.printStackTrace();
                    Runtime.getRuntime().halt(1);
                }
            });
        }
    }
}
