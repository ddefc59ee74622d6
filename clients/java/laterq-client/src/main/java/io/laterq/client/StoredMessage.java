package io.laterq.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Instant;
import java.util.Base64;
import java.util.Map;

/** What deliveries, listed messages and dead letters have in common. */
public abstract class StoredMessage {
  /** How a body was sent. */
  public enum BodyKind {
    TEXT,
    /** Any JSON value but a string, which is text. */
    JSON,
    BYTES
  }

  private final String id;
  private final String topic;
  private final String key;
  private final String tag;
  private final String tenant;
  private final int priority;
  private final String orderKey;
  private final Map<String, String> headers;
  private final Instant createdAt;
  private final Instant dueAt;
  private final BodyKind bodyKind;
  // Base64 if the kind is BYTES.
  private final String body;

  StoredMessage(Fields message) {
    id = message.text("id");
    topic = message.text("topic");
    key = message.textOrNull("key");
    tag = message.textOrNull("tag");
    tenant = message.textOrNull("tenant");
    priority = message.intOrZero("priority");
    orderKey = message.textOrNull("order_key");
    headers = message.textMap("headers");
    createdAt = message.time("created_at");
    dueAt = message.time("due_at");
    if (message.has("body_base64")) {
      bodyKind = BodyKind.BYTES;
      body = message.text("body_base64");
    } else if (message.values().get("body") instanceof Json.Raw raw) {
      bodyKind = BodyKind.JSON;
      body = raw.text();
    } else {
      bodyKind = BodyKind.TEXT;
      body = message.has("body") ? message.text("body") : "";
    }
  }

  /** The same in every delivery of the message, so a consumer can recognize a repeat by it. */
  public String id() {
    return id;
  }

  public String topic() {
    return topic;
  }

  /** Null if it has none. */
  public String key() {
    return key;
  }

  /** Null if it has none. */
  public String tag() {
    return tag;
  }

  /** Null if it has none. */
  public String tenant() {
    return tenant;
  }

  /** 0 if it has none. */
  public int priority() {
    return priority;
  }

  /** Null if it has none. */
  public String orderKey() {
    return orderKey;
  }

  public Map<String, String> headers() {
    return headers;
  }

  public Instant createdAt() {
    return createdAt;
  }

  public Instant dueAt() {
    return dueAt;
  }

  public BodyKind bodyKind() {
    return bodyKind;
  }

  /** The body: text as it is, JSON as it was written, and bytes read as UTF-8. */
  public String text() {
    return bodyKind == BodyKind.BYTES ? new String(bytes(), UTF_8) : body;
  }

  /** The body: bytes as they are, and text or JSON in UTF-8. */
  public byte[] bytes() {
    return bodyKind == BodyKind.BYTES ? Base64.getDecoder().decode(body) : body.getBytes(UTF_8);
  }

  /** Leaves out the body and the headers, which may be large or private. */
  @Override
  public String toString() {
    return "%s[topic=%s, id=%s, key=%s, tag=%s, dueAt=%s]"
        .formatted(getClass().getSimpleName(), topic, id, key, tag, dueAt);
  }
}
