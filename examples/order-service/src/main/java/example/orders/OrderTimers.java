package example.orders;

import io.laterq.client.Message;
import io.laterq.spring.LaterqTemplate;
import java.time.Duration;
import org.springframework.stereotype.Component;

/** The two timers of an order. The outbox commits each call with the order's own change. */
@Component
class OrderTimers {
  static final String TOPIC = "orders";
  static final String REMINDER = "reminder";
  static final String TIMEOUT = "timeout";

  private final LaterqTemplate laterq;

  OrderTimers(LaterqTemplate laterq) {
    this.laterq = laterq;
  }

  void start(String orderNo) {
    Message timer = Message.text(orderNo).key(orderNo);
    laterq.sendAfterCommit(TOPIC, timer.tag(REMINDER).delay(Duration.ofMinutes(10)));
    laterq.sendAfterCommit(TOPIC, timer.tag(TIMEOUT).delay(Duration.ofMinutes(30)));
  }

  /** Both have the order number as their key. */
  void cancel(String orderNo) {
    laterq.cancelAfterCommit(TOPIC, orderNo);
  }
}
