package io.laterq.client;

import java.time.Instant;

/**
 * One entry of a message's history. Where they do not apply, the attempt is 0 and a text is null.
 *
 * @param by the name of the token that did it
 */
public record Event(Instant at, Kind kind, String by, String group, int attempt, String error) {
  /** What happened. */
  public enum Kind {
    PUBLISHED,
    RESCHEDULED,
    CANCELLED,
    NACKED,
    LEASE_ENDED,
    SNOOZED,
    DEAD,
    REDRIVEN,
    DISCARDED,
    ACKED,
    /** An event from a later server. */
    OTHER
  }

  static Event from(Fields entry) {
    return new Event(
        entry.time("at"),
        entry.word("event", Kind.OTHER),
        entry.textOrNull("by"),
        entry.textOrNull("group"),
        entry.intOrZero("attempt"),
        entry.textOrNull("error"));
  }
}
