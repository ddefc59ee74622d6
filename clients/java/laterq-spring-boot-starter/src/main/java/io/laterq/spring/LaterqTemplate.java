package io.laterq.spring;

import static java.util.Objects.requireNonNull;

import io.laterq.client.Changes;
import io.laterq.client.LaterqClient;
import io.laterq.client.Message;
import io.laterq.client.Selection;
import io.laterq.client.Sent;
import io.laterq.client.Topic;
import io.micrometer.observation.ObservationRegistry;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.annotation.Autowired;

/**
 * Sends, cancels and moves messages. The {@code AfterCommit} calls commit or roll back with the
 * current transaction. The others go straight to the server and give its answer.
 */
public class LaterqTemplate {
  private final LaterqClient client;
  private final LaterqBodyConverter converter;
  // Null if the application has none.
  private LaterqOutbox outbox;
  private Observations observations = Observations.NONE;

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
    Topic handle = inTurn(topic, message.options().key());
    return observations
        .send(topic, message, traced -> CompletableFuture.completedFuture(handle.send(traced)))
        .join();
  }

  /** Short for {@code send(topic, message(body).delay(delay))}. */
  public Sent send(String topic, Object body, Duration delay) {
    return send(topic, message(body).delay(delay));
  }

  public CompletableFuture<Sent> sendAsync(String topic, Message message) {
    return observations.send(topic, message, inTurn(topic, message.options().key())::sendAsync);
  }

  /** Cancels the messages with this key that are not yet due. */
  public Changes cancel(String topic, String key) {
    return inTurn(topic, key).cancel(Selection.key(key));
  }

  /** Moves the messages with this key that are not yet due, to this long from now. */
  public Changes reschedule(String topic, String key, Duration delay) {
    return inTurn(topic, key).reschedule(Selection.key(key), delay);
  }

  /**
   * Sends if the current transaction commits, or in any case if there is none.
   *
   * <p>With an {@link LaterqOutbox outbox} the call is stored by that commit, which does not wait
   * for the server, and the future completes with it. Without one, the call is made after the
   * commit, and the thread waits for the answer; a failure is logged and fails the future.
   *
   * <p>A rollback cancels the future. Do not wait for it within the transaction.
   */
  public CompletableFuture<Void> sendAfterCommit(String topic, Message message) {
    Topic handle = topic(topic);
    return observations.send(topic, message, traced -> afterCommit(Call.send(handle, traced)));
  }

  /** Cancels the messages with this key, by the rules of {@link #sendAfterCommit}. */
  public CompletableFuture<Void> cancelAfterCommit(String topic, String key) {
    return afterCommit(Call.cancel(topic(topic), key));
  }

  /** Moves the messages with this key, by the rules of {@link #sendAfterCommit}. */
  public CompletableFuture<Void> rescheduleAfterCommit(String topic, String key, Duration delay) {
    return afterCommit(Call.reschedule(topic(topic), key, delay));
  }

  /** For the rest of the API: look-ups, groups, dead letters and schedules. */
  public Topic topic(String name) {
    return client.topic(name);
  }

  // Not in the constructor, so that a template which the application declares gets them too.
  @Autowired
  void connect(
      ObjectProvider<LaterqOutbox> outboxes, ObjectProvider<ObservationRegistry> registry) {
    outbox = outboxes.stream().filter(it -> it.forwardsTo(client)).findFirst().orElse(null);
    observations = new Observations(registry);
  }

  private CompletableFuture<Void> afterCommit(Call call) {
    if (outbox == null) {
      DirectCalls.submit(call);
    } else {
      outbox.submit(call);
    }
    return call.done();
  }

  /** The topic, once a call for this key cannot overtake one that is in the outbox. */
  private Topic inTurn(String topic, String key) {
    Topic handle = topic(topic);
    if (outbox != null && key != null) {
      outbox.awaitKey(topic, key);
    }
    return handle;
  }
}
