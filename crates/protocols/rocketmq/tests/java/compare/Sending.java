import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.RequestCallback;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.client.utils.MessageUtil;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** The scenarios that are about producers. */
final class Sending {
  private Sending() {}

  static void everyKind(Site site) throws Exception {
    var producer = site.producer();
    var full = site.message("full");
    full.setTags("paid");
    full.setKeys(List.of("A-1", "B-2"));
    full.setFlag(7);
    full.putUserProperty("shop", "north");
    SendResult sent = producer.send(full);
    producer.sendOneway(site.message("oneway"));
    producer.send(List.of(site.message("batch 1"), site.message("batch 2")));
    var confirmed = new CompletableFuture<SendResult>();
    producer.send(
        site.message("async"),
        new SendCallback() {
          @Override
          public void onSuccess(SendResult result) {
            confirmed.complete(result);
          }

          @Override
          public void onException(Throwable failure) {
            confirmed.completeExceptionally(failure);
          }
        });
    site.see("statuses", List.of(sent.getSendStatus(), confirmed.get().getSendStatus()));
    var level = site.message("level");
    level.setDelayTimeLevel(1);
    producer.send(level);
    var timer = site.message("timer");
    timer.setDelayTimeSec(2);
    producer.send(timer);

    var arrived = Site.take(site.listen(site.name), 7);
    site.see("bodies", Site.sorted(arrived));
    var got = arrived.stream().filter(it -> it.getTags() != null).findAny().orElseThrow();
    site.see("fields", List.of(got.getTags(), got.getKeys(), got.getFlag()));
    site.see("property", got.getUserProperty("shop"));
    site.see("keeps its id", got.getMsgId().equals(sent.getMsgId()));
  }

  static void recalled(Site site) throws Exception {
    var producer = site.producer();
    var message = site.message("tomorrow");
    message.setDelayTimeSec(80_000);
    String handle = producer.send(message).getRecallHandle();
    site.see("is confirmed", !producer.recallMessage(site.name, handle).isEmpty());
    site.see("without a delay", producer.send(site.message("now")).getRecallHandle());
  }

  @SuppressWarnings("deprecation")
  static void inNamespace(Site site) throws Exception {
    for (String namespace : List.of("east", "west")) {
      var producer = new DefaultMQProducer(site.name);
      producer.setNamespace(namespace);
      Site.create(site.start(producer, site.forProducers, namespace), site.name);
      producer.send(site.message(namespace));
    }
    var consumer = site.consumer(site.name, "consumer");
    consumer.setNamespace("west");
    consumer.subscribe(site.name, "*");
    var got = Site.take(Site.listen(consumer, message -> true), 1).get(0);
    site.see("first", Site.body(got) + " on " + got.getTopic());
  }

  /** The producer of the open transactions stops, and another of its group is asked. */
  static void inTransactions(Site site) throws Exception {
    var asked = new LinkedBlockingQueue<MessageExt>();
    var first = teller(site, site.forProducers, "first", null);
    var ids = new ArrayList<String>();
    for (String body : List.of("rollback", "open rollback", "commit", "open commit")) {
      var message = site.message(body);
      message.setKeys("key of " + body);
      var sent = first.sendMessageInTransaction(message, null);
      ids.add(sent.getMsgId());
      site.see(body, sent.getSendStatus() + " " + sent.getLocalTransactionState());
    }
    var arrived = site.listen(site.name);
    site.see("before any check", Site.bodies(Site.take(arrived, 1)));
    first.shutdown();

    var second = teller(site, site.forConsumers, "second", asked);
    Set<String> checks = new TreeSet<>();
    while (checks.size() < 2) {
      var check = Site.take(asked, 1).get(0);
      int id = ids.indexOf(check.getTransactionId());
      checks.add(List.of(check.getTopic(), check.getKeys(), id).toString());
    }
    site.see("checks", checks);
    var late = Site.take(arrived, 1).get(0);
    site.see("after them", Site.body(late) + ", id " + ids.indexOf(late.getMsgId()));
    second.send(site.message("end"));
    site.see("then", Site.bodies(Site.take(arrived, 1)));
  }

  static void requestAndReply(Site site) throws Exception {
    var requester = site.producer();
    var replier = site.start(new DefaultMQProducer("replier"), site.forConsumers, "replier");
    var consumer = site.consumer(site.name, "consumer");
    consumer.subscribe(site.name, "*");
    Site.listen(
        consumer,
        request -> {
          try {
            byte[] body = site.message("re: " + Site.body(request)).getBody();
            Site.retry(() -> replier.send(MessageUtil.createReplyMessage(request, body)));
            return true;
          } catch (Exception failure) {
            return false;
          }
        });
    for (String body : List.of("one", "two")) {
      // In this client, the blocking form gives up as soon as the request is sent.
      var reply = new CompletableFuture<Message>();
      var callback =
          new RequestCallback() {
            @Override
            public void onSuccess(Message message) {
              if (message != null) {
                reply.complete(message);
              }
            }

            @Override
            public void onException(Throwable failure) {
              reply.completeExceptionally(failure);
            }
          };
      requester.request(site.message(body), callback, Site.PATIENCE.toMillis());
      site.see(body, Site.body(reply.get()));
    }
  }

  /** A client drops a trace that it cannot send in time, so messages go on until one is there. */
  static void traced(Site site) throws Exception {
    Site.create(site.producer(), "tracked");
    var producer = new DefaultMQProducer("tracked", true, site.name);
    Site.create(site.start(producer, site.forProducers, "tracked"), "tracked");
    var traces = site.listen(site.name);
    var trace =
        Site.retry(
            () -> {
              producer.send(new Message("tracked", "paid", "A-1", new byte[3]));
              return Site.body(traces.remove());
            });
    List<String> fields = List.of(trace.split("\u0001"));
    site.see("trace", List.of(fields.get(0), fields.get(2), fields.get(4), fields.get(7)));
  }

  /** Without {@code asked}, it does not know how the open transactions ended. */
  private static TransactionMQProducer teller(
      Site site, String address, String role, BlockingQueue<MessageExt> asked) throws Exception {
    var producer = new TransactionMQProducer(site.name);
    producer.setTransactionListener(
        new TransactionListener() {
          @Override
          public LocalTransactionState executeLocalTransaction(Message message, Object argument) {
            return outcome(Site.body(message));
          }

          @Override
          public LocalTransactionState checkLocalTransaction(MessageExt message) {
            String body = Site.body(message);
            if (asked == null || !body.startsWith("open")) {
              return outcome(body);
            }
            asked.add(message);
            return outcome(body.substring("open ".length()));
          }
        });
    Site.create(site.start(producer, address, role), site.name);
    return producer;
  }

  private static LocalTransactionState outcome(String body) {
    return switch (body) {
      case "commit" -> LocalTransactionState.COMMIT_MESSAGE;
      case "rollback" -> LocalTransactionState.ROLLBACK_MESSAGE;
      default -> LocalTransactionState.UNKNOW;
    };
  }
}
