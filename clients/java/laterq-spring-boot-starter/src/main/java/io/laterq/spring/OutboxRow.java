package io.laterq.spring;

import io.laterq.spring.Call.Operation;
import java.util.List;
import java.util.Objects;

/**
 * A stored call, without its message. Times are milliseconds on the database's clock.
 *
 * @param delayMillis null for a cancel, and for a delay level, whose length only the broker knows
 * @param retryAt zero unless the broker has refused this call or an earlier one for its key
 * @param outageUntil calls up to this time were made while the broker could not be reached
 */
record OutboxRow(
    long id,
    Operation operation,
    String topic,
    String key,
    String tag,
    long keyHash,
    long createdAt,
    Long delayMillis,
    int messageBytes,
    long retryAt,
    boolean isRefused,
    long outageUntil,
    long readAt,
    long readNanos) {
  /** In place of a due time: the timer is never to be delivered. */
  static final long CANCELLED = -1;

  /** In place of a due time: the broker counts the timer as due. */
  static final long ALREADY_DUE = 0;

  /** In place of a due time: it is in the future. */
  static final long UNKNOWN = Long.MAX_VALUE;

  /** A call that takes longer than this to reach the broker has met an outage or a backlog. */
  static final long USUAL_WAIT_MILLIS = 2000;

  /** The database's time, carried forward from when the row was read. */
  long now() {
    return readAt + (System.nanoTime() - readNanos) / 1_000_000;
  }

  long dueAt() {
    return delayMillis == null ? UNKNOWN : createdAt + delayMillis;
  }

  /** A message without a delay is due from the start, so nothing cancels or moves it. */
  boolean sendsAtOnce() {
    return operation.sends() && dueAt() <= createdAt;
  }

  /** The due time that this send or reschedule ends up with, once its key's later calls apply. */
  long dueAfter(List<OutboxRow> keysRows) {
    long due = dueAt();
    for (OutboxRow later : keysRows) {
      if (later.id > id && due != CANCELLED && !sendsAtOnce()) {
        due = later.replaces(this, due) ? CANCELLED : later.applyTo(due);
      }
    }
    return due;
  }

  /**
   * What this call makes of a timer's due time. Like the broker, it leaves a timer alone that was
   * due before the call, unless the call was delayed: an outage holds up deliveries too.
   */
  long applyTo(long due) {
    if (operation.sends() || due == CANCELLED || (due <= createdAt && !isDelayed())) {
      return due;
    }
    return operation == Operation.CANCEL ? CANCELLED : dueAt();
  }

  private boolean replaces(OutboxRow earlier, long due) {
    return operation == Operation.REPLACE
        && earlier.operation.sends()
        && Objects.equals(tag, earlier.tag)
        && due > createdAt;
  }

  private boolean isDelayed() {
    return createdAt <= outageUntil || now() - createdAt > USUAL_WAIT_MILLIS;
  }
}
