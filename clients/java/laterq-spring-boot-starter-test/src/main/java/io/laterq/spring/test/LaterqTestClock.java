package io.laterq.spring.test;

import io.laterq.client.Group;
import io.laterq.client.GroupInfo;
import io.laterq.client.LaterqClient;
import io.laterq.client.LaterqException;
import io.laterq.spring.LaterqListeners;
import io.laterq.spring.LaterqOutbox;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;

/** Moves the test broker's clock and waits for the listeners. The JVM's clock stays as it is. */
public final class LaterqTestClock {
  private static final Duration PATIENCE = Duration.ofSeconds(60);
  private static final long PAUSE_MILLIS = 5;

  private final LaterqClient client;
  private final LaterqListeners listeners;
  // Null if the application has none.
  private final LaterqOutbox outbox;

  LaterqTestClock(LaterqClient client, LaterqListeners listeners, LaterqOutbox outbox) {
    this.client = client;
    this.listeners = listeners;
    this.outbox = outbox;
  }

  /** The broker's time. */
  public Instant now() {
    return client.now();
  }

  /**
   * Moves the clock in one step, and returns once the listeners have handled all that is then due.
   * A retry or a snooze counts from the new time, so each needs a call of its own.
   */
  public void advance(Duration by) {
    // The jump would end the lease of a listener that is still at work.
    awaitListeners();
    client.advanceClock(by);
    awaitListeners();
  }

  /**
   * Returns once the outbox has forwarded its calls and the listeners have handled all that is due.
   *
   * @throws AssertionError if they have not after a minute
   */
  public void awaitListeners() {
    long deadline = System.nanoTime() + PATIENCE.toNanos();
    // Twice in a row, since a listener may have sent to the outbox or a group that was looked at
    // before.
    for (int idleLooks = 0; idleLooks < 2; ) {
      List<String> busy = new ArrayList<>();
      if (outbox != null && outbox.status().waiting() > 0) {
        busy.add("the outbox");
      }
      listeners.groups().stream()
          .filter(LaterqTestClock::isBusy)
          .forEach(group -> busy.add(group.toString()));
      idleLooks = busy.isEmpty() ? idleLooks + 1 : 0;
      if (!busy.isEmpty() && System.nanoTime() - deadline > 0) {
        throw new AssertionError(
            "after " + PATIENCE.toSeconds() + " s these still have work: " + busy);
      }
      pause();
    }
  }

  private static boolean isBusy(Group group) {
    try {
      GroupInfo info = group.info();
      boolean heldBack = info.paused() || (info.ordered() && info.retrying() > 0);
      return info.leased() > 0 || (info.ready() > 0 && !heldBack);
    } catch (LaterqException e) {
      // The group appears with the listener's first receive.
      if (e.status() == 404) {
        return true;
      }
      throw e;
    }
  }

  private static void pause() {
    try {
      Thread.sleep(PAUSE_MILLIS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new IllegalStateException("interrupted while waiting for the listeners", e);
    }
  }
}
