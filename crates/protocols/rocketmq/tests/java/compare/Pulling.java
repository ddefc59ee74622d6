import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.TimeoutException;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.consumer.PullStatus;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.protocol.filter.FilterAPI;

/** The scenarios in which the application chooses what to read. */
@SuppressWarnings("deprecation")
final class Pulling {
  private static final List<Map<String, String>> PROPERTIES =
      List.of(
          Map.of("n", "5", "m", "10", "city", "O'Hare", "on", "True"),
          Map.of("n", "2.5", "m", "2", "city", "Oslo", "on", "no"),
          Map.of("n", "4000000000"),
          Map.of("n", "many", "city", "Lima"),
          Map.of("n", "-3", "m", " 7d"),
          Map.of());
  private static final List<String> FILTERS =
      List.of(
          "n > 2",
          "n > 2.0",
          "n > 3000000000",
          "n >= -3 and n <> 5",
          "n = '5'",
          "n < m",
          "m > 6.5",
          "n BETWEEN 1 AND 5",
          "n NOT BETWEEN 1 AND 4",
          "n > 2 OR city = 'Lima'",
          "city = 'Lima' OR n > 2",
          "city IS NULL",
          "city IS NOT NULL AND m IS NULL",
          "city <> 'Oslo'",
          "NOT (city = 'Oslo' AND m = 2)",
          "NOT city = 'Oslo'",
          "city IN ('O''Hare', 'Lima')",
          "city NOT IN ('Lima')",
          "city STARTSWITH 'O' AND city NOT ENDSWITH 'o'",
          "city NOT CONTAINS 'sl'",
          "NOT (city CONTAINS 'sl')",
          "city = other",
          "on = TRUE",
          "on = FALSE",
          "on",
          "-n < 0",
          "TRUE /* all */");
  private static final List<String> BROKEN_FILTERS =
      List.of("n = NULL", "n > 'a'", "n IN (5)", "n BETWEEN 5 AND 1", "(n > 2");

  private Pulling() {}

  static void filters(Site site) throws Exception {
    var producer = site.producer();
    for (int index = 0; index < PROPERTIES.size(); index++) {
      var message = site.message(String.valueOf(index));
      PROPERTIES.get(index).forEach(message::putUserProperty);
      Site.sendTo(producer, 1, message);
    }
    var consumer = plain(site, "consumer");
    consumer.start();
    var queue = queue(() -> List.copyOf(consumer.fetchSubscribeMessageQueues(site.name)), 1);
    // A client sends no SQL until a heartbeat has told it the broker's version.
    var all = MessageSelector.bySql("TRUE");
    Site.retry(() -> readAll(consumer, queue, all).get(PROPERTIES.size() - 1));
    for (String filter : FILTERS) {
      site.see(filter, readAll(consumer, queue, MessageSelector.bySql(filter)));
    }
    // What a push consumer asks as it starts.
    var client = producer.getDefaultMQProducerImpl().getMqClientFactory();
    String broker = client.findBrokerAddrByTopic(site.name);
    for (String filter : BROKEN_FILTERS) {
      try {
        var subscription = FilterAPI.build(site.name, filter, "SQL92");
        client.getMQClientAPIImpl().checkClientInBroker(broker, "g", "c", subscription, 60_000);
      } catch (MQClientException refusal) {
        site.see(filter, "refused");
      }
    }
  }

  static void assignAndSeek(Site site) throws Exception {
    var producer = site.producer();
    Site.sendTo(producer, 1, site.message("elsewhere"));
    sendApart(site, producer, 2, "0", "1", "2", "3", "4", "5");
    var consumer = lite(site, "first");
    consumer.start();
    var queue = queue(() -> List.copyOf(consumer.fetchMessageQueues(site.name)), 2);
    consumer.assign(List.of(queue));
    var all = poll(consumer, 6);
    site.see("its queue", Site.bodies(all));
    seek(consumer, queue, () -> all.get(4).getQueueOffset());
    site.see("from a message", Site.bodies(poll(consumer, 2)));
    seek(consumer, queue, () -> 3L);
    site.see("from offset 3", Site.bodies(poll(consumer, 3)));
    seek(consumer, queue, () -> consumer.offsetForTimestamp(queue, all.get(1).getStoreTimestamp()));
    site.see("from a time", Site.bodies(poll(consumer, 5)));
    consumer.commit(Map.of(queue, all.get(1).getQueueOffset() + 1), true);

    var next = lite(site, "second");
    next.start();
    Site.retry(
        () -> {
          // A commit is sent one way, so it may still be under way.
          next.getOffsetStore().removeOffset(queue);
          if (next.committed(queue) <= 0) {
            throw new TimeoutException("the commit has not arrived");
          }
          return null;
        });
    consumer.shutdown();
    next.assign(List.of(queue));
    site.see("after the commit", Site.bodies(poll(next, 4)));
    seek(next, queue, () -> 0L);
    site.see("from the beginning", Site.bodies(poll(next, 6)));
    var written = queue(() -> producer.fetchPublishMessageQueues(site.name), 2);
    seek(next, queue, () -> producer.maxOffset(written));
    sendApart(site, producer, 2, "new");
    site.see("from the end", Site.bodies(poll(next, 1)));
  }

  static void subscribeAndSeek(Site site) throws Exception {
    var producer = site.producer();
    sendApart(site, producer, 0, "a0", "a1", "a2");
    sendApart(site, producer, 3, "d0", "d1");
    var consumer = lite(site, "consumer");
    consumer.subscribe(site.name, "*");
    consumer.start();
    site.see("first", Site.sorted(poll(consumer, 5)));
    var queue = queue(() -> List.copyOf(consumer.assignment()), 0);
    var last = queue(() -> List.copyOf(consumer.assignment()), 3);
    consumer.commit(consumer.assignment(), true);

    seek(consumer, queue, () -> 0L);
    var again = poll(consumer, 3);
    site.see("one queue again", Site.bodies(again));
    consumer.commit(consumer.assignment(), true);
    seek(consumer, queue, () -> again.get(1).getQueueOffset());
    site.see("from a message", Site.sorted(poll(consumer, 2)));
    seek(consumer, last, () -> 1L);
    site.see("from offset 1 of another", Site.bodies(poll(consumer, 1)));
    sendApart(site, producer, 0, "new");
    site.see("then", Site.bodies(poll(consumer, 1)));
  }

  static void lookUp(Site site) throws Exception {
    var producer = site.producer();
    var message = site.message("wanted");
    message.setKeys(List.of("A-1", "B-2"));
    producer.send(site.message("other"));
    var sent = producer.send(message);
    for (String key : List.of("A-1", "B-2")) {
      var found = Site.retry(() -> producer.queryMessage(site.name, key, 10, 0, Long.MAX_VALUE));
      site.see(key, Site.bodies(found.getMessageList()));
    }
    var impl = producer.getDefaultMQProducerImpl();
    var byId = Site.retry(() -> impl.queryMessageByUniqKey(site.name, sent.getMsgId()));
    site.see("by its id", Site.body(byId) + " " + byId.getKeys());
    var viewed = Site.retry(() -> producer.viewMessage(site.name, sent.getOffsetMsgId()));
    site.see("by its offset id", Site.body(viewed) + " " + viewed.getKeys());
    try {
      site.see("C-3", producer.queryMessage(site.name, "C-3", 10, 0, Long.MAX_VALUE));
    } catch (MQClientException none) {
      site.see("C-3", "error " + none.getResponseCode());
    }
  }

  /** No two are stored in the same millisecond. */
  private static void sendApart(Site site, DefaultMQProducer producer, int queue, String... bodies)
      throws Exception {
    for (String body : bodies) {
      Site.sendTo(producer, queue, site.message(body));
      Thread.sleep(20);
    }
  }

  static MessageQueue queue(Callable<List<MessageQueue>> queues, int id) throws Exception {
    Comparator<MessageQueue> byId = Comparator.comparing(MessageQueue::getQueueId);
    return Site.retry(() -> queues.call().stream().sorted(byId).toList().get(id));
  }

  static DefaultMQPullConsumer plain(Site site, String role) {
    var consumer = new DefaultMQPullConsumer(site.name);
    site.connect(consumer, site.forConsumers, role, consumer::shutdown);
    return consumer;
  }

  static DefaultLitePullConsumer lite(Site site, String role) {
    var consumer = new DefaultLitePullConsumer(site.name);
    site.connect(consumer, site.forConsumers, role, consumer::shutdown);
    consumer.setAutoCommit(false);
    return consumer;
  }

  private static void seek(DefaultLitePullConsumer consumer, MessageQueue queue, Callable<Long> to)
      throws Exception {
    Site.retry(
        () -> {
          consumer.seek(queue, to.call());
          return null;
        });
  }

  static List<MessageExt> poll(DefaultLitePullConsumer consumer, int count)
      throws TimeoutException {
    var polled = new ArrayList<MessageExt>();
    while (polled.size() < count) {
      if (!polled.addAll(consumer.poll(Site.PATIENCE.toMillis()))) {
        throw new TimeoutException("only " + Site.bodies(polled) + " arrived");
      }
    }
    return polled;
  }

  private static List<String> readAll(
      DefaultMQPullConsumer consumer, MessageQueue queue, MessageSelector selector)
      throws Exception {
    var bodies = new ArrayList<String>();
    for (long offset = 0; ; ) {
      var pulled = consumer.pull(queue, selector, offset, 32, 60_000);
      if (pulled.getPullStatus() == PullStatus.NO_NEW_MSG) {
        return bodies;
      }
      if (pulled.getPullStatus() == PullStatus.FOUND) {
        bodies.addAll(Site.bodies(pulled.getMsgFoundList()));
      }
      offset = pulled.getNextBeginOffset();
    }
  }
}
