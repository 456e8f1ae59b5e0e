// JSON in and JSON out through Kafka Streams, exactly once, on one thread and with no model.

import com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;

final ObjectMapper json = new ObjectMapper();

byte[] rewritten(byte[] value) {
  try {
    return json.writeValueAsBytes(json.readTree(value));
  } catch (IOException error) {
    throw new UncheckedIOException(error);
  }
}

void main(String[] arguments) {
  String brokers = arguments[0], source = arguments[1], sink = arguments[2];
  var config = new Properties();
  config.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, brokers);
  config.put(StreamsConfig.APPLICATION_ID_CONFIG, sink);
  config.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
  config.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.ByteArraySerde.class);
  config.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.ByteArraySerde.class);

  var builder = new StreamsBuilder();
  builder.<byte[], byte[]>stream(source).mapValues(this::rewritten).to(sink);
  new KafkaStreams(builder.build(), config).start();
}
