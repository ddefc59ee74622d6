package io.laterq.client;

import java.time.Duration;
import java.time.Instant;
import java.util.Collection;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/**
 * A handle on a consumer group. A call that fails throws {@link LaterqException}, and is not
 * retried. Most consumers need only {@link #worker}.
 */
public final class Group {
  private final LaterqClient client;
  private final Transport transport;
  private final String topic;
  private final String name;
  private final String path;

  Group(LaterqClient client, String topic, String name) {
    this.client = client;
    this.transport = client.transport;
    this.topic = topic;
    this.name = Transport.segment("group", name);
    this.path = "/v1/topics/" + topic + "/groups/" + name;
  }

  public String name() {
    return name;
  }

  /** Prepares a worker that runs a handler for each of this group's messages. */
  public Worker.Builder worker() {
    return new Worker.Builder(client, this);
  }

  /** Up to {@code max} messages, as soon as one is due, or none after {@code wait}. */
  public List<Delivery> receive(int max, Duration wait) {
    return receive(Request.EMPTY, max, wait);
  }

  /** The same, under another lease than the group's. */
  public List<Delivery> receive(int max, Duration wait, Duration lease) {
    return receive(Request.EMPTY.with("lease", lease), max, wait);
  }

  /** Finishes the messages for this group. Concurrent calls with one receipt share requests. */
  public Settled ack(Collection<String> receipts) {
    List<String> all = List.copyOf(receipts);
    return all.size() == 1
        ? client.calls.call(new Batching.Acks(path + "/ack"), all.get(0))
        : settle("/ack", all, Request.EMPTY);
  }

  /** Retries them after the group's backoff; after the last attempt they become dead letters. */
  public Settled nack(Collection<String> receipts, String error) {
    return settle("/nack", receipts, withError(error));
  }

  /** The same, with a delay in place of the backoff. */
  public Settled nack(Collection<String> receipts, String error, Duration delay) {
    return settle("/nack", receipts, withError(error).with("delay", delay));
  }

  /** Makes them dead letters at once. */
  public Settled reject(Collection<String> receipts, String error) {
    return settle("/nack", receipts, withError(error).with("dead", true));
  }

  /** Brings them back after the delay, and spends no attempt. */
  public Settled snooze(Collection<String> receipts, Duration delay) {
    return settle("/snooze", receipts, Request.EMPTY.with("delay", delay));
  }

  /** Renews their leases from now. */
  public Settled extend(Collection<String> receipts, Duration lease) {
    return extend(receipts, lease, transport.timeout);
  }

  /** Later pages are read as the stream reaches them. */
  public Stream<DeadLetter> deadLetters() {
    return deadLetters(DeadFilter.all());
  }

  public Stream<DeadLetter> deadLetters(DeadFilter filter) {
    return transport.messages(path + "/dead", filter.request, DeadLetter::new);
  }

  public DeadSummary deadSummary(DeadFilter filter) {
    return DeadSummary.from(scan("/dead-summary", filter.request));
  }

  /** Starts these dead letters again at attempt 1, and gives their number. */
  public long redrive(Collection<String> ids) {
    return count("/redrive", ids);
  }

  /** Redrives all dead letters but the expired ones, and gives their number. */
  public long redriveAll() {
    return redriveAll(DeadFilter.all());
  }

  /** Redrives those that pass the filter. It takes expired ones only if it names that reason. */
  public long redriveAll(DeadFilter filter) {
    return count("/redrive", filter);
  }

  /** Deletes these dead letters, and gives their number. */
  public long discard(Collection<String> ids) {
    return count("/discard", ids);
  }

  /** Deletes all dead letters, and gives their number. */
  public long discardAll() {
    return discardAll(DeadFilter.all());
  }

  public long discardAll(DeadFilter filter) {
    return count("/discard", filter);
  }

  /** Up to {@code limit} tenants, those with the most ready messages first. */
  public List<Tenant> tenants(int limit) {
    return scan("/tenants", Request.EMPTY.with("limit", limit)).objects("tenants", Tenant::from);
  }

  public GroupInfo info() {
    return GroupInfo.from(transport.get(path));
  }

  /** Creates the group, or replaces all its settings. */
  public GroupInfo put(GroupSettings settings) {
    return put(settings, Condition.NONE);
  }

  public GroupInfo put(GroupSettings settings, Condition condition) {
    return GroupInfo.from(transport.put(path, settings.request, condition));
  }

  /** Changes only the settings that are set. The group must exist. */
  public GroupInfo patch(GroupSettings settings) {
    return patch(settings, Condition.NONE);
  }

  public GroupInfo patch(GroupSettings settings, Condition condition) {
    return GroupInfo.from(transport.patch(path, settings.request, condition));
  }

  /**
   * Creates the group, or changes those of these settings that differ. Tags are added to any that
   * the group has. It needs the role admin only if there is something to change.
   *
   * @return false if the token lacks the role read, so that nothing was checked; with {@code
   *     ordered}, that is thrown instead
   */
  public boolean ensure(GroupSettings settings) {
    NamedSettings named = named(settings);
    Optional<Fields> stored;
    try {
      stored = named.read();
    } catch (LaterqException e) {
      if (named.canDoWithout(e)) {
        return false;
      }
      throw e;
    }
    named.applyTo(stored);
    return true;
  }

  /** The group then answers 404, also to a receive, until it is put again. */
  public void delete() {
    delete(Condition.NONE);
  }

  public void delete(Condition condition) {
    transport.delete(path, condition);
  }

  /** Stops handing out messages, to every consumer. */
  public GroupInfo pause() {
    return change("/pause", Request.EMPTY);
  }

  public GroupInfo resume() {
    return change("/resume", Request.EMPTY);
  }

  /** Replays or skips to a time. Leases and retries are dropped; dead letters stay. */
  public GroupInfo seek(Instant time) {
    return change("/seek", Request.EMPTY.with("to", time));
  }

  /** Replays all that is retained. */
  public GroupInfo seekToEarliest() {
    return change("/seek", Request.EMPTY.with("to", "earliest"));
  }

  /** Skips the backlog. */
  public GroupInfo seekToNow() {
    return change("/seek", Request.EMPTY.with("to", "now"));
  }

  /** Such as {@code orders/billing}. */
  @Override
  public String toString() {
    return topic + "/" + name;
  }

  NamedSettings named(GroupSettings settings) {
    return new NamedSettings(transport, path, settings.request);
  }

  boolean hasKnownTimeout() {
    try {
      return transport.get(path).has("timeout");
    } catch (LaterqException e) {
      // The role consume alone cannot read the group.
      return false;
    }
  }

  Settled extend(Collection<String> receipts, Duration lease, Duration timeout) {
    Request request = Request.EMPTY.with("receipts", receipts).with("lease", lease);
    return Settled.from(transport.post(path + "/extend", request, timeout));
  }

  private List<Delivery> receive(Request request, int max, Duration wait) {
    Duration timeout = transport.timeout.plus(Durations.notNegative("wait", wait));
    return transport
        .post(path + "/receive", request.with("max", max).with("wait", wait), timeout)
        .objects("messages", Delivery::new);
  }

  private Settled settle(String action, Collection<String> receipts, Request request) {
    if (receipts.isEmpty()) {
      return new Settled(0, List.of());
    }
    return Settled.from(transport.post(path + action, request.with("receipts", receipts)));
  }

  private long count(String action, Collection<String> ids) {
    Request request = Request.EMPTY.with("ids", List.copyOf(ids));
    return transport.post(path + action, request).number("done");
  }

  private long count(String action, DeadFilter filter) {
    Request request = filter.request.with("all", true);
    return transport.post(path + action, request, Transport.LONGEST_SCAN).number("done");
  }

  private Fields scan(String view, Request query) {
    return transport.get(path + view + query.query(), Transport.LONGEST_SCAN);
  }

  private GroupInfo change(String action, Request request) {
    return GroupInfo.from(transport.post(path + action, request));
  }

  private static Request withError(String error) {
    return error == null ? Request.EMPTY : Request.EMPTY.with("error", error);
  }
}
