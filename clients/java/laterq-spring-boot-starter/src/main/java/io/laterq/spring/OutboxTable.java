package io.laterq.spring;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.laterq.client.Message;
import io.laterq.spring.Call.Operation;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;

/**
 * The table {@code laterq_outbox}. A row stays until the broker has confirmed it. No reader keeps a
 * position in it, so a row that commits after others with higher ids is found all the same.
 *
 * @param name the outbox whose rows are meant
 */
record OutboxTable(OutboxDatabase database, String name) {
  private static final int MOST_ROWS_PER_INSERT = 200;
  private static final int MOST_BYTES_PER_INSERT = 1 << 20;
  private static final int MOST_REFUSAL_CHARS = 1000;
  // Far past what the broker takes, and far from overflowing.
  private static final long LONGEST_DELAY_MILLIS = Long.MAX_VALUE / 1000;

  /** Stands for a key in indexes, whatever its length and the database's collation. */
  long hash(String topic, String key) {
    UUID digest = UUID.nameUUIDFromBytes((name + "/" + topic + "/" + key).getBytes(UTF_8));
    return digest.getMostSignificantBits() ^ digest.getLeastSignificantBits();
  }

  static long millis(Duration delay) {
    return Math.min(TimeUnit.MILLISECONDS.convert(delay), LONGEST_DELAY_MILLIS);
  }

  void insertInTransaction(List<Call> calls) {
    database.join(sql -> insert(sql, calls));
  }

  void insertAndCommit(List<Call> calls) {
    database.commit(sql -> insert(sql, calls));
  }

  /** The oldest rows that wait for no retry. */
  List<OutboxRow> oldest(Sql sql, int limit) {
    return select(
        sql, "outbox = ? and retry_at <= " + database.now() + " order by id limit " + limit, name);
  }

  /** The rows that can change or hold up other rows of these keys, oldest first. */
  List<OutboxRow> affecting(Sql sql, Collection<Long> keyHashes) {
    String wanted = " and (operation <> 'send' or retry_at > 0) order by id";
    return select(sql, "key_hash in " + Sql.marks(keyHashes) + wanted, keyHashes);
  }

  /** The newest row of a key, up to an id, in a list of one or none. */
  List<OutboxRow> newest(Sql sql, long keyHash, long lastId) {
    return select(
        sql,
        "id = (select max(id) from laterq_outbox where key_hash = ? and id <= ?)",
        keyHash,
        lastId);
  }

  /** By id. A row that is gone is left out. */
  Map<Long, byte[]> messages(Sql sql, List<Long> ids) {
    return sql
        .query(
            "select id, message from laterq_outbox where message is not null and id in "
                + Sql.marks(ids),
            row -> Map.entry(row.getLong(1), row.getBytes(2)),
            ids)
        .stream()
        .collect(Collectors.toMap(Map.Entry::getKey, Map.Entry::getValue));
  }

  void delete(Sql sql, List<Long> ids) {
    sql.update("delete from laterq_outbox where id in " + Sql.marks(ids), ids);
  }

  /** A null refusal is for rows that wait behind a refused one. */
  void postpone(Sql sql, List<Long> ids, long retryAt, String refusal) {
    String kept =
        refusal == null
            ? null
            : refusal
                .substring(0, Math.min(refusal.length(), MOST_REFUSAL_CHARS))
                .replace('\0', ' ');
    sql.update(
        "update laterq_outbox set retry_at = ?, refusal = coalesce(?, refusal) where id in "
            + Sql.marks(ids),
        retryAt,
        kept,
        ids);
  }

  LaterqOutbox.Status status(Sql sql) {
    return sql.query(
            """
            select count(case when retry_at = 0 then 1 end), count(refusal), count(*),
              %s - min(case when retry_at = 0 then created_at end)
            from laterq_outbox where outbox = ?
            """
                .formatted(database.now()),
            row -> {
              long waiting = row.getLong(1);
              long refused = row.getLong(2);
              Duration lag = Duration.ofMillis(Math.max(row.getLong(4), 0));
              return new LaterqOutbox.Status(
                  waiting, refused, row.getLong(3) - waiting - refused, lag);
            },
            name)
        .get(0);
  }

  private int insert(Sql sql, List<Call> calls) {
    int inserted = 0;
    while (inserted < calls.size()) {
      List<Object> values = new ArrayList<>();
      int rows = 0;
      for (long bytes = 0;
          inserted + rows < calls.size()
              && rows < MOST_ROWS_PER_INSERT
              && bytes < MOST_BYTES_PER_INSERT;
          rows++) {
        Call call = calls.get(inserted + rows);
        byte[] message = call.message() == null ? null : repeatable(call.message()).toJson();
        values.addAll(columns(call, message));
        bytes += message == null ? 0 : message.length;
      }
      String row = "(?, ?, ?, ?, ?, ?, ?, ?, " + database.now() + ")";
      sql.update(
          "insert into laterq_outbox (outbox, operation, topic, message_key, tag, key_hash,"
              + " delay_ms, message, created_at) values "
              + String.join(", ", Collections.nCopies(rows, row)),
          values);
      inserted += rows;
    }
    return inserted;
  }

  private List<Object> columns(Call call, byte[] message) {
    String topic = call.topic().name();
    // A message without a key waits for no other.
    long keyHash = hash(topic, call.key() == null ? UUID.randomUUID().toString() : call.key());
    String tag = message == null ? null : call.message().options().tag();
    return Arrays.asList(
        name,
        call.operation().word(),
        topic,
        bytes(call.key()),
        bytes(tag),
        keyHash,
        delayLeft(call),
        message);
  }

  private static Message repeatable(Message message) {
    return message.options().dedupId() == null
        ? message.dedupId(UUID.randomUUID().toString())
        : message;
  }

  /** What is left of the call's delay as its row is written. It stays above zero for a timer. */
  private static Long delayLeft(Call call) {
    Duration passed = Duration.ofNanos(System.nanoTime() - call.calledNanos());
    Duration delay = call.delay();
    if (call.operation().sends()) {
      Message.Options options = call.message().options();
      delay = options.delay();
      if (options.dueAt() != null) {
        delay = Duration.between(Instant.now().minus(passed), options.dueAt());
      } else if (delay == null && options.delayLevel() == null) {
        delay = Duration.ZERO;
      }
    }
    if (delay == null) {
      return null;
    }
    if (delay.isNegative() || delay.isZero()) {
      return 0L;
    }
    return Math.max(millis(delay.minus(passed)), 0) + 1;
  }

  private List<OutboxRow> select(Sql sql, String condition, Object... arguments) {
    List<Object> all = new ArrayList<>(List.of(name));
    all.addAll(List.of(arguments));
    return sql.query(
        """
        select id, operation, topic, message_key, tag, key_hash, created_at, delay_ms,
          octet_length(message) as message_bytes, retry_at, refusal, %s as read_at,
          (select outage_until from laterq_outbox_relay r where r.outbox = ?) as outage_until
        from laterq_outbox where %s
        """
            .formatted(database.now(), condition),
        OutboxTable::read,
        all.toArray());
  }

  private static OutboxRow read(ResultSet row) throws SQLException {
    return new OutboxRow(
        row.getLong("id"),
        Operation.valueOf(row.getString("operation").toUpperCase(Locale.ROOT)),
        row.getString("topic"),
        text(row.getBytes("message_key")),
        text(row.getBytes("tag")),
        row.getLong("key_hash"),
        row.getLong("created_at"),
        row.getObject("delay_ms", Long.class),
        row.getInt("message_bytes"),
        row.getLong("retry_at"),
        row.getString("refusal") != null,
        row.getLong("outage_until"),
        row.getLong("read_at"),
        System.nanoTime());
  }

  // Bytes pass through any character set of the connection.
  private static byte[] bytes(String text) {
    return text == null ? null : text.getBytes(UTF_8);
  }

  private static String text(byte[] bytes) {
    return bytes == null ? null : new String(bytes, UTF_8);
  }
}
