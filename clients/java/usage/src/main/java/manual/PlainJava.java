package manual;

import io.laterq.client.Group;
import io.laterq.client.IfExists;
import io.laterq.client.LaterqClient;
import io.laterq.client.Message;
import io.laterq.client.MessageFilter;
import io.laterq.client.Selection;
import io.laterq.client.Sent;
import io.laterq.client.Topic;
import io.laterq.client.Worker;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDateTime;
import java.time.ZoneId;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;

/** The code of docs/guides/java-client.md. */
final class PlainJava {
  private PlainJava() {}

  static void firstSteps(String url) {
    try (LaterqClient laterq = LaterqClient.create(url)) {
      Topic orders = laterq.topic("orders");
      orders.send(Message.text("close A-1001").key("A-1001").delay(Duration.ofMinutes(30)));
      orders.cancel(Selection.key("A-1001")); // paid in time
    }
  }

  static LaterqClient connect(String urls, String token) {
    return LaterqClient.builder(urls).token(token).retryFor(Duration.ofSeconds(10)).build();
  }

  static Sent remind(Topic meetings, LocalDateTime start) {
    Instant due = start.minusMinutes(15).atZone(ZoneId.of("Asia/Shanghai")).toInstant();
    Message reminder = Message.json("{\"room\": \"4B\"}").key("M-7").dueAt(due);
    return meetings.send(reminder.ifExists(IfExists.REPLACE));
  }

  static void sendMany(Topic coupons, List<String> codes) {
    List<CompletableFuture<Sent>> answers = new ArrayList<>();
    for (String code : codes) {
      answers.add(coupons.sendAsync(Message.text(code).delay(Duration.ofDays(7))));
    }
    answers.forEach(CompletableFuture::join);
  }

  static long postponeAndCount(Topic reminders) {
    reminders.send(Message.text("renew").tenant("acme").priority(5).delay(Duration.ofDays(7)));
    Selection acme = Selection.where(MessageFilter.all().tenant("acme"));
    reminders.shift(acme, Duration.ofHours(1));
    return reminders.cancel(acme.dryRun()).changed();
  }

  static Worker closeOrders(LaterqClient laterq, Consumer<String> close) {
    Group closer = laterq.topic("orders").group("closer");
    Worker worker = closer.worker().concurrency(8).start(delivery -> close.accept(delivery.key()));
    Runtime.getRuntime().addShutdownHook(new Thread(worker::close));
    return worker;
  }
}
