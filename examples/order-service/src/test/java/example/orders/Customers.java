package example.orders;

import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;

/** Customers who order without end, and pay for every second order after placing the next. */
final class Customers implements AutoCloseable {
  final Set<String> ordered = ConcurrentHashMap.newKeySet();
  final Set<String> paid = ConcurrentHashMap.newKeySet();
  final AtomicInteger failures = new AtomicInteger();
  private final List<CompletableFuture<Void>> running;
  private volatile boolean stopped;

  Customers(Shop shop, int count, Duration pause) {
    running =
        IntStream.range(0, count)
            .mapToObj(
                customer ->
                    CompletableFuture.runAsync(
                        () -> buy(shop, customer, pause), task -> new Thread(task).start()))
            .toList();
  }

  @Override
  public void close() {
    stopped = true;
    running.forEach(CompletableFuture::join);
  }

  private void buy(Shop shop, int customer, Duration pause) {
    while (!stopped) {
      try {
        String first = shop.create(customer);
        ordered.add(first);
        ordered.add(shop.create(customer));
        shop.pay(first);
        paid.add(first);
      } catch (IOException e) {
        failures.incrementAndGet();
      }
      LockSupport.parkNanos(pause.toNanos());
    }
  }
}
