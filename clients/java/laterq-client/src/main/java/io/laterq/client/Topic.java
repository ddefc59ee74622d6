package io.laterq.client;

import static java.util.Objects.requireNonNull;

import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * A handle on a topic. A call that fails throws {@link LaterqException}. Only sends and {@link
 * #cancelKey} are retried.
 */
public final class Topic {
  /** An id as the server writes it. A report would not repeat another spelling. */
  private static final Pattern PLAIN_ID = Pattern.compile("[a-z0-9._-]+");

  private final LaterqClient client;
  private final Transport transport;
  private final String name;
  private final String path;

  Topic(LaterqClient client, String name) {
    this.client = client;
    this.transport = client.transport;
    this.name = Transport.segment("topic", name);
    this.path = "/v1/topics/" + name;
  }

  public String name() {
    return name;
  }

  /** A handle; it makes no request. */
  public Group group(String name) {
    return new Group(client, this.name, name);
  }

  /** Returns once the message is stored. Sends from several threads share requests. */
  public Sent send(Message message) {
    return Batcher.await(sendAsync(message));
  }

  /**
   * Sends in the background, in the order of the calls. It blocks only while the client holds 32
   * MiB of unconfirmed messages. Cancelling the future does not stop the send.
   */
  public CompletableFuture<Sent> sendAsync(Message message) {
    return client.sends.start(
        new Batching.Sends(path + "/messages", client.retryFor), Outgoing.of(message));
  }

  /** Sends up to 1,000 messages in a request of their own. One invalid message refuses them all. */
  public List<Sent> sendBatch(List<Message> messages) {
    return sendBatch(messages, client.retryFor);
  }

  /** The same, with another retry time than the client's. With zero there is one try. */
  public List<Sent> sendBatch(List<Message> messages, Duration retryFor) {
    if (messages.isEmpty()) {
      return List.of();
    }
    List<Outgoing> batch = messages.stream().map(Outgoing::of).toList();
    return Retry.within(
        retryFor,
        LaterqException::isRetryable,
        () -> Outgoing.publish(transport, path + "/messages", batch));
  }

  /** In due order. Later pages are read as the stream reaches them. */
  public Stream<MessageInfo> messages(MessageFilter filter) {
    return transport.messages(path + "/messages", filter.request, MessageInfo::new);
  }

  /** One message, with its history and each group's progress. */
  public MessageInfo message(String id) {
    return new MessageInfo(transport.get(path + "/messages/" + Transport.segment("id", id)));
  }

  /**
   * Cancels the scheduled messages with a key, and gives whether none of them was due already.
   * Calls from several threads share requests. As a repeat gives the same answer, a call is retried
   * like a send.
   */
  public boolean cancelKey(String key) {
    return cancelKeyWith(key, Request.EMPTY);
  }

  /** The same, for those of the key's messages that have this tag. */
  public boolean cancelKey(String key, String tag) {
    return cancelKeyWith(key, Request.EMPTY.with("tag", tag));
  }

  /**
   * Cancels those of the messages that are not yet due. Calls from several threads that each name
   * one id share requests. For one key, that takes {@link #cancelKey}.
   */
  public Changes cancel(Selection selection) {
    return cancel(selection.request);
  }

  /** Also removes those that are due, which ends their retries. It needs the role admin. */
  public Changes forceCancel(Selection selection) {
    return cancel(selection.request.with("force", true));
  }

  /** Moves those of the messages that are not yet due, to this long from now. */
  public Changes reschedule(Selection selection, Duration delay) {
    return reschedule(selection.request.with("delay", delay));
  }

  /** Moves those of the messages that are not yet due. */
  public Changes reschedule(Selection selection, Instant dueAt) {
    return reschedule(selection.request.with("due_at", dueAt));
  }

  /**
   * Moves each of the messages that is not yet due from its own due time, by a duration that may be
   * negative. A repeat moves them again, so do not retry a shift that may have been applied.
   */
  public Changes shift(Selection selection, Duration by) {
    return reschedule(selection.request.with("shift", by));
  }

  public TopicInfo info() {
    return TopicInfo.from(transport.get(path));
  }

  /** Creates the topic, or replaces all its settings. */
  public TopicInfo put(TopicSettings settings) {
    return put(settings, Condition.NONE);
  }

  public TopicInfo put(TopicSettings settings, Condition condition) {
    return TopicInfo.from(transport.put(path, settings.request, condition));
  }

  /** Changes only the settings that are set. The topic must exist. */
  public TopicInfo patch(TopicSettings settings) {
    return patch(settings, Condition.NONE);
  }

  public TopicInfo patch(TopicSettings settings, Condition condition) {
    return TopicInfo.from(transport.patch(path, settings.request, condition));
  }

  /** Removes the topic with its messages, groups and schedules. */
  public void delete() {
    delete(Condition.NONE);
  }

  public void delete(Condition condition) {
    transport.delete(path, condition);
  }

  /** Creates or redefines a schedule. Putting the same one again changes nothing. */
  public ScheduleInfo putSchedule(String name, Schedule schedule) {
    return putSchedule(name, schedule, Condition.NONE);
  }

  public ScheduleInfo putSchedule(String name, Schedule schedule, Condition condition) {
    return ScheduleInfo.from(transport.put(schedulePath(name), schedule.request, condition));
  }

  /** Changes only what is set, as on {@link Schedule#unchanged}. The schedule must exist. */
  public ScheduleInfo patchSchedule(String name, Schedule changes) {
    return patchSchedule(name, changes, Condition.NONE);
  }

  public ScheduleInfo patchSchedule(String name, Schedule changes, Condition condition) {
    return ScheduleInfo.from(transport.patch(schedulePath(name), changes.request, condition));
  }

  public ScheduleInfo schedule(String name) {
    return ScheduleInfo.from(transport.get(schedulePath(name)));
  }

  public void deleteSchedule(String name) {
    deleteSchedule(name, Condition.NONE);
  }

  public void deleteSchedule(String name, Condition condition) {
    transport.delete(schedulePath(name), condition);
  }

  @Override
  public String toString() {
    return name;
  }

  private Changes cancel(Request request) {
    return change("/cancel", request, "cancelled");
  }

  private Changes reschedule(Request request) {
    return change("/reschedule", request, "rescheduled");
  }

  private boolean cancelKeyWith(String key, Request options) {
    return client.calls.call(
        new Batching.KeyCancels(path + "/cancel", options, client.retryFor),
        requireNonNull(key, "key"));
  }

  private Changes change(String action, Request request, String count) {
    Map<String, Object> fields = request.fields();
    // A shared report is split by the messages that it lists. Keys can match more than that, and a
    // dry run lists none. A shift cannot be repeated, so it shares no other call's fate.
    if (!fields.containsKey("dry_run")
        && !fields.containsKey("shift")
        && fields.get("ids") instanceof List<?> ids
        && ids.size() == 1
        && ids.get(0) instanceof String id
        && PLAIN_ID.matcher(id).matches()) {
      return client.calls.call(
          new Batching.ChangesById(path + action, request.without("ids"), count), id);
    }
    Duration limit = fields.containsKey("where") ? Transport.LONGEST_SCAN : transport.timeout;
    return Changes.from(transport.post(path + action, request, limit), count);
  }

  private String schedulePath(String name) {
    return path + "/schedules/" + Transport.segment("schedule", name);
  }
}
