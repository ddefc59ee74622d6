import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.function.Predicate;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageRequestMode;
import org.apache.rocketmq.remoting.protocol.heartbeat.MessageModel;

/** The scenarios that are about push consumers. */
final class Pushing {
  private Pushing() {}

  /** Each step of an order has a key of its own. */
  static void orderByQueue(Site site) throws Exception {
    var producer = site.producer();
    for (int number = 0; number < 60; number++) {
      var message = site.message(number % 6 + " " + number / 6);
      message.setKeys("step-" + number);
      Site.sendTo(producer, number % 6 % Site.QUEUES, message);
    }
    Map<String, String> steps = new TreeMap<>();
    for (MessageExt message : Site.take(listenOrderly(site, any -> true), 60)) {
      String[] parts = Site.body(message).split(" ");
      steps.merge(parts[0] + " in queue " + message.getQueueId(), parts[1], String::concat);
    }
    steps.forEach(site::see);
  }

  /** The first message of queue 0 fails until the other queues are through. */
  static void oneQueueStalls(Site site) throws Exception {
    var producer = site.producer();
    for (int number = 0; number < 5 * Site.QUEUES; number++) {
      int queue = number % Site.QUEUES;
      Site.sendTo(producer, queue, site.message(queue + "." + number / Site.QUEUES));
    }
    var others = new CountDownLatch(1);
    var done = listenOrderly(site, it -> !Site.body(it).equals("0.0") || others.getCount() == 0);
    site.see("meanwhile", Site.sorted(Site.take(done, 15)));
    others.countDown();
    site.see("afterwards", Site.bodies(Site.take(done, 5)));
  }

  static void broadcast(Site site) throws Exception {
    var producer = site.producer();
    for (String body : List.of("a", "b", "c", "d", "e")) {
      producer.send(site.message(body));
    }
    var staying = Site.listen(broadcaster(site, "staying"), message -> true);
    var leaving = broadcaster(site, "leaving");
    site.see("one", Site.sorted(Site.take(staying, 5)));
    site.see("another", Site.sorted(Site.take(Site.listen(leaving, message -> true), 5)));
    leaving.shutdown();
    for (String body : List.of("f", "g", "h", "i")) {
      producer.send(site.message(body));
    }
    site.see("the one that stayed", Site.sorted(Site.take(staying, 4)));
    var back = Site.listen(broadcaster(site, "leaving"), message -> true);
    site.see("the one that came back", Site.sorted(Site.take(back, 4)));
  }

  static void deadLetters(Site site) throws Exception {
    var message = site.message("poison");
    message.setTags("paid");
    message.setKeys("A-1");
    String id = site.producer().send(message).getMsgId();
    var failing = site.consumer(site.name, "failing");
    failing.setMaxReconsumeTimes(0);
    failing.subscribe(site.name, "*");
    Site.take(Site.listen(failing, any -> false), 1);

    var undertaker = site.consumer("undertaker", "undertaker");
    undertaker.subscribe("%DLQ%" + site.name, "*");
    var got = Site.take(Site.listen(undertaker, any -> true), 1).get(0);
    site.see("letter", List.of(Site.body(got), got.getTags(), got.getKeys(), got.getTopic()));
    site.see("from", got.getProperty("RETRY_TOPIC") + " after " + got.getReconsumeTimes());
    site.see("keeps its id", got.getMsgId().equals(id));
  }

  @SuppressWarnings("deprecation")
  static void sqlSelector(Site site) throws Exception {
    var producer = site.producer();
    for (int number = 0; number < 10; number++) {
      var message = site.message(String.valueOf(number));
      message.setTags(number % 2 == 0 ? "even" : "odd");
      message.putUserProperty("n", String.valueOf(number));
      Site.sendTo(producer, 0, message);
    }
    var consumer = site.consumer(site.name, "consumer");
    consumer.subscribe(site.name, MessageSelector.bySql("TAGS = 'odd' AND n > 4"));
    site.see("taken", Site.sorted(Site.take(Site.listen(consumer, any -> true), 3)));

    var broken = site.consumer("broken", "broken");
    broken.subscribe(site.name, MessageSelector.bySql("n >"));
    try {
      Site.listen(broken, any -> true);
      // It checks only with a broker whose route it has found by then.
      var client = broken.getDefaultMQPushConsumerImpl().getmQClientFactory();
      Site.retry(() -> client.findBrokerAddrByTopic(site.name).length());
      client.checkClientInBroker();
    } catch (MQClientException refusal) {
      site.see("a broken filter", "stops the start");
    }
  }

  @SuppressWarnings("deprecation")
  static void pop(Site site) throws Exception {
    var producer = site.producer();
    var client = producer.getDefaultMQProducerImpl().getMqClientFactory();
    String broker = client.findBrokerAddrByTopic(site.name);
    client
        .getMQClientAPIImpl()
        .setMessageRequestMode(broker, site.name, site.name, MessageRequestMode.POP, 8, 60_000);
    for (String body : List.of("a", "b", "fails once")) {
      producer.send(site.message(body));
    }
    var consumer = site.consumer(site.name, "consumer");
    consumer.setClientRebalance(false);
    consumer.subscribe(site.name, "*");
    var arrived =
        Site.listen(consumer, it -> Site.body(it).length() == 1 || it.getReconsumeTimes() > 0);
    Set<String> seen = new TreeSet<>();
    var handles = new ArrayList<Boolean>();
    for (MessageExt message : Site.take(arrived, 4)) {
      seen.add(Site.body(message) + " " + message.getReconsumeTimes());
      handles.add(message.getProperty("POP_CK") != null);
    }
    site.see("deliveries", seen);
    site.see("popped", handles);
  }

  private static DefaultMQPushConsumer broadcaster(Site site, String role) throws Exception {
    var consumer = site.consumer(site.name, role);
    consumer.setMessageModel(MessageModel.BROADCASTING);
    consumer.subscribe(site.name, "*");
    return consumer;
  }

  /** Gives the messages that succeed. */
  private static BlockingQueue<MessageExt> listenOrderly(Site site, Predicate<MessageExt> succeeds)
      throws Exception {
    var done = new LinkedBlockingQueue<MessageExt>();
    var consumer = site.consumer(site.name, "consumer");
    consumer.subscribe(site.name, "*");
    consumer.setSuspendCurrentQueueTimeMillis(100);
    MessageListenerOrderly listener =
        (messages, context) ->
            succeeds.test(messages.get(0)) && done.addAll(messages)
                ? ConsumeOrderlyStatus.SUCCESS
                : ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT;
    consumer.registerMessageListener(listener);
    consumer.start();
    return done;
  }
}
