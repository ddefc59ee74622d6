import java.nio.ByteBuffer;
import java.util.List;
import java.util.Random;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentSkipListSet;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.TransactionChecker;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;

/** The kinds of sends. */
final class Producing {
  private Producing() {}

  static void fields(App app) throws Exception {
    var producer = app.producer().setTopics(app.name()).build();
    var consumer = app.simpleConsumer();
    var full = app.message("订单").setTag("paid").setKeys("A-1", "B-2").addProperty("shop", "北京");
    long before = System.currentTimeMillis();
    var receipt = producer.send(full.build());
    MessageView got = App.next(consumer, App.PATIENCE);
    consumer.ack(got);
    var properties = new TreeMap<>(got.getProperties());
    properties.remove("LATERQ_ID");
    app.see("content", List.of(got.getTopic(), got.getTag(), got.getKeys()));
    app.see("text", App.text(got).equals("订单") && "北京".equals(properties.get("shop")));
    app.see("properties", properties.keySet());
    app.see("not set", List.of(got.getMessageGroup(), got.getDeliveryTimestamp()));
    app.see("id of the send", got.getMessageId().equals(receipt.getMessageId()));
    app.see("born", !got.getBornHost().isEmpty() && got.getBornTimestamp() >= before);
    app.see("attempt", got.getDeliveryAttempt());

    var large = new byte[1 << 20];
    new Random(1).nextBytes(large);
    producer.sendAsync(app.message("x").setBody(large).build()).get();
    got = App.next(consumer, App.PATIENCE);
    consumer.ackAsync(got).get();
    app.see("large", List.of(got.getBody().equals(ByteBuffer.wrap(large)), got.getKeys()));

    var reserved = app.message("x").addProperty("KEYS", "y").build();
    app.seeRefusal("reserved property", () -> producer.send(reserved));
    var huge = app.message("x").setBody(new byte[(4 << 20) + 1]).build();
    app.seeRefusal("huge body", () -> producer.send(huge));
    consumer.close();
    producer.close();
  }

  static void delayAndRecall(App app) throws Exception {
    var producer = app.producer().setTopics(app.name()).build();
    var listener = app.listen(message -> true);
    long dueAt = System.currentTimeMillis() + 4_000;
    producer.send(app.message("soon").setDeliveryTimestamp(dueAt).build());
    var far = app.message("recalled").setKeys("R").setDeliveryTimestamp(dueAt + 3_600_000);
    var sent = producer.send(far.build());
    var recalled = producer.recallMessage(app.name(), sent.getRecallHandle());
    app.see("recalled", recalled.getMessageId().equals(sent.getMessageId()));
    app.seeRefusal("wrong handle", () -> producer.recallMessage(app.name(), "nonsense"));

    MessageView got = listener.next();
    app.see("on time", List.of(App.text(got), System.currentTimeMillis() >= dueAt));
    app.see("its time", got.getDeliveryTimestamp().orElseThrow() == dueAt);
    producer.send(app.message("past").setDeliveryTimestamp(dueAt - 60_000).build());
    app.see("then", List.of(App.text(listener.next()), listener.rest()));
  }

  static void transactions(App app) throws Exception {
    var asked = new ConcurrentSkipListSet<String>();
    var checked = new CountDownLatch(2);
    TransactionChecker checker =
        half -> {
          String body = App.text(half);
          if (body.startsWith("open") && asked.add(body + " " + half.getKeys())) {
            checked.countDown();
          }
          return body.endsWith("commit")
              ? TransactionResolution.COMMIT
              : TransactionResolution.ROLLBACK;
        };
    var listener = app.listen(message -> true);
    var producer = app.producer().setTopics(app.name()).setTransactionChecker(checker).build();
    for (String body : List.of("rollback", "open rollback", "commit", "open commit")) {
      var transaction = producer.beginTransaction();
      producer.send(app.message(body).setKeys("T").build(), transaction);
      if (body.equals("commit")) {
        transaction.commit();
      } else if (body.equals("rollback")) {
        transaction.rollback();
      }
    }
    checked.await(App.PATIENCE.toSeconds(), TimeUnit.SECONDS);
    app.see("asked about", asked);
    app.see("delivered", List.of(listener.sortedBodies(2), listener.rest()));
  }
}
