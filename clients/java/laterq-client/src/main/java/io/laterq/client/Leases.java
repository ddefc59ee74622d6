package io.laterq.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Keeps a worker's deliveries leased, and tells the server how each one ended. */
final class Leases {
  static final int MAX_RECEIPTS = 1000;

  private static final Logger LOG = System.getLogger(Worker.class.getName());
  private static final int MAX_ERROR_CHARS = 4000;
  private static final int MAX_CAUSES = 16;
  private static final Duration SHORTEST_TIMEOUT = Duration.ofSeconds(2);

  private final Group group;
  private final Duration lease;
  private final Duration retryFor;
  private final RunningHandlers running;
  private final Set<String> held = ConcurrentHashMap.newKeySet();
  private final BlockingQueue<Ack> acks = new LinkedBlockingQueue<>();
  private final ExecutorService acker;
  private final ScheduledExecutorService extender;

  Leases(Group group, Duration lease, Duration retryFor, RunningHandlers running) {
    this.group = group;
    this.lease = lease;
    this.retryFor = retryFor;
    this.running = running;
    acker = Threads.pool(group + "-ack", 1);
    extender = Executors.newSingleThreadScheduledExecutor(Threads.daemons(group + "-extend"));
    long period = Durations.nanos(lease) / 3;
    extender.scheduleWithFixedDelay(this::extendAll, period, period, TimeUnit.NANOSECONDS);
  }

  void hold(Delivery delivery) {
    held.add(delivery.receipt());
  }

  /** Settles by what the handler threw, or acks if that is null. */
  void settle(Delivery delivery, Throwable thrown) {
    try {
      Settled settled = thrown == null ? ack(delivery) : settleThrown(delivery, thrown);
      if (settled.stale().contains(delivery.receipt())) {
        LOG.log(
            Level.WARNING,
            () -> group + ": the lease of " + delivery + " was over; it may be handled again");
      }
    } catch (RuntimeException e) {
      LOG.log(
          Level.WARNING,
          group + ": cannot settle " + delivery + "; it returns when its lease ends",
          e);
    } finally {
      held.remove(delivery.receipt());
    }
  }

  void close() {
    extender.shutdownNow();
    acker.shutdown();
  }

  private Settled settleThrown(Delivery delivery, Throwable thrown) {
    List<String> receipt = List.of(delivery.receipt());
    // A framework between the worker and the handler may have wrapped its wish.
    List<Throwable> causes =
        Stream.iterate(thrown, Objects::nonNull, Throwable::getCause).limit(MAX_CAUSES).toList();
    for (Throwable cause : causes) {
      if (cause instanceof SnoozeException snooze) {
        return snooze(receipt, snooze.delay());
      }
      if (cause instanceof RejectException) {
        LOG.log(Level.WARNING, group + ": rejected " + delivery, thrown);
        return persist(() -> group.reject(receipt, fit(cause.getMessage())));
      }
    }
    LOG.log(
        Level.WARNING,
        group + ": attempt " + delivery.attempt() + " failed for " + delivery,
        thrown);
    String error =
        causes.stream().map(Throwable::toString).collect(Collectors.joining("; caused by "));
    return persist(() -> group.nack(receipt, fit(error)));
  }

  private Settled snooze(List<String> receipt, Duration delay) {
    try {
      return persist(() -> group.snooze(receipt, delay));
    } catch (LaterqException e) {
      if (e.status() != 400) {
        throw e;
      }
      // The refusal of a bad delay is best seen on the message.
      return persist(() -> group.nack(receipt, fit(e.getMessage())));
    }
  }

  private Settled persist(Supplier<Settled> call) {
    return Retry.within(retryFor, LaterqException::mayPass, call);
  }

  /** Acks that wait while one request is under way leave together in the next. */
  private Settled ack(Delivery delivery) {
    Ack ack = new Ack(delivery.receipt(), new CompletableFuture<>());
    acks.add(ack);
    acker.execute(this::sendAcks);
    return ack.answer.join();
  }

  private void sendAcks() {
    List<Ack> batch = new ArrayList<>();
    acks.drainTo(batch, MAX_RECEIPTS);
    try {
      Settled settled = persist(() -> group.ack(batch.stream().map(Ack::receipt).toList()));
      batch.forEach(ack -> ack.answer.complete(settled));
    } catch (RuntimeException | Error e) {
      batch.forEach(ack -> ack.answer.completeExceptionally(e));
    }
  }

  private void extendAll() {
    // A request that hangs must leave time for another before the leases end.
    Duration turn = lease.dividedBy(3);
    Duration timeout = Durations.max(turn, SHORTEST_TIMEOUT);
    List<String> receipts = List.copyOf(held);
    for (int from = 0; from < receipts.size(); from += MAX_RECEIPTS) {
      List<String> part = receipts.subList(from, Math.min(from + MAX_RECEIPTS, receipts.size()));
      try {
        List<String> lost =
            Retry.within(lease, LaterqException::mayPass, () -> group.extend(part, lease, timeout))
                .stale();
        lost.forEach(held::remove);
        running.loseLeases(lost);
      } catch (RuntimeException e) {
        if (!extender.isShutdown()) {
          LOG.log(Level.WARNING, group + ": cannot extend leases: " + e.getMessage());
        }
      }
    }
  }

  /** The server refuses a long text, and half of a surrogate pair, which encoding replaces. */
  private static String fit(String error) {
    if (error == null) {
      return null;
    }
    return new String(
        error.substring(0, Math.min(error.length(), MAX_ERROR_CHARS)).getBytes(UTF_8), UTF_8);
  }

  private record Ack(String receipt, CompletableFuture<Settled> answer) {}
}
