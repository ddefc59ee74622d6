package example.orders;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.laterq.client.Group;
import io.laterq.client.GroupInfo;
import io.laterq.client.LaterqClient;
import io.laterq.client.MessageFilter;
import io.laterq.test.TestBroker;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Callable;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** Kills the real service and its broker in turn, while customers order and pay. */
@Tag("mysql")
class CrashTest {
  private static final int CUSTOMERS = 4;

  @Test
  @Timeout(900)
  void everyUnpaidOrderClosesAndNoPaidOneDoes() throws Exception {
    try (TestBroker broker = TestBroker.start();
        LaterqClient laterq = LaterqClient.create(broker.url());
        Shop shop =
            new Shop(broker.url(), CUSTOMERS, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")) {
      Customers customers = new Customers(shop, CUSTOMERS, Duration.ofMillis(20));
      try (customers) {
        awaitPayments(customers);
        broker.kill();
        awaitPayments(customers);
        broker.restart();
        awaitPayments(customers);
        // Some orders time out while the others go on.
        laterq.advanceClock(Duration.ofMinutes(30));
        awaitPayments(customers);

        shop.kill();
        shop.start();
        awaitPayments(customers);

        broker.kill();
        awaitPayments(customers);
        shop.kill();
        assertThat(shop.count("select count(*) from laterq_outbox")).isPositive();
        broker.restart();
        shop.start();
        awaitPayments(customers);
      }

      eventually(() -> shop.count("select count(*) from laterq_outbox") == 0);
      // The second step outlasts the backoff of what the first one took from a killed service.
      for (int step = 0; step < 2; step++) {
        laterq.advanceClock(Duration.ofMinutes(30));
        Group timeouts = laterq.topic(OrderTimers.TOPIC).group(OrderTimers.TIMEOUT);
        eventually(
            () -> {
              GroupInfo group = timeouts.info();
              return group.ready() + group.leased() == 0;
            });
      }
      eventually(() -> orders(shop, "PENDING").isEmpty());

      List<String> paid = orders(shop, "PAID");
      List<String> cancelled = orders(shop, "CANCELLED");
      assertThat(paid).containsAll(customers.paid);
      assertThat(customers.ordered)
          .allMatch(order -> paid.contains(order) || cancelled.contains(order));
      assertThat(shop.itemsHeld()).isEqualTo(paid.size());
      assertThat(
              laterq
                  .topic(OrderTimers.TOPIC)
                  .messages(MessageFilter.all())
                  .map(timer -> timer.key() + timer.tag()))
          .doesNotHaveDuplicates();
    }
  }

  private static void awaitPayments(Customers customers) {
    int wanted = customers.paid.size() + 40;
    eventually(() -> customers.paid.size() >= wanted);
  }

  private static List<String> orders(Shop shop, String status) {
    return shop.db
        .sql("select order_no from orders where status = ?")
        .param(status)
        .query(String.class)
        .list();
  }

  private static void eventually(Callable<Boolean> condition) {
    await().atMost(Duration.ofMinutes(3)).until(condition);
  }
}
