package io.laterq.spring;

import static io.laterq.spring.OutboxRow.ALREADY_DUE;
import static io.laterq.spring.OutboxRow.CANCELLED;

import io.laterq.client.Delivery;
import io.laterq.client.SnoozeException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/**
 * Timers that fell due at the broker while their cancel or reschedule was in the outbox. The broker
 * hands them out all the same, so the listener has to carry out the call.
 */
record LateTimers(OutboxTable table) {
  private static final long KEPT_MILLIS = Duration.ofDays(7).toMillis();
  // A later reschedule may bring the timer forward, and nothing wakes a snoozed message.
  private static final long LONGEST_SNOOZE_MILLIS = Duration.ofMinutes(1).toMillis();

  /**
   * False if the timer has been cancelled.
   *
   * @throws SnoozeException if it has been moved to a later time
   */
  boolean admits(Delivery delivery) {
    if (delivery.key() == null || !delivery.dueAt().isAfter(delivery.createdAt())) {
      return true;
    }
    long keyHash = table.hash(delivery.topic(), delivery.key());
    long wait = table.database().read(sql -> millisUntilDue(sql, keyHash, delivery.id()));
    if (wait > 0) {
      throw new SnoozeException(Duration.ofMillis(Math.min(wait, LONGEST_SNOOZE_MILLIS)));
    }
    return wait != CANCELLED;
  }

  /** Notes what a key's calls, for which these messages were too late, make of them. */
  void record(Sql sql, List<OutboxRow> calls, List<String> messageIds) {
    OutboxRow first = calls.get(0);
    Map<String, Long> known = read(sql, first.keyHash());
    for (String id : messageIds) {
      long before = known.getOrDefault(id, ALREADY_DUE);
      long due = apply(calls, before);
      if (due != before) {
        sql.update(
            known.containsKey(id)
                ? "update laterq_outbox_late set due_at = ?, keep_until = ? where key_hash = ? and"
                    + " message_id = ?"
                : "insert into laterq_outbox_late (due_at, keep_until, key_hash, message_id) values"
                    + " (?, ?, ?, ?)",
            due,
            Math.max(due, first.now()) + KEPT_MILLIS,
            first.keyHash(),
            id);
      }
    }
  }

  void forgetOld() {
    OutboxDatabase database = table.database();
    database.write(
        sql -> sql.update("delete from laterq_outbox_late where keep_until < " + database.now()));
  }

  private long millisUntilDue(Sql sql, long keyHash, String messageId) {
    // In this order, since the relay turns a waiting call into a record in one transaction.
    List<OutboxRow> waiting = table.affecting(sql, List.of(keyHash));
    long due = apply(waiting, read(sql, keyHash).getOrDefault(messageId, ALREADY_DUE));
    if (due == CANCELLED || due == ALREADY_DUE) {
      return due;
    }
    return Math.max(
        due - sql.query("select " + table.database().now(), row -> row.getLong(1)).get(0), 0);
  }

  private static long apply(List<OutboxRow> calls, long before) {
    long due = before;
    for (OutboxRow call : calls) {
      due = call.applyTo(due);
    }
    return due;
  }

  private static Map<String, Long> read(Sql sql, long keyHash) {
    return sql
        .query(
            "select message_id, due_at from laterq_outbox_late where key_hash = ?",
            row -> Map.entry(row.getString(1), row.getLong(2)),
            keyHash)
        .stream()
        .collect(Collectors.toMap(Map.Entry::getKey, Map.Entry::getValue));
  }
}
