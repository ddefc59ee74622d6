package io.laterq.client;

import java.time.Instant;

/** A message that a consumer holds under a lease. */
public final class Delivery extends StoredMessage {
  private final int attempt;
  private final String receipt;
  private final Instant leaseUntil;

  Delivery(Fields message) {
    super(message);
    attempt = (int) message.number("attempt");
    receipt = message.text("receipt");
    leaseUntil = message.time("lease_until");
  }

  /** Counted from 1. A snooze spends none. */
  public int attempt() {
    return attempt;
  }

  /** What settles this delivery, for consumers that use no {@link Worker}. */
  public String receipt() {
    return receipt;
  }

  /** The end of the first lease, on the server's clock. */
  public Instant leaseUntil() {
    return leaseUntil;
  }
}
