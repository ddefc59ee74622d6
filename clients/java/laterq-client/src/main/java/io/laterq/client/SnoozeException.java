package io.laterq.client;

import java.time.Duration;

/** Thrown by a {@link Handler} to get the message again later. No attempt is spent. */
public final class SnoozeException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  private final Duration delay;

  /** A negative delay counts as none. */
  public SnoozeException(Duration delay) {
    super("snooze for " + delay, null, true, false);
    this.delay = Durations.max(delay, Duration.ZERO);
  }

  public Duration delay() {
    return delay;
  }
}
