package io.laterq.client;

import java.time.Duration;
import java.time.Instant;
import java.time.ZoneId;
import java.time.ZoneOffset;

/** A recurring message. Immutable. */
public final class Schedule {
  /** What becomes of ticks that passed while the server was down. */
  public enum Missed {
    /** One message for them all. This is the default. */
    ONCE,
    ALL,
    SKIP
  }

  /** What a tick does while a group has not finished the one before. */
  public enum Overlap {
    /** This is the default. */
    ALLOW,
    SKIP
  }

  /** A scheduler whose way of reading a cron expression can be asked for. */
  public enum CronDialect {
    UNIX,
    SPRING,
    QUARTZ
  }

  final Request request;

  private Schedule(Request request) {
    this.request = request;
  }

  /** Five fields, six with the seconds first, or Quartz's seven. */
  public static Schedule cron(String expression) {
    return new Schedule(Request.EMPTY.with("cron", expression));
  }

  public static Schedule every(Duration interval) {
    return new Schedule(Request.EMPTY.with("every", interval));
  }

  /** With nothing set, for {@link Topic#patchSchedule}. */
  public static Schedule unchanged() {
    return new Schedule(Request.EMPTY);
  }

  /** Reads the cron expression exactly as that scheduler does. */
  public Schedule cronDialect(CronDialect dialect) {
    return with("cron_dialect", dialect);
  }

  /** The region, such as Asia/Shanghai, in which the cron expression is read. UTC by default. */
  public Schedule timeZone(ZoneId zone) {
    return with("time_zone", zone.equals(ZoneOffset.UTC) ? "UTC" : zone.getId());
  }

  /** What each tick publishes: a message without times, {@code ifExists} or a dedup id. */
  public Schedule message(Message message) {
    return with("message", message.request);
  }

  public Schedule startAt(Instant time) {
    return with("start_at", time);
  }

  public Schedule endAt(Instant time) {
    return with("end_at", time);
  }

  /** The schedule ends after this many messages. */
  public Schedule count(long messages) {
    return with("count", messages);
  }

  public Schedule missed(Missed missed) {
    return with("missed", missed);
  }

  public Schedule overlap(Overlap overlap) {
    return with("overlap", overlap);
  }

  private Schedule with(String field, Object value) {
    return new Schedule(request.with(field, value));
  }
}
