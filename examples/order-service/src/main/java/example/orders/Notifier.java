package example.orders;

import io.laterq.client.DeadLetter;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.stereotype.Component;

/** Writes to the log. A real shop would send text messages and page someone. */
@Component
class Notifier {
  private static final Logger LOG = LoggerFactory.getLogger(Notifier.class);

  void remind(String orderNo) {
    LOG.info("Reminder: order {} is still unpaid", orderNo);
  }

  void cancelled(String orderNo) {
    LOG.info("Order {} is cancelled, and its stock restored", orderNo);
  }

  void alarm(DeadLetter letter) {
    LOG.error("ALARM: the {} of order {} failed: {}", letter.tag(), letter.key(), letter.error());
  }
}
