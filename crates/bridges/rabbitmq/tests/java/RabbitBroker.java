import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.Delivery;
import java.io.IOException;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.function.Consumer;

/** RabbitMQ through amqp-client. A place is an exchange with a queue of the same name. */
final class RabbitBroker implements Broker {
  private static final int PERSISTENT = 2;

  /** The default is ten minutes, which a queue that is recovering can take to answer. */
  private static final int ANSWER_LIMIT_MS = 30_000;

  private final Connection connection;
  private final Channel publisher;
  private final Set<String> readyIntakes = new HashSet<>();

  private RabbitBroker(String url) throws Exception {
    var factory = new ConnectionFactory();
    factory.setUri(url);
    factory.setAutomaticRecoveryEnabled(false);
    factory.setChannelRpcTimeout(ANSWER_LIMIT_MS);
    connection = factory.newConnection();
    publisher = connection.createChannel();
    publisher.confirmSelect();
  }

  public static void main(String[] args) {
    Driver.serve(() -> new RabbitBroker(args[0]));
  }

  @Override
  public void createTarget(String name) throws IOException {
    publisher.exchangeDeclare(name, "topic", true);
    publisher.queueDeclare(name, true, false, false, Map.of("x-queue-type", "quorum"));
    publisher.queueBind(name, name, "#");
  }

  @Override
  public void send(String intake, List<Message> messages) throws Exception {
    if (readyIntakes.add(intake)) {
      awaitConsumer(intake);
    }
    for (Message message : messages) {
      Map<String, Object> headers = new HashMap<>(message.headers());
      if (message.delayMs() != null) {
        headers.put("x-delay", message.delayMs());
      }
      var properties = new AMQP.BasicProperties.Builder().deliveryMode(PERSISTENT);
      properties.headers(headers).messageId(UUID.randomUUID().toString());
      publisher.basicPublish(intake, "order.timeout", properties.build(), message.body());
    }
    publisher.waitForConfirmsOrDie();
  }

  @Override
  public void listen(String name, Consumer<Message> receiver) throws IOException {
    Channel channel = connection.createChannel();
    channel.basicConsume(
        name,
        (tag, delivery) -> {
          receiver.accept(read(delivery));
          channel.basicAck(delivery.getEnvelope().getDeliveryTag(), false);
        },
        tag -> System.out.println("RabbitMQ ended the subscription to " + name));
  }

  @Override
  public void close() {
    connection.abort(ANSWER_LIMIT_MS);
  }

  /** The bridge declares and binds its queue before it consumes. */
  private void awaitConsumer(String intake) throws Exception {
    while (!hasConsumer(intake)) {
      Thread.sleep(50);
    }
  }

  private boolean hasConsumer(String intake) throws IOException {
    Channel channel = connection.createChannel();
    try {
      return channel.consumerCount(intake) > 0;
    } catch (IOException notYetDeclaredOrRecovering) {
      return false;
    } finally {
      channel.abort();
    }
  }

  private static Message read(Delivery delivery) {
    Map<String, String> headers = new HashMap<>();
    delivery.getProperties().getHeaders().forEach((name, it) -> headers.put(name, it.toString()));
    return new Message(delivery.getBody(), headers, null);
  }
}
