import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;

/**
 * Reads two schemas from each line, with a tab between them. It answers with four fields: each schema as the library
 * prints it, whether the first reads the second's data, and whether the second reads the first's. A schema that the
 * library refuses is printed as "invalid".
 */
public class Verdicts {
  public static void main(String[] args) throws Exception {
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    var output = new StringBuilder();
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      String[] texts = line.split("\t");
      Schema first = parse(texts[0]);
      Schema second = parse(texts[1]);
      output.append(String.join("\t", print(first), print(second), reads(first, second), reads(second, first)));
      output.append('\n');
    }
    System.out.print(output);
  }

  // Like Confluent's registry, this leaves defaults unchecked.
  static Schema parse(String text) {
    try {
      return new Schema.Parser().setValidateDefaults(false).parse(text);
    } catch (RuntimeException refusal) {
      return null;
    }
  }

  static String print(Schema schema) {
    return schema == null ? "invalid" : schema.toString();
  }

  static String reads(Schema reader, Schema writer) {
    if (reader == null || writer == null) {
      return "invalid";
    }
    try {
      return SchemaCompatibility.checkReaderWriterCompatibility(reader, writer).getType().name();
    } catch (RuntimeException ambiguity) {
      // It throws when a field and its aliases match several of the writer's fields. A registry then refuses.
      return "INCOMPATIBLE";
    }
  }
}
