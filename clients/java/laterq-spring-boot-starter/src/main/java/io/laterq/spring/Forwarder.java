package io.laterq.spring;

import static io.laterq.spring.OutboxRow.CANCELLED;
import static io.laterq.spring.OutboxRow.UNKNOWN;
import static java.util.stream.Collectors.groupingBy;

import io.laterq.client.Changes;
import io.laterq.client.LaterqClient;
import io.laterq.client.LaterqException;
import io.laterq.client.Message;
import io.laterq.client.Selection;
import io.laterq.client.Sent;
import io.laterq.client.Topic;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.BiConsumer;

/** Turns rows into requests while a lease holds. It throws if the broker cannot be reached. */
final class Forwarder {
  private static final int REMEMBERED_KEYS = 10_000;
  private static final long NOTICEABLE_MILLIS = 1000;

  private final LaterqClient client;
  private final OutboxTable table;
  private final RelayLease lease;

  /**
   * By order key, or else key, the latest time from which the broker may have counted its last
   * delay. The next counts from no earlier, or a slow request could swap two timers of one length.
   */
  private final Map<Long, Long> countedFrom = new LinkedHashMap<>();

  /**
   * One send, or a key's cancels or reschedules in a row, of which the last stands for all.
   *
   * @param due the due time that results, or one of the words in {@link OutboxRow}
   */
  record Step(List<OutboxRow> rows, long due) {
    OutboxRow last() {
      return rows.get(rows.size() - 1);
    }

    List<Long> ids() {
      return rows.stream().map(OutboxRow::id).toList();
    }
  }

  /** What has become of a round's steps so far. */
  static final class Outcomes {
    final List<Long> finished = new ArrayList<>();
    final Map<Step, List<String>> tooLate = new IdentityHashMap<>();
    final Map<Step, String> refused = new IdentityHashMap<>();
    private final Set<Long> refusedKeys = new HashSet<>();
    private final long beganNanos = System.nanoTime();

    private void refuse(Step step, RuntimeException refusal) {
      if (refusedKeys.add(step.last().keyHash())) {
        refused.put(step, refusal.getMessage());
      }
    }
  }

  Forwarder(LaterqClient client, OutboxTable table, RelayLease lease) {
    this.client = client;
    this.table = table;
    this.lease = lease;
  }

  void send(List<Step> steps, Map<Long, byte[]> messages, Outcomes outcomes) {
    BiConsumer<Topic, List<Step>> request =
        (topic, some) -> publish(topic, some, messages, outcomes.beganNanos);
    // An operator may have deleted a row since it was chosen.
    byTopic(steps.stream().filter(step -> messages.containsKey(step.last().id())).toList())
        .forEach(all -> attempt(all, outcomes, request));
  }

  void change(List<Step> steps, Outcomes outcomes) {
    BiConsumer<Topic, List<Step>> request = (topic, some) -> change(topic, some, outcomes);
    byTopic(steps.stream().filter(step -> step.due == CANCELLED).toList())
        .forEach(cancels -> attempt(cancels, outcomes, request));
    steps.stream()
        .filter(step -> step.due != CANCELLED)
        .forEach(move -> attempt(List.of(move), outcomes, request));
  }

  /** A refused request changes nothing, so its halves are tried until each refusal has its row. */
  private void attempt(List<Step> steps, Outcomes outcomes, BiConsumer<Topic, List<Step>> request) {
    List<Step> open =
        steps.stream()
            .filter(step -> !outcomes.refusedKeys.contains(step.last().keyHash()))
            .toList();
    if (open.isEmpty() || !lease.isHeld()) {
      return;
    }
    try {
      request.accept(client.topic(open.get(0).last().topic()), open);
      open.forEach(step -> outcomes.finished.addAll(step.ids()));
    } catch (LaterqException | IllegalArgumentException e) {
      int status = e instanceof LaterqException answer ? answer.status() : 400;
      boolean blamesContent = status == 400 || status == 413;
      if (!blamesContent && !blamesTopic((LaterqException) e)) {
        throw e;
      }
      if (blamesContent && open.size() > 1) {
        attempt(open.subList(0, open.size() / 2), outcomes, request);
        attempt(open.subList(open.size() / 2, open.size()), outcomes, request);
      } else {
        open.forEach(step -> outcomes.refuse(step, e));
      }
    }
  }

  private void publish(Topic topic, List<Step> steps, Map<Long, byte[]> stored, long beganNanos) {
    long now = steps.get(0).last().now();
    Map<Long, Long> starts = new HashMap<>();
    List<Message> messages = new ArrayList<>();
    for (Step step : steps) {
      messages.add(timed(Message.fromJson(stored.get(step.last().id())), step, now, starts));
    }
    // One try, since the delays would be out of date in a second one.
    List<Sent> answers = topic.sendBatch(messages, Duration.ZERO);
    // From before the rows were read, as their time lags by that long. 3 is for rounding.
    long took = (System.nanoTime() - beganNanos) / 1_000_000 + 3;

    starts.keySet().forEach(countedFrom::remove);
    starts.forEach((key, start) -> countedFrom.put(key, start + took));
    while (countedFrom.size() > REMEMBERED_KEYS) {
      countedFrom.remove(countedFrom.keySet().iterator().next());
    }
    for (int i = 0; i < steps.size(); i++) {
      shortenLevel(topic, steps.get(i), answers.get(i), now);
    }
  }

  /** With the time that is left, which needs no agreement between clocks. */
  private Message timed(Message message, Step step, long now, Map<Long, Long> starts) {
    OutboxRow row = step.last();
    Message.Options options = message.options();
    long due = step.due;
    if (due == row.dueAt() && (due == UNKNOWN || options.dueAt() != null)) {
      return message;
    }
    if (options.expiresAfter() != null && now - due > NOTICEABLE_MILLIS) {
      // Expiry counts from the due time, which a delay cannot put in the past.
      return message.dueAt(Instant.ofEpochMilli(due));
    }
    if (row.sendsAtOnce()) {
      return message;
    }
    if (due == row.dueAt()) {
      long delay = OutboxTable.millis(options.delay());
      long order =
          options.orderKey() == null ? row.keyHash() : table.hash(row.topic(), options.orderKey());
      long start = Math.max(due - delay, countedFrom.getOrDefault(order, 0L));
      due = starts.merge(order, start, Math::max) + delay;
    }
    // At least some delay, by which a listener knows a timer.
    return message.delay(Duration.ofMillis(Math.max(due - now, 1)));
  }

  /** Only the broker's answer shows how long a delay level is. */
  private static void shortenLevel(Topic topic, Step step, Sent answer, long now) {
    long waited = now - step.last().createdAt();
    boolean isNew =
        answer.outcome() == Sent.Outcome.CREATED || answer.outcome() == Sent.Outcome.REPLACED;
    if (step.due == UNKNOWN && isNew && waited > NOTICEABLE_MILLIS) {
      topic.reschedule(Selection.id(answer.id()), answer.dueAt().minusMillis(waited));
    }
  }

  private static void change(Topic topic, List<Step> steps, Outcomes outcomes) {
    Step first = steps.get(0);
    Selection keys = Selection.keys(steps.stream().map(step -> step.last().key()).toList());
    Changes changes =
        first.due == CANCELLED
            ? topic.cancel(keys)
            : topic.reschedule(
                keys, Duration.ofMillis(Math.max(first.due - first.last().now(), 0)));
    List<Changes.Change> late =
        changes.messages().stream()
            .filter(match -> match.outcome() == Changes.Outcome.TOO_LATE)
            .toList();
    if (late.size() < changes.tooLate() && steps.size() > 1) {
      // The answer lists only the first matches.
      change(topic, steps.subList(0, steps.size() / 2), outcomes);
      change(topic, steps.subList(steps.size() / 2, steps.size()), outcomes);
      return;
    }
    for (Step step : steps) {
      List<String> ids =
          late.stream()
              .filter(match -> step.last().key().equals(match.key()))
              .map(Changes.Change::id)
              .toList();
      if (!ids.isEmpty()) {
        outcomes.tooLate.put(step, ids);
      }
    }
  }

  /** Only laterq's own word counts: a proxy may answer 404 while the broker restarts. */
  private static boolean blamesTopic(LaterqException failure) {
    // Unlike any other 429, this one does not pass, and concerns only a new topic.
    boolean isOneTooMany = failure.status() == 429 && failure.getMessage().contains("max_topics");
    // A topic that is moving answers 409.
    return failure.code() != null
        && (Set.of(403, 404, 409).contains(failure.status()) || isOneTooMany);
  }

  private static Iterable<List<Step>> byTopic(List<Step> steps) {
    return steps.stream().collect(groupingBy(step -> step.last().topic())).values();
  }
}
