import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import java.util.function.Consumer;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Kafka's Java client. The made-up headers {@code record.key}, {@code record.partition} and {@code
 * record.null} stand for those parts of a record.
 */
final class KafkaBroker implements Broker {
  private static final int PARTITIONS = 3;
  private static final Map<TopicPartition, Long> NEXT_OFFSETS = new ConcurrentHashMap<>();

  private final Map<String, Consumer<Message>> receivers = new ConcurrentHashMap<>();
  private final Map<String, Object> settings;
  private final Admin admin;
  private final KafkaProducer<byte[], byte[]> producer;
  private final Thread reader = new Thread(this::read);
  private volatile boolean closed;

  private KafkaBroker(String url) {
    settings =
        Map.of(
            "bootstrap.servers",
            url.replace("kafka://", ""),
            "enable.metrics.push",
            false,
            "auto.offset.reset",
            "earliest",
            "max.block.ms",
            120_000,
            "fetch.max.wait.ms",
            100);
    admin = Admin.create(settings);
    producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
    reader.start();
  }

  /** Takes the broker's URL. */
  public static void main(String[] args) {
    Driver.serve(() -> new KafkaBroker(args[0]));
  }

  @Override
  public void createTarget(String name) throws Exception {
    admin.createTopics(List.of(new NewTopic(name, PARTITIONS, (short) 1))).all().get();
  }

  @Override
  public void createIntake(String name, String deadLetter) throws Exception {
    createTarget(name);
  }

  @Override
  public void send(String intake, List<Message> messages) throws Exception {
    List<Future<?>> sent = new ArrayList<>();
    for (Message message : messages) {
      sent.add(producer.send(toRecord(intake, message)));
    }
    for (Future<?> confirmation : sent) {
      confirmation.get();
    }
  }

  @Override
  public void listen(String name, Consumer<Message> receiver) {
    receivers.put(name, receiver);
  }

  @Override
  public void close() throws InterruptedException {
    closed = true;
    producer.close(Duration.ZERO);
    admin.close(Duration.ZERO);
    reader.join();
  }

  private void read() {
    var bytes = new ByteArrayDeserializer();
    try (var consumer = new KafkaConsumer<>(settings, bytes, bytes)) {
      Set<String> topics = Set.of();
      while (!closed) {
        if (topics.size() < receivers.size()) {
          topics = Set.copyOf(receivers.keySet());
          consumer.assign(partitions(topics));
          for (TopicPartition partition : consumer.assignment()) {
            consumer.seek(partition, NEXT_OFFSETS.getOrDefault(partition, 0L));
          }
        }
        if (topics.isEmpty()) {
          Thread.sleep(20);
          continue;
        }
        for (var record : consumer.poll(Duration.ofMillis(100))) {
          receivers.get(record.topic()).accept(toMessage(record));
          var partition = new TopicPartition(record.topic(), record.partition());
          NEXT_OFFSETS.put(partition, record.offset() + 1);
        }
      }
    } catch (InterruptedException interrupted) {
      Thread.currentThread().interrupt();
    }
  }

  private static List<TopicPartition> partitions(Set<String> topics) {
    List<TopicPartition> partitions = new ArrayList<>();
    for (String topic : topics) {
      for (int number = 0; number < PARTITIONS; number++) {
        partitions.add(new TopicPartition(topic, number));
      }
    }
    return partitions;
  }

  private static ProducerRecord<byte[], byte[]> toRecord(String topic, Message message) {
    Map<String, String> headers = new HashMap<>(message.headers());
    String key = headers.remove("record.key");
    if (key == null) {
      key = headers.getOrDefault("laterq_key", headers.get("laterq_cancel"));
    }
    if (message.delayMs() != null) {
      headers.put("laterq_delay", message.delayMs() + "ms");
    }
    byte[] value = headers.remove("record.null") == null ? message.body() : null;
    var record = new ProducerRecord<>(topic, key == null ? null : key.getBytes(UTF_8), value);
    headers.forEach((name, text) -> record.headers().add(name, text.getBytes(UTF_8)));
    return record;
  }

  private static Message toMessage(ConsumerRecord<byte[], byte[]> record) {
    Map<String, String> headers = new HashMap<>();
    record
        .headers()
        .forEach(header -> headers.put(header.key(), new String(header.value(), UTF_8)));
    headers.put("record.partition", String.valueOf(record.partition()));
    if (record.key() != null) {
      headers.put("record.key", new String(record.key(), UTF_8));
    }
    if (record.value() == null) {
      headers.put("record.null", "");
    }
    return new Message(record.value() == null ? new byte[0] : record.value(), headers, null);
  }
}
