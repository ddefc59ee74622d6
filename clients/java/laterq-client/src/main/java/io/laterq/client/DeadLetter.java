package io.laterq.client;

import java.time.Instant;

/** A message that a group has given up on. */
public final class DeadLetter extends StoredMessage {
  /** Why the group gave up. */
  public enum Reason {
    ATTEMPTS,
    REJECTED,
    EXPIRED,
    /** A reason from a later server. */
    OTHER
  }

  private final Reason reason;
  private final int attempt;
  private final String error;
  private final Instant diedAt;

  DeadLetter(Fields message) {
    super(message);
    reason = message.word("reason", Reason.OTHER);
    attempt = message.intOrZero("attempt");
    error = message.textOrNull("error");
    diedAt = message.time("died_at");
  }

  public Reason reason() {
    return reason;
  }

  /** How many attempts were made. */
  public int attempt() {
    return attempt;
  }

  /** The last error, or null. */
  public String error() {
    return error;
  }

  public Instant diedAt() {
    return diedAt;
  }
}
