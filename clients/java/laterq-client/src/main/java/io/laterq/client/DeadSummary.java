package io.laterq.client;

import java.time.Instant;
import java.util.List;

/**
 * Dead letters, counted by their error.
 *
 * @param diedBy for a {@link DeadFilter} that takes no letter which died after the count
 * @param complete false if only the 100 most frequent errors are listed
 */
public record DeadSummary(long count, Instant diedBy, boolean complete, List<Count> errors) {
  /** The letters with one error, which may be null, and one reason. */
  public record Count(String error, DeadLetter.Reason reason, long count) {}

  static DeadSummary from(Fields reply) {
    return new DeadSummary(
        reply.number("count"),
        reply.time("died_by"),
        reply.flag("complete"),
        reply.objects("errors", DeadSummary::countOf));
  }

  private static Count countOf(Fields entry) {
    return new Count(
        entry.textOrNull("error"),
        entry.word("reason", DeadLetter.Reason.OTHER),
        entry.number("count"));
  }
}
