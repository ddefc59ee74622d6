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

  /** Only those of them with this tag. */
  public Selection tag(String tag) {
    return new Selection(request.with("tag", tag));
  }
}
