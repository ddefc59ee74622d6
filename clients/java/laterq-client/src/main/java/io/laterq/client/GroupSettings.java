package io.laterq.client;

import java.time.Duration;
import java.util.List;

/**
 * Settings of a group. What is not set takes its default in a put, and stays in a patch. Immutable.
 */
public final class GroupSettings {
  final Request request;

  private GroupSettings(Request request) {
    this.request = request;
  }

  public static GroupSettings defaults() {
    return new GroupSettings(Request.EMPTY);
  }

  /** A new group skips the messages that are due already. */
  public GroupSettings startNow() {
    return with("start", "now");
  }

  /** Only messages with one of these tags. */
  public GroupSettings tags(String... tags) {
    return with("tags", List.of(tags));
  }

  /** Every message, whatever its tag. */
  public GroupSettings allTags() {
    return with("tags", Json.NULL);
  }

  /** The lease of a receive that names none. A {@link Worker} names its own. */
  public GroupSettings lease(Duration lease) {
    return with("lease", lease);
  }

  /** After this many, the first included, a message becomes a dead letter. */
  public GroupSettings maxAttempts(int attempts) {
    return with("max_attempts", attempts);
  }

  /** The wait after each failed attempt; the last repeats. */
  public GroupSettings backoff(Duration... waits) {
    return with("backoff", List.of(waits));
  }

  /** Lengthens each backoff by up to this share, from 0 to 1. */
  public GroupSettings jitter(double share) {
    return with("jitter", share);
  }

  /** One unfinished message per order key, or else key, at a time, in due order. */
  public GroupSettings ordered(boolean ordered) {
    return with("ordered", ordered);
  }

  /** Messages per second for the whole group. */
  public GroupSettings rate(double perSecond) {
    return with("rate", perSecond);
  }

  /** No limit on messages per second. */
  public GroupSettings noRate() {
    return with("rate", Json.NULL);
  }

  /** The most leases that one tenant may have. */
  public GroupSettings tenantConcurrency(int leases) {
    return with("tenant_concurrency", leases);
  }

  public GroupSettings noTenantConcurrency() {
    return with("tenant_concurrency", Json.NULL);
  }

  /** Messages per second for each tenant. */
  public GroupSettings tenantRate(double perSecond) {
    return with("tenant_rate", perSecond);
  }

  public GroupSettings noTenantRate() {
    return with("tenant_rate", Json.NULL);
  }

  /** The longest that one attempt may last, however often its lease is extended. */
  public GroupSettings timeout(Duration timeout) {
    return with("timeout", timeout);
  }

  public GroupSettings noTimeout() {
    return with("timeout", Json.NULL);
  }

  private GroupSettings with(String field, Object value) {
    return new GroupSettings(request.with(field, value));
  }
}
