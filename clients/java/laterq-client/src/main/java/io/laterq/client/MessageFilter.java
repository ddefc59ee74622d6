package io.laterq.client;

import java.time.Instant;
import java.util.Locale;

/** Narrows a list of messages, or a {@link Selection#where selection}. Immutable. */
public final class MessageFilter {
  final Request request;

  private MessageFilter(Request request) {
    this.request = request;
  }

  public static MessageFilter all() {
    return new MessageFilter(Request.EMPTY);
  }

  /** With a key, the list also shows cancelled messages. */
  public MessageFilter key(String key) {
    return with("key", key);
  }

  public MessageFilter keyPrefix(String prefix) {
    return with("key_prefix", prefix);
  }

  public MessageFilter tenant(String tenant) {
    return with("tenant", tenant);
  }

  public MessageFilter tag(String tag) {
    return with("tag", tag);
  }

  /** Either {@code SCHEDULED} or {@code DUE}. */
  public MessageFilter state(MessageInfo.State state) {
    return with("state", state.name().toLowerCase(Locale.ROOT));
  }

  /** Due at this time or later. */
  public MessageFilter from(Instant time) {
    return with("from", time);
  }

  /** Due before this time. */
  public MessageFilter until(Instant time) {
    return with("until", time);
  }

  private MessageFilter with(String field, Object value) {
    return new MessageFilter(request.with(field, value));
  }
}
