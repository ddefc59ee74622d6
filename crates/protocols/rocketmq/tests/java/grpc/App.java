import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Predicate;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.StaticSessionCredentialsProvider;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.PushConsumer;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageBuilder;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.ProducerBuilder;

/** One scenario on one broker. Its topic and its group bear its name. */
record App(String label, String name, String forProducers, String forConsumers, String secret) {
  static final Duration PATIENCE = Duration.ofMinutes(3);
  private static final ClientServiceProvider CLIENTS = ClientServiceProvider.loadService();

  interface Action {
    void run() throws Exception;
  }

  /** A push consumer, and all that its listener has had, also what it failed. */
  record Listener(PushConsumer consumer, BlockingQueue<MessageView> arrived) {
    MessageView next() throws InterruptedException, TimeoutException {
      MessageView message = arrived.poll(PATIENCE.toSeconds(), TimeUnit.SECONDS);
      if (message == null) {
        throw new TimeoutException("no message came");
      }
      return message;
    }

    List<String> sortedBodies(int count) throws InterruptedException, TimeoutException {
      var bodies = new ArrayList<String>();
      while (bodies.size() < count) {
        bodies.add(text(next()));
      }
      return bodies.stream().sorted().toList();
    }

    /** Stops it, and gives what else it has had. */
    List<String> rest() throws Exception {
      consumer.close();
      return arrived.stream().map(App::text).toList();
    }
  }

  static String text(MessageView message) {
    return UTF_8.decode(message.getBody()).toString();
  }

  static MessageView next(SimpleConsumer consumer, Duration invisible) throws Exception {
    long end = System.nanoTime() + PATIENCE.toNanos();
    while (System.nanoTime() < end) {
      for (MessageView message : consumer.receive(1, invisible)) {
        return message;
      }
    }
    throw new TimeoutException("no message came");
  }

  void see(String what, Object seen) {
    System.out.println(label + "| " + name + ": " + what + ": " + seen);
  }

  void seeRefusal(String what, Action action) {
    try {
      action.run();
      see(what, "accepted");
    } catch (Exception refusal) {
      see(what, refusal instanceof ClientException ? "refused" : refusal);
    }
  }

  MessageBuilder message(String body) {
    return CLIENTS.newMessageBuilder().setTopic(name).setBody(body.getBytes(UTF_8));
  }

  ProducerBuilder producer() {
    return CLIENTS.newProducerBuilder().setClientConfiguration(connect(forProducers));
  }

  SimpleConsumer simpleConsumer() throws ClientException {
    return CLIENTS
        .newSimpleConsumerBuilder()
        .setClientConfiguration(connect(forConsumers))
        .setConsumerGroup(name)
        .setAwaitDuration(Duration.ofSeconds(5))
        .setSubscriptionExpressions(Map.of(name, FilterExpression.SUB_ALL))
        .build();
  }

  Listener listen(Predicate<MessageView> succeeds) throws ClientException {
    return listen(name, name, FilterExpression.SUB_ALL, succeeds);
  }

  Listener listen(
      String group, String topic, FilterExpression filter, Predicate<MessageView> succeeds)
      throws ClientException {
    var arrived = new LinkedBlockingQueue<MessageView>();
    PushConsumer consumer =
        CLIENTS
            .newPushConsumerBuilder()
            .setClientConfiguration(connect(forConsumers))
            .setConsumerGroup(group)
            .setSubscriptionExpressions(Map.of(topic, filter))
            .setMessageListener(
                message -> {
                  boolean hasSucceeded = succeeds.test(message);
                  arrived.add(message);
                  return hasSucceeded ? ConsumeResult.SUCCESS : ConsumeResult.FAILURE;
                })
            .build();
    return new Listener(consumer, arrived);
  }

  private ClientConfiguration connect(String address) {
    var builder = ClientConfiguration.newBuilder().setEndpoints(address);
    if (secret.isEmpty()) {
      builder.enableSsl(false);
    } else {
      builder.setCredentialProvider(new StaticSessionCredentialsProvider("shop", secret));
    }
    return builder.setRequestTimeout(Duration.ofSeconds(60)).build();
  }
}
