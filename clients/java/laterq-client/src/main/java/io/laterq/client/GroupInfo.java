package io.laterq.client;

import java.time.Duration;

/**
 * A group's state. The counts are exact when the topic is at rest.
 *
 * @param ready due and not handed out; it may overcount for a group with tags
 * @param retrying in a backoff or a snooze
 * @param lag the age of the oldest ready message
 * @param pauseReason why the server itself paused the group, or null
 * @param etag for {@link Condition#matches}; null within a {@link TopicInfo}
 */
public record GroupInfo(
    String name,
    int maxAttempts,
    boolean ordered,
    boolean paused,
    long ready,
    long leased,
    long retrying,
    long dead,
    Duration lag,
    String pauseReason,
    String etag) {
  static GroupInfo from(Fields reply) {
    return new GroupInfo(
        reply.text("name"),
        (int) reply.number("max_attempts"),
        reply.flag("ordered"),
        reply.flag("paused"),
        reply.number("ready"),
        reply.number("leased"),
        reply.number("retrying"),
        reply.number("dead"),
        Duration.ofMillis(reply.number("lag_ms")),
        reply.textOrNull("pause_reason"),
        reply.textOrNull("etag"));
  }
}
