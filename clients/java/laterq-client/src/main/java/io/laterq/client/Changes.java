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
  static final Changes NONE = new Changes(0, 0, List.of());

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

  /** The report of a call that matched only this. */
  static Changes of(Change match) {
    boolean changed = match.outcome == Outcome.CANCELLED || match.outcome == Outcome.RESCHEDULED;
    return new Changes(changed ? 1 : 0, match.outcome == Outcome.TOO_LATE ? 1 : 0, List.of(match));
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
