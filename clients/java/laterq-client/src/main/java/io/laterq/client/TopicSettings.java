package io.laterq.client;

import java.time.Duration;

/** All settings of a topic: what is not set takes the server's default. Immutable. */
public final class TopicSettings {
  final Request request;

  private TopicSettings(Request request) {
    this.request = request;
  }

  public static TopicSettings defaults() {
    return new TopicSettings(Request.EMPTY);
  }

  /** How long messages stay after the last group has finished them. */
  public TopicSettings retention(Duration retention) {
    return new TopicSettings(request.with("retention", retention));
  }

  /** How long a {@code dedup_id} is remembered. */
  public TopicSettings dedupWindow(Duration window) {
    return new TopicSettings(request.with("dedup_window", window));
  }
}
