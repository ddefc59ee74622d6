package io.laterq.client;

import java.time.Instant;
import java.util.List;

/**
 * A schedule's progress.
 *
 * @param fired how many messages it has published
 * @param upcoming the next five ticks
 * @param etag for {@link Condition#matches}
 */
public record ScheduleInfo(String name, long fired, List<Instant> upcoming, String etag) {
  static ScheduleInfo from(Fields reply) {
    return new ScheduleInfo(
        reply.text("name"),
        reply.number("fired"),
        reply.times("upcoming"),
        reply.textOrNull("etag"));
  }
}
