package io.laterq.client;

import java.util.List;

/**
 * The answer to an ack, nack, snooze or extend.
 *
 * @param stale the receipts that changed nothing, since their deliveries were over
 */
public record Settled(long done, List<String> stale) {
  static Settled from(Fields reply) {
    return new Settled(reply.number("done"), reply.texts("stale"));
  }
}
