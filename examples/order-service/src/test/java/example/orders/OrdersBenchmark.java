package example.orders;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.laterq.client.LaterqClient;
import io.laterq.test.TestBroker;
import java.time.Duration;
import org.junit.jupiter.api.Test;

/** Orders a second over HTTP on MySQL, with and without the outbox. Only bench.sh runs it. */
class OrdersBenchmark {
  private static final int CUSTOMERS = 16;
  private static final Duration WARM_UP = Duration.ofSeconds(12);
  private static final Duration MEASURED = Duration.ofSeconds(15);

  @Test
  void compare() throws Exception {
    double without = ordersPerSecond(false);
    double with = ordersPerSecond(true);
    System.out.printf("without the outbox: %.0f orders/s%n", without);
    System.out.printf("with the outbox:    %.0f orders/s (%.0f%%)%n", with, 100 * with / without);
  }

  private static double ordersPerSecond(boolean outbox) throws Exception {
    // The optimizing compiler would need minutes to settle, and take a core meanwhile.
    String[] options = {"-XX:TieredStopAtLevel=1", "-Dlaterq.outbox.enabled=" + outbox};
    try (TestBroker broker = TestBroker.start();
        LaterqClient laterq = LaterqClient.create(broker.url());
        Shop shop = new Shop(broker.url(), CUSTOMERS, options)) {
      Customers customers = new Customers(shop, CUSTOMERS, Duration.ZERO);
      int before;
      long began;
      try (customers) {
        Thread.sleep(WARM_UP.toMillis());
        before = customers.ordered.size();
        began = System.nanoTime();
        Thread.sleep(MEASURED.toMillis());
      }
      // The time runs until the broker has every timer and every cancel.
      await()
          .atMost(Duration.ofMinutes(2))
          .pollInterval(Duration.ofMillis(10))
          .until(() -> !outbox || shop.count("select count(*) from laterq_outbox") == 0);
      double seconds = (System.nanoTime() - began) / 1e9;

      assertThat(customers.failures).hasValue(0);
      assertThat(laterq.topic(OrderTimers.TOPIC).info().scheduled())
          .isEqualTo(2L * (customers.ordered.size() - customers.paid.size()));
      return (customers.ordered.size() - before) / seconds;
    }
  }
}
