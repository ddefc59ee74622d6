package io.laterq.client;

import java.time.Duration;

/**
 * Settings of a topic. What is not set takes its default in a put, and stays in a patch. Immutable.
 */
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
