import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Predicate;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** One scenario on one broker. Its name is also that of its topic and its groups. */
final class Site {
  static final int QUEUES = 4;
  static final Duration PATIENCE = Duration.ofMinutes(3);

  final String name;
  final String forProducers;
  final String forConsumers;
  private final String label;
  private final List<Runnable> closers = new ArrayList<>();

  Site(String label, String name, String forProducers, String forConsumers) {
    this.label = label;
    this.name = name;
    this.forProducers = forProducers;
    this.forConsumers = forConsumers;
  }

  void see(String what, Object seen) {
    System.out.println(label + "| " + name + ": " + what + ": " + seen);
  }

  /** Clients with different roles have connections of their own. */
  void connect(ClientConfig client, String address, String role, Runnable closer) {
    client.setNamesrvAddr(address);
    client.setInstanceName(String.join("-", label, name, role));
    client.setMqClientApiTimeout(30_000);
    client.setHeartbeatBrokerInterval(2_000);
    client.setPollNameServerInterval(3_000);
    closers.add(closer);
  }

  void close() {
    closers.forEach(Runnable::run);
  }

  /** It has created the scenario's topic. */
  DefaultMQProducer producer() throws Exception {
    var producer = start(new DefaultMQProducer(name), forProducers, "producer");
    create(producer, name);
    return producer;
  }

  <T extends DefaultMQProducer> T start(T producer, String address, String role) throws Exception {
    connect(producer, address, role, producer::shutdown);
    producer.setSendMsgTimeout(60_000);
    producer.setRetryTimesWhenSendFailed(0);
    producer.start();
    return producer;
  }

  @SuppressWarnings("deprecation")
  static void create(DefaultMQProducer producer, String topic) throws Exception {
    retry(
        () -> {
          producer.createTopic("TBW102", topic, QUEUES, Map.of());
          return producer.fetchPublishMessageQueues(topic).get(QUEUES - 1);
        });
    var client = producer.getDefaultMQProducerImpl().getMqClientFactory();
    String full = producer.withNamespace(topic);
    retry(
        () -> {
          client.updateTopicRouteInfoFromNameServer(full);
          var known = producer.getDefaultMQProducerImpl().getTopicPublishInfoTable().get(full);
          return known.getMessageQueueList().get(QUEUES - 1);
        });
  }

  /** Not yet subscribed or started. */
  DefaultMQPushConsumer consumer(String group, String role) {
    var consumer = new DefaultMQPushConsumer(group);
    connect(consumer, forConsumers, role, consumer::shutdown);
    consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
    consumer.setAwaitTerminationMillisWhenShutdown(60_000);
    consumer.setConsumeThreadMin(4);
    return consumer;
  }

  BlockingQueue<MessageExt> listen(String topic) throws Exception {
    var consumer = consumer(name, "consumer");
    consumer.subscribe(topic, "*");
    return listen(consumer, message -> true);
  }

  /** Starts it, and gives all that arrives, also what {@code succeeds} fails. */
  static BlockingQueue<MessageExt> listen(
      DefaultMQPushConsumer consumer, Predicate<MessageExt> succeeds) throws Exception {
    var arrived = new LinkedBlockingQueue<MessageExt>();
    MessageListenerConcurrently listener =
        (messages, context) -> {
          arrived.addAll(messages);
          return succeeds.test(messages.get(0))
              ? ConsumeConcurrentlyStatus.CONSUME_SUCCESS
              : ConsumeConcurrentlyStatus.RECONSUME_LATER;
        };
    consumer.registerMessageListener(listener);
    consumer.start();
    return arrived;
  }

  Message message(String body) {
    return new Message(name, body.getBytes(StandardCharsets.UTF_8));
  }

  static SendResult sendTo(DefaultMQProducer producer, int queue, Message message)
      throws Exception {
    return producer.send(message, (queues, sent, argument) -> queues.get(queue), null);
  }

  static <T> List<T> take(BlockingQueue<T> arrived, int count) throws Exception {
    var taken = new ArrayList<T>();
    while (taken.size() < count) {
      T next = arrived.poll(PATIENCE.toSeconds(), TimeUnit.SECONDS);
      if (next == null) {
        throw new TimeoutException("only " + taken.size() + " of " + count + " arrived");
      }
      taken.add(next);
    }
    return taken;
  }

  static String body(Message message) {
    return new String(message.getBody(), StandardCharsets.UTF_8);
  }

  static List<String> bodies(Collection<MessageExt> messages) {
    return messages.stream().map(Site::body).toList();
  }

  static List<String> sorted(Collection<MessageExt> messages) {
    return bodies(messages).stream().sorted().toList();
  }

  /** For what a broker does in the background, and for calls whose timeout cannot be set. */
  static <T> T retry(Callable<T> call) throws Exception {
    long began = System.nanoTime();
    while (true) {
      try {
        return call.call();
      } catch (Exception failure) {
        if (System.nanoTime() - began > PATIENCE.toNanos()) {
          throw failure;
        }
        Thread.sleep(200);
      }
    }
  }
}
