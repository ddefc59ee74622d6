package io.laterq.spring;

import static java.util.Objects.requireNonNull;

import io.laterq.client.IfExists;
import io.laterq.client.Message;
import io.laterq.client.Topic;
import java.time.Duration;
import java.util.Locale;
import java.util.concurrent.CompletableFuture;

/**
 * An {@code AfterCommit} call.
 *
 * @param key null for a message without one
 * @param message null unless it is a send
 * @param delay null unless it is a reschedule
 */
record Call(
    Operation operation,
    Topic topic,
    String key,
    Message message,
    Duration delay,
    long calledNanos,
    CompletableFuture<Void> done) {
  /** What a call does. The outbox stores these names in lower case. */
  enum Operation {
    SEND,
    /** A send with {@link IfExists#REPLACE}. */
    REPLACE,
    CANCEL,
    RESCHEDULE;

    boolean sends() {
      return this == SEND || this == REPLACE;
    }

    String word() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  private Call(Operation operation, Topic topic, String key, Message message, Duration delay) {
    this(operation, topic, key, message, delay, System.nanoTime(), new CompletableFuture<>());
  }

  static Call send(Topic topic, Message message) {
    Message.Options options = message.options();
    Operation operation =
        options.ifExists() == IfExists.REPLACE ? Operation.REPLACE : Operation.SEND;
    return new Call(operation, topic, options.key(), message, null);
  }

  static Call cancel(Topic topic, String key) {
    return new Call(Operation.CANCEL, topic, requireNonNull(key, "key"), null, null);
  }

  static Call reschedule(Topic topic, String key, Duration delay) {
    return new Call(
        Operation.RESCHEDULE,
        topic,
        requireNonNull(key, "key"),
        null,
        requireNonNull(delay, "delay"));
  }
}
