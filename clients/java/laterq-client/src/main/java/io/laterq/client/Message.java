package io.laterq.client;

import static java.util.Objects.requireNonNull;

import java.time.Duration;
import java.time.Instant;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;

/**
 * A message to send. It is immutable: each method gives a changed copy. With no time set it is due
 * at once, and of several times the last one counts.
 */
public final class Message {
  final Request request;
  private final Map<String, String> headers;

  private Message(Request request, Map<String, String> headers) {
    this.request = request;
    this.headers = headers;
  }

  public static Message text(String text) {
    return withBody("body", text);
  }

  /**
   * A body that is JSON already, such as a mapper's output. It is delivered as it is written.
   *
   * @throws IllegalArgumentException if it is not one JSON value
   */
  public static Message json(String json) {
    return withBody("body", Json.Raw.checked(json));
  }

  public static Message bytes(byte[] bytes) {
    return withBody("body_base64", bytes.clone());
  }

  /**
   * Reads what {@link #toJson} has written.
   *
   * @throws IllegalArgumentException if it is anything else
   */
  public static Message fromJson(byte[] json) {
    try {
      Fields stored = Fields.of(Json.read(json));
      Map<String, Object> fields = new LinkedHashMap<>();
      stored.values().forEach((name, value) -> fields.put((String) name, typed(name, value)));
      return new Message(new Request(fields), stored.textMap("headers"));
    } catch (RuntimeException e) {
      throw new IllegalArgumentException("json: is not the JSON of a message", e);
    }
  }

  /** The message as the HTTP API takes it, in UTF-8, for keeping it until it can be sent. */
  public byte[] toJson() {
    return Json.write(request);
  }

  /** What has been set, apart from the body and the headers. */
  public Options options() {
    Map<String, Object> set = request.fields();
    return new Options(
        (String) set.get("key"),
        (String) set.get("tag"),
        (Duration) set.get("delay"),
        (Integer) set.get("delay_level"),
        (Instant) set.get("due_at"),
        (Duration) set.get("spread"),
        (Duration) set.get("expires_after"),
        (IfExists) set.get("if_exists"),
        (String) set.get("dedup_id"),
        (String) set.get("tenant"),
        (Integer) set.get("priority"),
        (String) set.get("order_key"),
        (Duration) set.get("max_wait"));
  }

  /** The options of a message. One that has not been set is null. */
  public record Options(
      String key,
      String tag,
      Duration delay,
      Integer delayLevel,
      Instant dueAt,
      Duration spread,
      Duration expiresAfter,
      IfExists ifExists,
      String dedupId,
      String tenant,
      Integer priority,
      String orderKey,
      Duration maxWait) {}

  /** The business key, such as an order number, by which it is found, cancelled or moved. */
  public Message key(String key) {
    return with("key", key);
  }

  /** A label that groups filter on. */
  public Message tag(String tag) {
    return with("tag", tag);
  }

  /** Whose work this is. A group serves tenants in turn. */
  public Message tenant(String tenant) {
    return with("tenant", tenant);
  }

  /** From 0, the default, to 9. Among due messages, a higher one goes first. */
  public Message priority(int priority) {
    return with("priority", priority);
  }

  /** What an ordered group orders by, instead of the key. */
  public Message orderKey(String orderKey) {
    return with("order_key", orderKey);
  }

  public Message header(String name, String value) {
    Map<String, String> more = new LinkedHashMap<>(headers);
    more.put(requireNonNull(name, "name"), requireNonNull(value, "value"));
    return new Message(request.with("headers", more), more);
  }

  /**
   * Counted on the server's clock, from when the message arrives. A negative one counts as none.
   */
  public Message delay(Duration delay) {
    return withTime("delay", delay);
  }

  /** One of the server's delay levels: by default 1 to 18, for one second to two hours. */
  public Message delayLevel(int level) {
    return withTime("delay_level", level);
  }

  public Message dueAt(Instant time) {
    return withTime("due_at", time);
  }

  /** Moves the due time later by a random part of this, to flatten a burst. */
  public Message spread(Duration spread) {
    return with("spread", spread);
  }

  /** This long after its due time, the message becomes a dead letter instead of being delivered. */
  public Message expiresAfter(Duration duration) {
    return with("expires_after", duration);
  }

  /** What to do when a scheduled message has the same key and tag. */
  public Message ifExists(IfExists choice) {
    return with("if_exists", choice);
  }

  /**
   * With {@link IfExists#REPLACE}: however often the message is replaced, it is due at most this
   * long after the first send.
   */
  public Message maxWait(Duration longest) {
    return with("max_wait", longest);
  }

  /**
   * Makes your own repeats of a send safe: within the topic's {@code dedup_window}, one with the
   * same key, tag and id stores nothing. The client's retries are safe without it.
   */
  public Message dedupId(String id) {
    return with("dedup_id", id);
  }

  private static Object typed(Object name, Object value) {
    return switch ((String) name) {
      case "delay", "spread", "expires_after", "max_wait" ->
          Duration.ofMillis(Long.parseLong(((String) value).replaceFirst("ms$", "")));
      case "due_at" -> Instant.parse((String) value);
      case "if_exists" -> IfExists.valueOf(((String) value).toUpperCase(Locale.ROOT));
      default -> value;
    };
  }

  private static Message withBody(String field, Object body) {
    return new Message(Request.EMPTY.with(field, body), Map.of());
  }

  private Message with(String field, Object value) {
    return new Message(request.with(field, value), headers);
  }

  private Message withTime(String field, Object value) {
    return new Message(
        request.without("delay", "delay_level", "due_at").with(field, value), headers);
  }
}
