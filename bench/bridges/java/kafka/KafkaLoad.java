import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Sends JSON envelopes. Arguments: the broker's address, and the topic to send to. */
final class KafkaLoad implements Load.Ends {
  private static final String TARGET = "orders";
  private static final String CONTENT = "\"content\":\"";

  private final Map<String, Object> settings;
  private final KafkaProducer<String, String> producer;
  private final String intake;

  private KafkaLoad(String address, String intake) {
    this.intake = intake;
    settings =
        Map.of(
            "bootstrap.servers",
            address,
            "batch.size",
            256 << 10,
            "max.poll.records",
            2_000,
            "auto.offset.reset",
            "earliest");
    producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
  }

  public static void main(String[] args) {
    Load.run(() -> new KafkaLoad(args[0], args[1]));
  }

  @Override
  public void listen(Consumer<byte[]> receiver) {
    List<TopicPartition> partitions =
        producer.partitionsFor(TARGET).stream()
            .map(partition -> new TopicPartition(TARGET, partition.partition()))
            .toList();
    new Thread(() -> read(partitions, receiver)).start();
  }

  /** It takes the due time from the body, so that both name the same millisecond. */
  @Override
  public void send(int number, byte[] body, long delayMs) {
    long expireTime = ByteBuffer.wrap(body).getLong(Integer.BYTES);
    String id = "order-" + number;
    String envelope =
        ("{\"messageId\":\"" + id + "\",\"topic\":\"" + TARGET + "\",")
            + (CONTENT + Base64.getEncoder().encodeToString(body) + "\",")
            + ("\"delayTime\":" + delayMs + ",\"createTime\":" + (expireTime - delayMs))
            + (",\"expireTime\":" + expireTime + ",\"retryCount\":0}");
    producer.send(new ProducerRecord<>(intake, id, envelope));
  }

  @Override
  public void flush() {
    producer.flush();
  }

  private void read(List<TopicPartition> partitions, Consumer<byte[]> receiver) {
    var bytes = new ByteArrayDeserializer();
    try (var consumer = new KafkaConsumer<>(settings, bytes, bytes)) {
      consumer.assign(partitions);
      while (true) {
        for (var record : consumer.poll(Duration.ofSeconds(1))) {
          var envelope = new String(record.value(), ISO_8859_1);
          int from = envelope.indexOf(CONTENT) + CONTENT.length();
          String content = envelope.substring(from, envelope.indexOf('"', from));
          receiver.accept(Base64.getDecoder().decode(content));
        }
      }
    }
  }
}
