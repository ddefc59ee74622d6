import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.FilterExpressionType;
import org.apache.rocketmq.client.apis.message.MessageView;

/** Simple consumers and push consumers. */
final class Consuming {
  private Consuming() {}

  static void invisibleTime(App app) throws Exception {
    var consumer = app.simpleConsumer();
    app.producer().build().send(app.message("held").build());
    MessageView first = App.next(consumer, Duration.ofHours(1));
    app.see("while invisible", consumer.receive(1, App.PATIENCE));
    consumer.changeInvisibleDuration(first, Duration.ofSeconds(1));
    MessageView again = App.next(consumer, Duration.ofHours(1));
    app.see("again", List.of(App.text(again), again.getDeliveryAttempt()));
    app.see("same id", again.getMessageId().equals(first.getMessageId()));
    consumer.changeInvisibleDuration(again, Duration.ofHours(2));
    app.seeRefusal("ack after a change", () -> consumer.ack(again));
  }

  static void filters(App app) throws Exception {
    var byTag = app.listen("by-tag", app.name(), new FilterExpression("a || c"), it -> true);
    var sql = new FilterExpression("price > 10 AND TAGS <> 'c'", FilterExpressionType.SQL92);
    var bySql = app.listen("by-sql", app.name(), sql, it -> true);
    var producer = app.producer().build();
    for (String body : List.of("b5", "a5", "c20", "b20", "a20")) {
      var message = app.message(body).setTag(body.substring(0, 1));
      producer.send(message.addProperty("price", body.substring(1)).build());
    }
    app.see("by tag", List.of(byTag.sortedBodies(3), byTag.rest()));
    app.see("by SQL", List.of(bySql.sortedBodies(2), bySql.rest()));
  }

  /** Both consumers wait before the first send, and step 1 of each order fails once. */
  static void fifo(App app) throws Exception {
    var steps = new TreeMap<String, List<String>>();
    var finished = new CompletableFuture<Void>();
    Predicate<MessageView> succeeds =
        message -> {
          synchronized (steps) {
            String order = message.getMessageGroup().orElseThrow();
            steps.computeIfAbsent(order, it -> new ArrayList<>()).add(App.text(message));
            if (steps.values().stream().mapToInt(List::size).sum() == 3 * 7) {
              finished.complete(null);
            }
          }
          return !App.text(message).equals("1") || message.getDeliveryAttempt() > 1;
        };
    var listeners = List.of(app.listen(succeeds), app.listen(succeeds));
    var producer = app.producer().build();
    for (int step = 0; step < 6; step++) {
      for (String order : List.of("A", "B", "C")) {
        producer.send(app.message("" + step).setKeys(order + step).setMessageGroup(order).build());
      }
    }
    finished.get(App.PATIENCE.toSeconds(), TimeUnit.SECONDS);
    for (App.Listener listener : listeners) {
      listener.rest();
    }
    app.see("steps", steps);
  }

  /** Its group allows two attempts. */
  static void deadLetters(App app) throws Exception {
    var failing = app.listen(message -> false);
    var undertaker = app.listen("undertaker", "%DLQ%dead", FilterExpression.SUB_ALL, it -> true);
    var sent = app.producer().build().send(app.message("poison").setTag("t").setKeys("K").build());
    int first = failing.next().getDeliveryAttempt();
    app.see("attempts", List.of(first, failing.next().getDeliveryAttempt()));
    MessageView letter = undertaker.next();
    app.see("letter", List.of(App.text(letter), letter.getTag(), letter.getKeys()));
    app.see("same id", letter.getMessageId().equals(sent.getMessageId()));
    app.see("no more", List.of(failing.rest(), undertaker.rest()));
  }

  /** It takes longer than laterq's lease. */
  static void slowListener(App app) throws Exception {
    var listener =
        app.listen(
            message ->
                message.getDeliveryAttempt() > 1
                    || new CompletableFuture<Boolean>()
                        .completeOnTimeout(true, 33, TimeUnit.SECONDS)
                        .join());
    app.producer().build().send(app.message("slow").build());
    app.see("once", List.of(listener.next().getDeliveryAttempt(), listener.rest()));
  }
}
