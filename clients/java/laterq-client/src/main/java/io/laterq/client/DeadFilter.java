package io.laterq.client;

import java.time.Instant;
import java.util.Locale;

/** Narrows a group's dead letters. Immutable. */
public final class DeadFilter {
  final Request request;

  private DeadFilter(Request request) {
    this.request = request;
  }

  public static DeadFilter all() {
    return new DeadFilter(Request.EMPTY);
  }

  public DeadFilter key(String key) {
    return with("key", key);
  }

  public DeadFilter tag(String tag) {
    return with("tag", tag);
  }

  public DeadFilter tenant(String tenant) {
    return with("tenant", tenant);
  }

  public DeadFilter reason(DeadLetter.Reason reason) {
    return with("reason", reason.name().toLowerCase(Locale.ROOT));
  }

  /** The whole text. An empty one finds the letters without any. */
  public DeadFilter error(String error) {
    return with("error", error);
  }

  /** The latest time of death. */
  public DeadFilter diedBy(Instant time) {
    return with("died_by", time);
  }

  private DeadFilter with(String field, Object value) {
    return new DeadFilter(request.with(field, value));
  }
}
