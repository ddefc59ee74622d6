package io.laterq.client;

import java.time.Instant;
import java.util.List;

/**
 * What a cancel or a reschedule did.
 *
 * @param changed how many messages were cancelled or moved
 * @param tooLate how many were due already, and stay as they were
 * @param messages the first 1,000 matches
 */
public record Changes(long changed, long tooLate, List<Change> messages) {
  /** One match. Its key and tag may be null. */
  public record Change(String id, String key, String tag, Instant dueAt, Outcome outcome) {}

  /** What became of one match. */
  public enum Outcome {
    CANCELLED,
    ALREADY_CANCELLED,
    RESCHEDULED,
    TOO_LATE,
    /** An outcome from a later server. */
    OTHER
  }

  static Changes from(Fields reply, String count) {
    return new Changes(
        reply.number(count), reply.number("too_late"), reply.objects("messages", Changes::change));
  }

  private static Change change(Fields match) {
    return new Change(
        match.text("id"),
        match.textOrNull("key"),
        match.textOrNull("tag"),
        match.time("due_at"),
        match.word("outcome", Outcome.OTHER));
  }
}
