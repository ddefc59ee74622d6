package io.laterq.spring;

import static java.util.Objects.requireNonNull;

import io.laterq.client.Changes;
import io.laterq.client.LaterqClient;
import io.laterq.client.Message;
import io.laterq.client.Selection;
import io.laterq.client.Sent;
import io.laterq.client.Topic;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;

/**
 * Sends, cancels and moves messages. The plain calls act at once, also within a transaction; the
 * {@code AfterCommit} ones wait for it to commit.
 */
public class LaterqTemplate {
  private final LaterqClient client;
  private final LaterqBodyConverter converter;

  public LaterqTemplate(LaterqClient client, LaterqBodyConverter converter) {
    this.client = client;
    this.converter = converter;
  }

  /**
   * A message to set a key, a delay and more on. A {@code String} becomes text, a {@code byte[]}
   * bytes, a {@link Message} stays as it is, and any other object goes through the converter.
   */
  public Message message(Object body) {
    if (requireNonNull(body, "body") instanceof Message message) {
      return message;
    }
    if (body instanceof String text) {
      return Message.text(text);
    }
    return body instanceof byte[] bytes ? Message.bytes(bytes) : converter.toMessage(body);
  }

  /** Returns once the message is stored. */
  public Sent send(String topic, Message message) {
    return topic(topic).send(message);
  }

  /** Short for {@code send(topic, message(body).delay(delay))}. */
  public Sent send(String topic, Object body, Duration delay) {
    return send(topic, message(body).delay(delay));
  }

  public CompletableFuture<Sent> sendAsync(String topic, Message message) {
    return topic(topic).sendAsync(message);
  }

  /** Cancels the messages with this key that are not yet due. */
  public Changes cancel(String topic, String key) {
    return topic(topic).cancel(Selection.key(key));
  }

  /** Moves the messages with this key that are not yet due, to this long from now. */
  public Changes reschedule(String topic, String key, Duration delay) {
    return topic(topic).reschedule(Selection.key(key), delay);
  }

  /**
   * Sends once the current transaction has committed, or at once if there is none. Either way the
   * thread goes on only after the answer. A failure is logged and fails the future, and is not
   * thrown. A rollback cancels the future. Do not wait for it within the transaction.
   *
   * <p>A crash between the commit and the send loses the message.
   */
  public CompletableFuture<Sent> sendAfterCommit(String topic, Message message) {
    Topic handle = topic(topic);
    requireNonNull(message, "message");
    return AfterCommit.overlapping("send to " + topic, () -> handle.sendAsync(message));
  }

  /** Cancels the messages with this key, by the rules of {@link #sendAfterCommit}. */
  public CompletableFuture<Changes> cancelAfterCommit(String topic, String key) {
    Topic handle = topic(topic);
    Selection selection = Selection.key(key);
    return AfterCommit.inTurn("cancel " + key + " in " + topic, () -> handle.cancel(selection));
  }

  /** For the rest of the API: look-ups, groups, dead letters and schedules. */
  public Topic topic(String name) {
    return client.topic(name);
  }
}
