package manual;

import static org.assertj.core.api.Assertions.assertThat;

import io.laterq.client.LaterqClient;
import io.laterq.client.Message;
import io.laterq.client.MessageFilter;
import io.laterq.client.MessageInfo;
import io.laterq.client.Sent;
import io.laterq.test.TestBroker;
import java.time.Duration;
import java.time.LocalDateTime;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(120)
class PlainJavaTest {
  @Test
  void anOrderIsClosedAfterHalfAnHour() throws InterruptedException {
    try (TestBroker broker = TestBroker.start();
        LaterqClient laterq = LaterqClient.create(broker.url())) {
      BlockingQueue<String> closed = new LinkedBlockingQueue<>();
      PlainJava.closeOrders(laterq, closed::add);
      laterq.topic("orders").send(Message.text("").key("A-1001").delay(Duration.ofMinutes(30)));
      laterq.advanceClock(Duration.ofMinutes(30));
      assertThat(closed.take()).isEqualTo("A-1001");
    }
  }

  @Test
  void theSendingSnippetsWork() {
    try (TestBroker broker = TestBroker.start();
        LaterqClient laterq = PlainJava.connect(broker.url(), null)) {
      PlainJava.firstSteps(broker.url());
      assertThat(laterq.topic("orders").messages(MessageFilter.all().key("A-1001")))
          .extracting(MessageInfo::state)
          .containsExactly(MessageInfo.State.CANCELLED);

      LocalDateTime start = LocalDateTime.now().plusDays(7);
      PlainJava.remind(laterq.topic("meetings"), start);
      assertThat(PlainJava.remind(laterq.topic("meetings"), start.plusHours(1)).outcome())
          .isEqualTo(Sent.Outcome.REPLACED);

      PlainJava.sendMany(laterq.topic("coupons"), List.of("a", "b", "c"));
      assertThat(laterq.topic("coupons").info().scheduled()).isEqualTo(3);

      assertThat(PlainJava.postponeAndCount(laterq.topic("reminders"))).isOne();
    }
  }
}
