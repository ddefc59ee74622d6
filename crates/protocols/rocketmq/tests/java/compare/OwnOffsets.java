import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.TimeoutException;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.consumer.PullStatus;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.protocol.heartbeat.MessageModel;

/** The scenarios in which the application keeps track of its offsets. */
@SuppressWarnings("deprecation")
final class OwnOffsets {
  private OwnOffsets() {}

  /** It commits only after its client has rebalanced in the background. */
  static void saved(Site site) throws Exception {
    var producer = site.producer();
    for (String body : List.of("a", "b", "c")) {
      Site.sendTo(producer, 1, site.message(body));
    }
    var first = Pulling.plain(site, "first");
    first.start();
    var queue = Pulling.queue(() -> List.copyOf(first.fetchSubscribeMessageQueues(site.name)), 1);
    var pulled = next(first, queue, 0);
    site.see("first", Site.bodies(pulled.getMsgFoundList()));
    share(site, first);
    first.updateConsumeOffset(queue, pulled.getNextBeginOffset());
    first.getOffsetStore().persist(queue);

    var second = Pulling.plain(site, "second");
    second.start();
    long offset =
        Site.retry(
            () -> {
              first.getOffsetStore().persist(queue);
              long stored = second.fetchConsumeOffset(queue, true);
              if (stored <= 0) {
                throw new TimeoutException("the commit has not arrived");
              }
              return stored;
            });
    site.see("second", Site.bodies(next(second, queue, offset).getMsgFoundList()));
  }

  /** It pulls the queues that its client is given, from their stored offsets. */
  static void balanced(Site site) throws Exception {
    var producer = site.producer();
    for (int number = 0; number < 6; number++) {
      producer.send(site.message(String.valueOf(number)));
    }
    var consumer = Pulling.plain(site, "consumer");
    consumer.setRegisterTopics(Set.of(site.name));
    consumer.start();
    var queues = share(site, consumer);
    var arrived = new ArrayList<MessageExt>();
    Site.retry(
        () -> {
          for (MessageQueue queue : queues) {
            long offset = Math.max(0, consumer.fetchConsumeOffset(queue, false));
            var pulled = consumer.pull(queue, "*", offset, 2, 60_000);
            if (pulled.getPullStatus() == PullStatus.FOUND) {
              arrived.addAll(pulled.getMsgFoundList());
            }
            consumer.updateConsumeOffset(queue, pulled.getNextBeginOffset());
          }
          return arrived.get(5);
        });
    site.see("all queues", Site.sorted(arrived));
  }

  static void broadcast(Site site) throws Exception {
    var producer = site.producer();
    for (String body : List.of("a", "b", "c", "d", "e")) {
      producer.send(site.message(body));
    }
    for (String role : List.of("one", "another")) {
      var consumer = Pulling.lite(site, role);
      consumer.setMessageModel(MessageModel.BROADCASTING);
      consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
      consumer.subscribe(site.name, "*");
      consumer.start();
      site.see(role, Site.sorted(Pulling.poll(consumer, 5)));
    }
  }

  private static List<MessageQueue> share(Site site, DefaultMQPullConsumer consumer)
      throws Exception {
    return Site.retry(
        () -> {
          var queues = List.copyOf(consumer.fetchMessageQueuesInBalance(site.name));
          return queues.subList(0, Site.QUEUES);
        });
  }

  private static PullResult next(DefaultMQPullConsumer consumer, MessageQueue queue, long offset)
      throws Exception {
    return Site.retry(
        () -> {
          var pulled = consumer.pull(queue, "*", offset, 1, 60_000);
          if (pulled.getPullStatus() != PullStatus.FOUND) {
            throw new TimeoutException("nothing is at " + offset);
          }
          return pulled;
        });
  }
}
