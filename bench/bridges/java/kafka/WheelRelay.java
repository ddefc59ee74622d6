import io.netty.util.HashedWheelTimer;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.annotation.EnableKafka;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaTemplate;
import tools.jackson.databind.json.JsonMapper;

/**
 * The relay that Spring applications write for themselves: a listener, a timing wheel in memory,
 * and a send per message. Its batches are as large as the bridge's. Argument: the broker's address.
 */
@EnableKafka
public class WheelRelay {
  private static final int TICK_MS = 10;
  private static final int PARTITIONS = 3;

  private final JsonMapper json = new JsonMapper();
  private final HashedWheelTimer wheel = new HashedWheelTimer(TICK_MS, TimeUnit.MILLISECONDS, 1024);
  private final Map<String, Object> settings;
  private final KafkaTemplate<String, String> template;

  /** What a producer sends. */
  public record Envelope(
      String messageId,
      String topic,
      String content,
      long delayTime,
      long createTime,
      long expireTime,
      int retryCount) {}

  WheelRelay(String address) {
    settings =
        Map.of(
            "bootstrap.servers",
            address,
            "group.id",
            "wheel",
            "auto.offset.reset",
            "earliest",
            "max.poll.records",
            2_000,
            "batch.size",
            1_000_000);
    var text = new StringSerializer();
    template = new KafkaTemplate<>(new DefaultKafkaProducerFactory<>(settings, text, text));
  }

  /** Relays until it is killed. */
  public static void main(String[] args) {
    var context = new AnnotationConfigApplicationContext();
    context.registerBean(WheelRelay.class, () -> new WheelRelay(args[0]));
    context.refresh();
  }

  @Bean
  ConcurrentKafkaListenerContainerFactory<String, String> kafkaListenerContainerFactory() {
    var text = new StringDeserializer();
    var factory = new ConcurrentKafkaListenerContainerFactory<String, String>();
    factory.setConsumerFactory(new DefaultKafkaConsumerFactory<>(settings, text, text));
    factory.setConcurrency(PARTITIONS);
    return factory;
  }

  @KafkaListener(topics = "delay_topic")
  void hold(String value) {
    Envelope envelope = json.readValue(value, Envelope.class);
    wheel.newTimeout(
        timeout -> template.send(envelope.topic(), envelope.messageId(), value),
        envelope.expireTime() - System.currentTimeMillis(),
        TimeUnit.MILLISECONDS);
  }
}
