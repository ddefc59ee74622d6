package io.laterq.spring;

import static io.laterq.spring.OutboxRow.CANCELLED;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.toList;

import io.laterq.client.Message;
import io.laterq.spring.Call.Operation;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;

/**
 * Chooses rows from the head of the outbox, has them forwarded, and records the outcome.
 *
 * <p>For each key a round takes only the leading calls of one kind, which are safe to repeat
 * together. A repeat of a cancel and the send after it would cancel that send.
 */
final class RelayRound {
  private static final Log LOG = LogFactory.getLog(LaterqOutbox.class);
  private static final int MOST_ROWS = 500;
  private static final int MOST_BYTES = 4 << 20;
  private static final long SHORTEST_RETRY_MILLIS = 5_000;
  private static final long LONGEST_RETRY_MILLIS = 60_000;

  private final OutboxTable table;
  private final Forwarder forwarder;
  private final Forwarder.Outcomes outcomes = new Forwarder.Outcomes();
  private final List<Forwarder.Step> sends = new ArrayList<>();
  private final List<Forwarder.Step> changes = new ArrayList<>();
  private final Map<Long, List<Long>> blockedUntil = new HashMap<>();
  private Map<Long, byte[]> messages = Map.of();
  private long bytes;
  private boolean leftRows;

  RelayRound(OutboxTable table, Forwarder forwarder) {
    this.table = table;
    this.forwarder = forwarder;
  }

  /** False if there was nothing to do. */
  boolean run() {
    if (!table.database().read(this::choose)) {
      return false;
    }
    try {
      forwarder.change(changes, outcomes);
      forwarder.send(sends, messages, outcomes);
    } finally {
      table.database().write(this::record);
    }
    return true;
  }

  boolean leftRows() {
    return leftRows;
  }

  private boolean choose(Sql sql) {
    List<OutboxRow> oldest = table.oldest(sql, MOST_ROWS);
    if (oldest.isEmpty()) {
      return false;
    }
    leftRows = oldest.size() == MOST_ROWS;
    Map<Long, List<OutboxRow>> byKey =
        oldest.stream().collect(groupingBy(OutboxRow::keyHash, LinkedHashMap::new, toList()));
    // From the whole table, since a timer's cancel may be far behind it.
    Map<Long, List<OutboxRow>> affecting =
        table.affecting(sql, byKey.keySet()).stream().collect(groupingBy(OutboxRow::keyHash));
    byKey.forEach((key, rows) -> chooseForKey(rows, affecting.getOrDefault(key, List.of())));
    if (!sends.isEmpty()) {
      sends.sort(Comparator.comparingLong(step -> step.last().id()));
      messages = table.messages(sql, sends.stream().map(step -> step.last().id()).toList());
      keepOrderKeysInOrder(oldest);
    }
    return true;
  }

  /** An order key spans keys, so its sends may not pass one that is left for the next round. */
  private void keepOrderKeysInOrder(List<OutboxRow> oldest) {
    Set<Long> dealtWith = new HashSet<>(outcomes.finished);
    blockedUntil.values().forEach(dealtWith::addAll);
    sends.forEach(step -> dealtWith.add(step.last().id()));
    long firstLeft =
        oldest.stream()
            .filter(row -> row.operation().sends() && !dealtWith.contains(row.id()))
            .mapToLong(OutboxRow::id)
            .min()
            .orElse(Long.MAX_VALUE);
    sends.stream()
        .map(step -> step.last().id())
        .filter(id -> id > firstLeft && hasOrderKey(messages.get(id)))
        .findFirst()
        .ifPresent(first -> sends.removeIf(step -> step.last().id() >= first));
  }

  private static boolean hasOrderKey(byte[] message) {
    try {
      return message != null && Message.fromJson(message).options().orderKey() != null;
    } catch (IllegalArgumentException unreadable) {
      // The forwarder reports it.
      return false;
    }
  }

  private void chooseForKey(List<OutboxRow> rows, List<OutboxRow> affecting) {
    List<OutboxRow> taken = new ArrayList<>();
    for (OutboxRow row : rows) {
      long blocked = retryOfEarlier(row, affecting);
      if (blocked > row.readAt()) {
        blockedUntil.computeIfAbsent(blocked, time -> new ArrayList<>()).add(row.id());
        continue;
      }
      boolean isSend = row.operation().sends();
      long due = isSend ? row.dueAfter(affecting) : 0;
      if (due == CANCELLED) {
        // The call that cancels it is still forwarded, as an earlier try may have arrived.
        outcomes.finished.add(row.id());
      } else if ((taken.isEmpty() || isSameKind(taken.get(0), row)) && bytes < MOST_BYTES) {
        taken.add(row);
        bytes += row.messageBytes();
        if (isSend) {
          sends.add(new Forwarder.Step(List.of(row), due));
        }
      } else {
        leftRows = true;
        break;
      }
    }
    if (!taken.isEmpty() && !taken.get(0).operation().sends()) {
      OutboxRow last = taken.get(taken.size() - 1);
      boolean cancels = last.operation() == Operation.CANCEL;
      changes.add(new Forwarder.Step(taken, cancels ? CANCELLED : last.dueAfter(affecting)));
    }
  }

  private static long retryOfEarlier(OutboxRow row, List<OutboxRow> affecting) {
    return affecting.stream()
        .takeWhile(other -> other.id() < row.id())
        .mapToLong(OutboxRow::retryAt)
        .max()
        .orElse(0);
  }

  private static boolean isSameKind(OutboxRow one, OutboxRow other) {
    return one.operation() == other.operation()
        || (one.operation().sends() && other.operation().sends());
  }

  private void record(Sql sql) {
    outcomes.tooLate.forEach((step, ids) -> new LateTimers(table).record(sql, step.rows(), ids));
    if (!outcomes.finished.isEmpty()) {
      table.delete(sql, outcomes.finished);
    }
    blockedUntil.forEach((time, ids) -> table.postpone(sql, ids, time, null));
    outcomes.refused.forEach((step, refusal) -> keepRefused(sql, step, refusal));
  }

  private void keepRefused(Sql sql, Forwarder.Step step, String refusal) {
    OutboxRow row = step.last();
    if (!row.isRefused()) {
      LOG.error(
          "laterq refuses the %s in row %d of laterq_outbox, for key %s of %s"
                  .formatted(row.operation().word(), row.id(), row.key(), row.topic())
              + "; it is kept and tried again: "
              + refusal);
    }
    long age = row.now() - row.createdAt();
    long pause = Math.min(Math.max(age, SHORTEST_RETRY_MILLIS), LONGEST_RETRY_MILLIS);
    table.postpone(sql, step.ids(), row.now() + pause, refusal);
  }
}
