package io.laterq.client;

import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;

/** Interrupts a handler that has outlasted its group's timeout, to free its thread. */
final class RunningHandlers {
  private static final Logger LOG = System.getLogger(Worker.class.getName());

  private final Group group;
  private final Executor afterOneLease;
  private final Map<String, Thread> byReceipt = new ConcurrentHashMap<>();

  RunningHandlers(Group group, Duration lease) {
    this.group = group;
    afterOneLease =
        CompletableFuture.delayedExecutor(
            Durations.nanos(lease), TimeUnit.NANOSECONDS, Threads.pool(group + "-timeout", 1));
  }

  void begin(Delivery delivery) {
    byReceipt.put(delivery.receipt(), Thread.currentThread());
  }

  /** False if the handler was interrupted. No interrupt comes after this call. */
  boolean end(Delivery delivery) {
    return byReceipt.remove(delivery.receipt()) != null;
  }

  /** A restart or a seek ends leases too, so only a timeout that is known interrupts a handler. */
  void loseLeases(List<String> receipts) {
    if (anyRuns(receipts)) {
      LOG.log(Level.WARNING, group + ": leases of running handlers can no longer be extended");
      afterOneLease.execute(
          () -> {
            if (anyRuns(receipts) && group.hasKnownTimeout()) {
              receipts.forEach(this::interrupt);
            }
          });
    }
  }

  private boolean anyRuns(List<String> receipts) {
    return receipts.stream().anyMatch(byReceipt::containsKey);
  }

  private void interrupt(String receipt) {
    byReceipt.computeIfPresent(
        receipt,
        (same, thread) -> {
          thread.interrupt();
          return null;
        });
  }
}
