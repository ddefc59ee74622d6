package io.laterq.spring;

import io.laterq.client.LaterqClient;
import io.laterq.client.LaterqException;
import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;

/** The thread that decides when this instance forwards rows: after a commit, and every second. */
final class OutboxRelay {
  private static final Log LOG = LogFactory.getLog(LaterqOutbox.class);
  private static final long SWEEP_MILLIS = 1000;
  // How soon the holder of the lease sees the commits of other instances.
  private static final long POLL_MILLIS = 50;
  // Under load, this gathers more rows into each round.
  private static final long GATHER_MILLIS = 20;
  private static final Duration LINGER = Duration.ofSeconds(1);
  private static final Duration LONGEST_STOP = Duration.ofSeconds(5);
  private static final Duration CLEANING = Duration.ofHours(1);

  private final OutboxTable table;
  private final LaterqClient client;
  private final Thread thread = new Thread(this::run, "laterq-outbox");
  private final Semaphore commits = new Semaphore(0);
  private final CountDownLatch stopping = new CountDownLatch(1);
  private volatile RelayLease lease;
  private volatile boolean abandoned;
  private long cleanedNanos = System.nanoTime() - CLEANING.toNanos();
  private String failure;

  OutboxRelay(OutboxTable table, LaterqClient client) {
    this.table = table;
    this.client = client;
    thread.setDaemon(true);
  }

  void start() {
    thread.start();
  }

  void wake() {
    commits.release();
  }

  /**
   * Forwards what it can in a few seconds. The rest is left to another instance or the next start.
   */
  void stop() {
    stopping.countDown();
    wake();
    try {
      thread.join(LONGEST_STOP.toMillis());
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
    // No interrupt, since that closes the files of an embedded database.
    abandoned = true;
    if (lease != null) {
      lease.abandon();
    }
  }

  private void run() {
    long pauseMillis = POLL_MILLIS;
    try {
      for (boolean isLast = false; !isLast && !abandoned; ) {
        isLast = stopping.getCount() == 0;
        try {
          sweep();
          pauseMillis = POLL_MILLIS;
        } catch (RuntimeException | Error e) {
          report(e);
          stopping.await(pauseMillis, TimeUnit.MILLISECONDS);
          pauseMillis = Math.min(pauseMillis * 2, SWEEP_MILLIS);
        }
      }
    } catch (InterruptedException e) {
      LOG.error("The outbox's relay was interrupted, and ends", e);
    }
  }

  private void sweep() throws InterruptedException {
    commits.drainPermits();
    if (table.database().read(sql -> table.oldest(sql, 1)).isEmpty()) {
      if (stopping.getCount() > 0) {
        commits.tryAcquire(SWEEP_MILLIS, TimeUnit.MILLISECONDS);
      }
      return;
    }
    lease = RelayLease.take(table).orElse(null);
    if (lease == null) {
      stopping.await(POLL_MILLIS, TimeUnit.MILLISECONDS);
      return;
    }
    boolean brokerFailed = false;
    try {
      forwardWhileBusy();
    } catch (LaterqException e) {
      brokerFailed = true;
      throw e;
    } finally {
      // Also after a failure, since another instance may be able to reach the broker.
      lease.release(brokerFailed);
    }
  }

  private void forwardWhileBusy() throws InterruptedException {
    Forwarder forwarder = new Forwarder(client, table, lease);
    long busyNanos = System.nanoTime();
    while (!abandoned && lease.isHeld() && System.nanoTime() - busyNanos < LINGER.toNanos()) {
      commits.drainPermits();
      RelayRound round = new RelayRound(table, forwarder);
      if (round.run()) {
        if (failure != null) {
          LOG.info("The outbox is being forwarded again");
          failure = null;
        }
        cleanIfDue();
        stopping.await(round.leftRows() ? 0 : GATHER_MILLIS, TimeUnit.MILLISECONDS);
        busyNanos = System.nanoTime();
      } else if (stopping.getCount() == 0) {
        return;
      } else {
        commits.tryAcquire(POLL_MILLIS, TimeUnit.MILLISECONDS);
      }
    }
  }

  private void cleanIfDue() {
    if (System.nanoTime() - cleanedNanos >= CLEANING.toNanos()) {
      cleanedNanos = System.nanoTime();
      new LateTimers(table).forgetOld();
    }
  }

  private void report(Throwable e) {
    if (!abandoned && !Objects.equals(failure, e.toString())) {
      LOG.warn(
          "Cannot forward the outbox, and keeps trying: " + e.getMessage(),
          e instanceof LaterqException ? null : e);
    }
    failure = e.toString();
  }
}
