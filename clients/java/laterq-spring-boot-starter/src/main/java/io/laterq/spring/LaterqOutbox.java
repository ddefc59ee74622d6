package io.laterq.spring;

import io.laterq.client.Delivery;
import io.laterq.client.LaterqClient;
import io.laterq.client.SnoozeException;
import java.time.Duration;
import java.util.List;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.springframework.context.SmartLifecycle;
import org.springframework.dao.DataAccessException;

/**
 * Keeps the template's {@code AfterCommit} calls in the application's database until the server has
 * confirmed them. The bean exists if the application has a {@code DataSource}. While it is stopped,
 * calls are still stored, and this instance forwards none.
 */
public final class LaterqOutbox implements SmartLifecycle {
  private static final Log LOG = LogFactory.getLog(LaterqOutbox.class);
  private static final Duration DATABASE_PAUSE = Duration.ofSeconds(5);
  private static final long LOOK_AGAIN_MILLIS = 10;

  private final OutboxTable table;
  private final LaterqClient client;
  private final Duration patience;
  // Null while stopped.
  private volatile OutboxRelay relay;

  /**
   * What is in the outbox, across all instances.
   *
   * @param waiting calls that are on their way to the server
   * @param refused calls that the server has refused
   * @param blocked calls that wait behind a refused one with their key
   * @param lag the age of the oldest waiting call
   */
  public record Status(long waiting, long refused, long blocked, Duration lag) {}

  LaterqOutbox(OutboxTable table, LaterqClient client, Duration patience) {
    this.table = table;
    this.client = client;
    this.patience = patience;
  }

  /** Asks the database. */
  public Status status() {
    return table.database().read(table::status);
  }

  @Override
  public synchronized void start() {
    if (relay == null) {
      relay = new OutboxRelay(table, client);
      relay.start();
    }
  }

  @Override
  public synchronized void stop() {
    if (relay != null) {
      relay.stop();
      relay = null;
    }
  }

  @Override
  public boolean isRunning() {
    return relay != null;
  }

  /** It starts before the web server and the listeners, and stops after them. */
  @Override
  public int getPhase() {
    return 0;
  }

  boolean forwardsTo(LaterqClient other) {
    return client == other;
  }

  void submit(Call call) {
    OutboxCalls.submit(call, table, this::wakeRelay);
  }

  /** Returns once the server has the calls that are stored for this key. */
  void awaitKey(String topic, String key) {
    long began = System.nanoTime();
    long keyHash = table.hash(topic, key);
    List<OutboxRow> stored =
        table.database().join(sql -> table.newest(sql, keyHash, Long.MAX_VALUE));
    while (!stored.isEmpty()) {
      long lastId = stored.get(0).id();
      pause();
      // On another connection, since the thread's transaction may see an old state for good.
      stored = table.database().read(sql -> table.newest(sql, keyHash, lastId));
      boolean isOverdue = System.nanoTime() - began > patience.toNanos();
      if (!stored.isEmpty() && (isOverdue || stored.get(0).retryAt() > stored.get(0).readAt())) {
        throw new IllegalStateException(
            "row %d of laterq_outbox, for key %s of %s,".formatted(lastId, key, topic)
                + " has not reached laterq; use an AfterCommit call, which waits its turn");
      }
    }
  }

  /** Whether a listener is to get this message: see {@link LateTimers#admits}. */
  boolean admits(Delivery delivery) {
    try {
      return new LateTimers(table).admits(delivery);
    } catch (DataAccessException e) {
      LOG.warn("Cannot tell whether " + delivery + " is cancelled, so it waits: " + e.getMessage());
      throw new SnoozeException(DATABASE_PAUSE);
    }
  }

  private void wakeRelay() {
    OutboxRelay running = relay;
    if (running != null) {
      running.wake();
    }
  }

  private static void pause() {
    try {
      Thread.sleep(LOOK_AGAIN_MILLIS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new IllegalStateException("interrupted while waiting for the outbox", e);
    }
  }
}
