package example.orders;

import io.laterq.client.Message;
import io.laterq.client.Sent;
import io.laterq.spring.LaterqTemplate;
import java.time.Duration;
import java.time.OffsetDateTime;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import org.springframework.beans.factory.annotation.Qualifier;
import org.springframework.scheduling.annotation.Scheduled;
import org.springframework.stereotype.Component;

/**
 * The two timers of an order. The order's row records that the broker has confirmed them, so those
 * that a crash or an outage kept from being sent are sent later.
 */
@Component
class OrderTimers {
  static final String TOPIC = "orders";
  static final String REMINDER = "reminder";
  static final String TIMEOUT = "timeout";

  private final LaterqTemplate laterq;
  private final OrderRepository orders;
  private final Executor executor;

  OrderTimers(
      LaterqTemplate laterq,
      OrderRepository orders,
      @Qualifier("applicationTaskExecutor") Executor executor) {
    this.laterq = laterq;
    this.orders = orders;
    this.executor = executor;
  }

  void start(Order order) {
    CompletableFuture.allOf(
            send(order, REMINDER, Duration.ofMinutes(10)),
            send(order, TIMEOUT, Duration.ofMinutes(30)))
        // On another thread, since this one still holds the finished transaction.
        .thenRunAsync(() -> orders.markTimersSet(order.orderNo()), executor);
  }

  /** Both have the order number as their key. */
  void cancel(String orderNo) {
    laterq.cancelAfterCommit(TOPIC, orderNo);
  }

  @Scheduled(fixedDelayString = "10s")
  void startMissing() {
    orders.pendingWithoutTimers().forEach(this::start);
  }

  private CompletableFuture<Sent> send(Order order, String tag, Duration after) {
    Duration left = Duration.between(OffsetDateTime.now(), order.createdAt().plus(after));
    // The dedupId makes it harmless to send a timer that did reach the broker.
    Message timer =
        Message.text(order.orderNo()).key(order.orderNo()).tag(tag).delay(left).dedupId(tag);
    return laterq.sendAfterCommit(TOPIC, timer);
  }
}
