package io.laterq.client;

import java.time.Instant;

/** The server's confirmation: the message with this id is stored. */
public record Sent(String id, Instant dueAt, Outcome outcome) {
  /** Which message the id and the due time belong to. */
  public enum Outcome {
    /** The new one. */
    CREATED,
    /** The new one, which took the place of others. */
    REPLACED,
    /** The scheduled one that was there. */
    KEPT,
    /** The first answer for this {@code dedup_id}. */
    DUPLICATE,
    /** An outcome from a later server. */
    OTHER
  }

  static Sent from(Fields reply) {
    return new Sent(reply.text("id"), reply.time("due_at"), reply.word("outcome", Outcome.OTHER));
  }
}
