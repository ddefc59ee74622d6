package io.laterq.client;

import static java.util.Objects.requireNonNull;

import java.util.Map;

/**
 * What a change expects of the stored settings. Otherwise it is refused with the code {@code
 * stale}.
 */
public final class Condition {
  static final Condition NONE = new Condition(Map.of());

  final Map<String, String> headers;

  private Condition(Map<String, String> headers) {
    this.headers = headers;
  }

  /** There are none yet. */
  public static Condition absent() {
    return new Condition(Map.of("If-None-Match", "*"));
  }

  /** They are still those of the reply that had this {@code etag}. */
  public static Condition matches(String etag) {
    return new Condition(Map.of("If-Match", requireNonNull(etag, "etag")));
  }
}
