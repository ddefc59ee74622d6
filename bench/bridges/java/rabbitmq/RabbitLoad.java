import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.ConnectionFactory;
import java.io.IOException;
import java.util.Map;
import java.util.function.Consumer;

/** Arguments: the URL, and a dead-letter strategy to use a wait queue instead of the bridge. */
final class RabbitLoad implements Load.Ends {
  private static final String INTAKE = "orders.delay";
  private static final String TARGET = "orders";
  private static final int PERSISTENT = 2;
  private static final int CONFIRM_EVERY = 1_000;
  private static final int PREFETCH = 2_000;

  private final Channel producer;
  private final Channel consumer;
  private final boolean usesTtl;

  private RabbitLoad(String url, String strategy) throws Exception {
    var factory = new ConnectionFactory();
    factory.setUri(url);
    producer = factory.newConnection().createChannel();
    consumer = factory.newConnection().createChannel();
    producer.confirmSelect();
    declare(TARGET, Map.of("x-queue-type", "quorum"));
    usesTtl = strategy != null;
    if (usesTtl) {
      declare(
          INTAKE,
          Map.of(
              "x-queue-type",
              "quorum",
              "x-overflow",
              "reject-publish",
              "x-dead-letter-exchange",
              TARGET,
              "x-dead-letter-strategy",
              strategy));
    } else {
      awaitBridge();
    }
  }

  public static void main(String[] args) {
    Load.run(() -> new RabbitLoad(args[0], args.length > 1 ? args[1] : null));
  }

  @Override
  public void listen(Consumer<byte[]> receiver) throws IOException {
    consumer.basicQos(PREFETCH);
    consumer.basicConsume(
        TARGET,
        (tag, delivery) -> {
          receiver.accept(delivery.getBody());
          long number = delivery.getEnvelope().getDeliveryTag();
          if (number % (PREFETCH / 10) == 0) {
            consumer.basicAck(number, true);
          }
        },
        tag -> {});
  }

  @Override
  public void send(int number, byte[] body, long delayMs) throws Exception {
    var properties = new AMQP.BasicProperties.Builder().deliveryMode(PERSISTENT);
    if (usesTtl) {
      properties.expiration(Long.toString(delayMs));
    } else {
      properties.headers(Map.of("x-delay", delayMs));
    }
    producer.basicPublish(INTAKE, "order.timeout", properties.build(), body);
    if ((number + 1) % CONFIRM_EVERY == 0) {
      flush();
    }
  }

  @Override
  public void flush() throws Exception {
    producer.waitForConfirmsOrDie();
  }

  private void declare(String name, Map<String, Object> arguments) throws IOException {
    producer.exchangeDeclare(name, "fanout", true);
    producer.queueDeclare(name, true, false, false, arguments);
    producer.queueBind(name, name, "");
  }

  /** Asking about a queue that is missing closes the channel, so each try has its own. */
  private void awaitBridge() throws Exception {
    for (int tries = 0; tries < 600; tries++) {
      Thread.sleep(100);
      try (Channel probe = producer.getConnection().createChannel()) {
        if (probe.consumerCount(INTAKE) > 0) {
          return;
        }
      } catch (IOException missing) {
        System.err.println("waiting for the bridge");
      }
    }
    throw new IOException("the bridge does not consume " + INTAKE);
  }
}
