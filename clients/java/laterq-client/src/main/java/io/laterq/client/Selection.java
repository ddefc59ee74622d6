package io.laterq.client;

import java.util.Collection;
import java.util.List;

/** The messages that a cancel or a reschedule is for. Immutable. */
public final class Selection {
  final Request request;

  private Selection(Request request) {
    this.request = request;
  }

  public static Selection key(String key) {
    return keys(List.of(key));
  }

  public static Selection keys(Collection<String> keys) {
    return new Selection(Request.EMPTY.with("keys", List.copyOf(keys)));
  }

  public static Selection id(String id) {
    return ids(List.of(id));
  }

  public static Selection ids(Collection<String> ids) {
    return new Selection(Request.EMPTY.with("ids", List.copyOf(ids)));
  }

  /**
   * Every message that passes the filter, which must have a condition, and may have no key or
   * state. The call goes through the whole backlog, so the client's timeout does not end it.
   */
  public static Selection where(MessageFilter filter) {
    return new Selection(Request.EMPTY.with("where", filter.request));
  }

  /** Of those with the keys or ids, only those with this tag. */
  public Selection tag(String tag) {
    return new Selection(request.with("tag", tag));
  }

  /** The call changes nothing. It gives the counts, and lists no message. */
  public Selection dryRun() {
    return new Selection(request.with("dry_run", true));
  }
}
