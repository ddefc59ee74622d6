package io.laterq.spring;

import java.time.Duration;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.springframework.scheduling.concurrent.CustomizableThreadFactory;

/**
 * The right to forward an outbox's rows, which one instance has at a time. Unlike a row lock, it
 * holds no connection while the broker is slow, and ends soon after its holder's machine is lost.
 */
final class RelayLease {
  private static final Log LOG = LogFactory.getLog(LaterqOutbox.class);
  private static final Duration TERM = Duration.ofSeconds(10);
  private static final Duration RENEWAL = Duration.ofSeconds(2);

  private final OutboxDatabase database;
  private final String name;
  private final String holder = UUID.randomUUID().toString();
  private ScheduledExecutorService renewer;
  private volatile long renewedNanos = System.nanoTime();

  private RelayLease(OutboxTable table) {
    database = table.database();
    name = table.name();
  }

  /** Empty while another instance has it. */
  static Optional<RelayLease> take(OutboxTable table) {
    RelayLease lease = new RelayLease(table);
    if (!lease.database.commit(lease::claim)) {
      return Optional.empty();
    }
    CustomizableThreadFactory threads = new CustomizableThreadFactory("laterq-outbox-lease-");
    threads.setDaemon(true);
    lease.renewer = Executors.newSingleThreadScheduledExecutor(threads);
    lease.renewer.scheduleWithFixedDelay(
        lease::renew, RENEWAL.toMillis(), RENEWAL.toMillis(), TimeUnit.MILLISECONDS);
    return Optional.of(lease);
  }

  /** Whether a request that starts now has time to arrive before another instance can take over. */
  boolean isHeld() {
    return !renewer.isShutdown()
        && System.nanoTime() - renewedNanos < TERM.minus(RENEWAL).toNanos();
  }

  /** Lets it run out, for when a request may still be under way. */
  void abandon() {
    renewer.shutdown();
  }

  /** After a failure of the broker, this also marks the calls of the next moments as delayed. */
  void release(boolean brokerFailed) {
    abandon();
    String outage = ", outage_until = " + database.now() + " + " + OutboxRow.USUAL_WAIT_MILLIS;
    database.write(
        sql -> updateOwn(sql, "holder = null, held_until = 0" + (brokerFailed ? outage : "")));
  }

  private boolean claim(Sql sql) {
    if (sql.query("select 1 from laterq_outbox_relay where outbox = ?", row -> 1, name).isEmpty()) {
      sql.update("insert into laterq_outbox_relay (outbox) values (?)", name);
    }
    String free = " where outbox = ? and held_until < " + database.now();
    return sql.update(
            "update laterq_outbox_relay set holder = ?, " + newTerm() + free, holder, name)
        == 1;
  }

  private void renew() {
    long began = System.nanoTime();
    try {
      if (database.commit(sql -> updateOwn(sql, newTerm()))) {
        renewedNanos = began;
      } else {
        abandon();
      }
    } catch (RuntimeException e) {
      LOG.warn("Cannot renew the outbox's lease: " + e.getMessage());
    }
  }

  private String newTerm() {
    return "held_until = " + database.now() + " + " + TERM.toMillis();
  }

  private boolean updateOwn(Sql sql, String changes) {
    return sql.update(
            "update laterq_outbox_relay set " + changes + " where outbox = ? and holder = ?",
            name,
            holder)
        == 1;
  }
}
