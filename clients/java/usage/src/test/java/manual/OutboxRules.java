package manual;

import static java.time.Duration.ofMinutes;
import static manual.Observations.eventually;
import static manual.Observations.health;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.laterq.client.Delivery;
import io.laterq.client.GroupInfo;
import io.laterq.client.GroupSettings;
import io.laterq.client.IfExists;
import io.laterq.client.Message;
import io.laterq.client.MessageFilter;
import io.laterq.client.MessageInfo;
import io.laterq.spring.LaterqListeners;
import io.laterq.spring.LaterqOutbox;
import io.laterq.spring.LaterqTemplate;
import java.time.Duration;
import java.time.Instant;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.context.ApplicationContext;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.transaction.support.TransactionTemplate;

/** What the outbox promises on every database. A subclass picks one. */
abstract class OutboxRules extends OutboxFixture {
  @ParameterizedTest
  @EnumSource
  void callsCommitAndRollBackWithTheApplicationsRows(Persistence persistence) {
    ApplicationContext other = instance(context -> persistence.register(context, database));
    LaterqTemplate template = other.getBean(LaterqTemplate.class);
    TransactionTemplate own =
        new TransactionTemplate(other.getBean(PlatformTransactionManager.class));
    List.of("cancelled", "moved", "untouched").forEach(key -> laterq.send(TOPIC, timer(key)));

    for (boolean commits : List.of(false, true)) {
      CompletableFuture<Void> answer =
          own.execute(
              status -> {
                persistence.insert(other, name);
                template.cancelAfterCommit(TOPIC, "cancelled");
                template.rescheduleAfterCommit(TOPIC, "moved", Duration.ofDays(1));
                if (!commits) {
                  status.setRollbackOnly();
                }
                return template.sendAfterCommit(TOPIC, timer("sent").delay(Duration.ofHours(2)));
              });
      assertThat(answer.isCancelled()).isNotEqualTo(commits);
      assertThat(db.sql("select id from tickets where id = ?").param(name).query().listOfRows())
          .hasSize(commits ? 1 : 0);
      assertThat(forwarded())
          .isEqualTo(
              commits
                  ? List.of("untouched", "sent", "moved")
                  : List.of("cancelled", "moved", "untouched"));
    }
  }

  @Test
  void aMessageArrivesAsItWasGiven() {
    String key = "Ä茶🍵'; --";
    Instant due = Instant.parse("2035-01-05T10:00:00Z");
    String json = "{\"n\":  1.50, \"s\": \"\\u0000\"}";
    commit(
        () -> {
          laterq.sendAfterCommit(TOPIC, Message.bytes(new byte[] {0, -1}));
          laterq.sendAfterCommit(
              TOPIC, Message.json(json).key(key).tag("茶").header("body", "b").dueAt(due));
          laterq.cancelAfterCommit(TOPIC, key.toLowerCase());
        });
    awaitRelay();

    List<MessageInfo> stored = topic.messages(MessageFilter.all()).toList();
    assertThat(stored.get(0).bytes()).containsExactly(0, -1);
    assertThat(stored.get(1))
        .extracting(
            MessageInfo::text,
            MessageInfo::key,
            MessageInfo::tag,
            MessageInfo::headers,
            MessageInfo::dueAt)
        .containsExactly(json, key, "茶", Map.of("body", "b"), due);
  }

  @Test
  void commitsGoOnDuringAnOutageAndDelaysCountFromTheCall() {
    laterq.send(TOPIC, timer("moved"));
    broker.kill();
    Instant before = Instant.now();
    commit(
        () -> {
          laterq.sendAfterCommit(TOPIC, timer("delay"));
          laterq.sendAfterCommit(TOPIC, timer("level").delayLevel(17));
          laterq.rescheduleAfterCommit(TOPIC, "moved", HOUR);
        });
    age(ofMinutes(20));
    assertThat(outbox.status().lag()).isGreaterThanOrEqualTo(ofMinutes(20));
    outbox.stop();
    broker.restart();
    outbox.start();

    assertThat(forwarded()).hasSize(3);
    assertThat(topic.messages(MessageFilter.all()).map(MessageInfo::dueAt))
        .allSatisfy(
            due ->
                assertThat(due)
                    .isBetween(
                        before.plus(ofMinutes(40)).minusMillis(5), before.plus(ofMinutes(45))));
  }

  @Test
  void aTimerNeverLeavesTheOutboxIfItsCancelIsFarBehindIt() {
    outbox.stop();
    commit(
        () -> {
          List.of("cancelled", "moved", "replaced", "again")
              .forEach(key -> laterq.sendAfterCommit(TOPIC, timer(key)));
          laterq.sendAfterCommit(TOPIC, Message.text("no timer").key("cancelled"));
          IntStream.range(0, 1200).forEach(i -> laterq.sendAfterCommit("other", timer("k" + i)));
        });
    commit(
        () -> {
          laterq.cancelAfterCommit(TOPIC, "cancelled");
          laterq.rescheduleAfterCommit(TOPIC, "moved", Duration.ofDays(1));
          laterq.sendAfterCommit(
              TOPIC,
              Message.text("replacement").key("replaced").delay(HOUR).ifExists(IfExists.REPLACE));
          laterq.cancelAfterCommit(TOPIC, "again");
          laterq.sendAfterCommit(TOPIC, Message.text("second").key("again").delay(HOUR));
        });
    age(Duration.ofHours(2));
    outbox.start();

    assertThat(forwarded()).containsExactly("no timer", "replacement", "second", "moved");
    assertThat(client.topic("other").messages(MessageFilter.all())).hasSize(1200);
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aTimerAtTheBrokerObeysCallsFromAnOutageInWhichItFellDue(boolean relayIsFirst) {
    topic.group("g").put(GroupSettings.defaults());
    commit(
        () ->
            List.of("cancelled", "moved", "untouched")
                .forEach(key -> laterq.sendAfterCommit(TOPIC, timer(key))));
    laterq.send(TOPIC, Message.text("no timer").key("cancelled"));
    awaitRelay();
    client.advanceClock(Duration.ofHours(2));
    broker.kill();
    commit(
        () -> {
          laterq.cancelAfterCommit(TOPIC, "cancelled");
          laterq.rescheduleAfterCommit(TOPIC, "moved", Duration.ofDays(1));
        });
    eventually(
        () ->
            db.sql("select outage_until from laterq_outbox_relay where outbox = ?")
                    .param(name)
                    .query(Long.class)
                    .single()
                > 0);
    outbox.stop();
    broker.restart();
    if (relayIsFirst) {
      outbox.start();
      awaitRelay();
    }
    application.getBean(LaterqListeners.class).start();
    awaitListener(2, 1);
    assertThat(heard).extracting(Delivery::text).containsExactlyInAnyOrder("no timer", "untouched");

    // The moved one is due at the broker, and can still be cancelled. A new timer is not affected.
    outbox.start();
    laterq.cancelAfterCommit(TOPIC, "moved");
    laterq.sendAfterCommit(TOPIC, Message.text("new").key("cancelled").delay(HOUR));
    awaitRelay();
    client.advanceClock(HOUR);
    awaitListener(3, 0);
    assertThat(heard)
        .extracting(Delivery::text)
        .containsExactlyInAnyOrder("no timer", "untouched", "new");
  }

  @Test
  void aRowThatCommitsAfterALaterOneIsForwarded() {
    outbox.stop();
    laterq.sendAfterCommit(TOPIC, timer("lower id").delay(Duration.ofDays(1)));
    Map<String, Object> row = takeRow();
    outbox.start();
    commit(
        () -> {
          insert(row);
          CompletableFuture.runAsync(() -> laterq.sendAfterCommit(TOPIC, timer("higher id")))
              .join();
          assertThat(CompletableFuture.supplyAsync(this::forwarded).join())
              .containsExactly("higher id");
        });
    assertThat(forwarded()).containsExactly("higher id", "lower id");
  }

  @ParameterizedTest
  @EnumSource(names = {"JDBC", "JPA"})
  void transactionsOnOneRowTakeEffectInTheOrderOfTheirCommits(Persistence persistence) {
    ApplicationContext other = instance(context -> persistence.register(context, database));
    other.getBean(LaterqOutbox.class).stop();
    outbox.stop();
    new TransactionTemplate(other.getBean(PlatformTransactionManager.class))
        .executeWithoutResult(
            status -> {
              other.getBean(LaterqTemplate.class).sendAfterCommit(TOPIC, timer("k"));
              CompletableFuture.runAsync(() -> commit(() -> laterq.cancelAfterCommit(TOPIC, "k")))
                  .join();
              persistence.insert(other, name);
            });
    outbox.start();
    assertThat(forwarded()).containsExactly("k");
  }

  @Test
  void aRowThatIsForwardedAgainStoresNothingTwice() {
    outbox.stop();
    laterq.sendAfterCommit(TOPIC, timer("once"));
    Map<String, Object> row = takeRow();
    outbox.start();
    for (int tries = 0; tries < 2; tries++) {
      insert(row);
      assertThat(forwarded()).containsExactly("once");
    }
  }

  @Test
  void aRefusedRowIsKeptAndBlocksOnlyItsKey() {
    commit(
        () -> {
          laterq.sendAfterCommit(TOPIC, Message.text("before").key("k"));
          laterq.sendAfterCommit(TOPIC, timer("k").tag("x".repeat(200)));
          laterq.sendAfterCommit(TOPIC, timer("other"));
          laterq.sendAfterCommit(TOPIC, Message.text("behind").key("k"));
        });
    assertThat(forwarded()).containsExactly("before", "other");
    assertThat(outbox.status()).isEqualTo(new LaterqOutbox.Status(0, 1, 1, Duration.ZERO));
    assertThat(health(application)).startsWith("UP").contains("refused=1");
    String refused = " from laterq_outbox where refusal is not null and outbox = ?";
    assertThat(db.sql("select refusal" + refused).param(name).query(String.class).single())
        .contains("tag");
    assertThatIllegalStateException()
        .isThrownBy(() -> laterq.cancel(TOPIC, "k"))
        .withMessageContaining("has not reached laterq");

    db.sql("delete" + refused).param(name).update();
    db.sql("update laterq_outbox set retry_at = 0 where outbox = ?").param(name).update();
    eventually(() -> forwarded().equals(List.of("before", "behind", "other")));
  }

  @Test
  void aKeyKeepsItsOrderAcrossInstances() {
    List<LaterqTemplate> templates =
        List.of(laterq, instance(context -> {}).getBean(LaterqTemplate.class));
    for (int i = 0; i < 60; i++) {
      LaterqTemplate template = templates.get(i % 2);
      template.sendAfterCommit(TOPIC, Message.text("" + i).key("all"));
      template.sendAfterCommit(TOPIC, Message.text("timer " + i).key("last").delay(HOUR));
      if (i % 20 == 16) {
        templates.get((i + 1) % 2).cancelAfterCommit(TOPIC, "last");
      }
    }
    List<String> texts = forwarded();
    assertThat(texts.subList(0, 60))
        .isEqualTo(IntStream.range(0, 60).mapToObj(i -> "" + i).toList());
    assertThat(texts.subList(60, texts.size()))
        .containsExactlyInAnyOrder("timer 57", "timer 58", "timer 59");
  }

  @Test
  void anotherInstanceForwardsOnceTheLeaseOfALostOneEnds() {
    outbox.stop();
    db.sql("insert into laterq_outbox_relay (outbox, holder, held_until) values (?, 'lost', ?)")
        .params(name, Long.MAX_VALUE)
        .update();
    laterq.sendAfterCommit(TOPIC, timer("k"));
    // A stop forwards all that it may.
    instance(context -> {}).close();
    assertThat(outbox.status().waiting()).isOne();

    db.sql("update laterq_outbox_relay set held_until = 1 where outbox = ?").param(name).update();
    instance(context -> {});
    assertThat(forwarded()).containsExactly("k");
  }

  @Test
  void noCallIsLostInAHookASavepointOrAReadOnlyTransaction() {
    TransactionTemplate nested = new TransactionTemplate(transaction.getTransactionManager());
    nested.setPropagationBehavior(TransactionDefinition.PROPAGATION_NESTED);
    TransactionTemplate readOnly = new TransactionTemplate(transaction.getTransactionManager());
    readOnly.setPropagationBehavior(TransactionDefinition.PROPAGATION_REQUIRES_NEW);
    readOnly.setReadOnly(true);
    commit(
        () -> {
          TransactionSynchronizationManager.registerSynchronization(
              new TransactionSynchronization() {
                @Override
                public void beforeCommit(boolean isReadOnly) {
                  laterq.sendAfterCommit(TOPIC, timer("before the commit"));
                }

                @Override
                public void afterCommit() {
                  laterq.sendAfterCommit(TOPIC, timer("after the commit"));
                }

                @Override
                public void afterCompletion(int outcome) {
                  laterq.sendAfterCommit(TOPIC, timer("after the completion"));
                }
              });
          nested.executeWithoutResult(status -> laterq.sendAfterCommit(TOPIC, timer("nested")));
          nested.executeWithoutResult(
              status -> {
                laterq.sendAfterCommit(TOPIC, timer("undone"));
                status.setRollbackOnly();
              });
          readOnly.executeWithoutResult(
              status -> laterq.sendAfterCommit(TOPIC, timer("read-only")));
        });
    assertThat(forwarded())
        .containsExactlyInAnyOrder(
            "nested", "read-only", "before the commit", "after the commit", "after the completion");
  }

  @Test
  void aPlainCallDoesNotOvertakeTheOutbox() {
    for (int i = 0; i < 10; i++) {
      commit(() -> laterq.sendAfterCommit(TOPIC, timer("k")));
      assertThat(laterq.cancel(TOPIC, "k").changed()).isOne();
    }
    laterq.cancelAfterCommit(TOPIC, "k");
    laterq.send(TOPIC, timer("k"));
    assertThat(forwarded()).containsExactly("k");
  }

  private void awaitListener(int handled, int snoozed) {
    eventually(() -> heard.size() >= handled);
    eventually(
        () -> {
          GroupInfo group = topic.group("g").info();
          return group.ready() == 0 && group.leased() == 0 && group.retrying() == snoozed;
        });
  }

  /** Removes the outbox's one row, and gives it without its id. */
  private Map<String, Object> takeRow() {
    Map<String, Object> row =
        db.sql("select * from laterq_outbox where outbox = ?").param(name).query().singleRow();
    db.sql("delete from laterq_outbox where id = ?").param(row.remove("id")).update();
    return row;
  }

  private void insert(Map<String, Object> row) {
    String marks = String.join(", ", Collections.nCopies(row.size(), "?"));
    db.sql(
            "insert into laterq_outbox (%s) values (%s)"
                .formatted(String.join(", ", row.keySet()), marks))
        .params(row.values().toArray())
        .update();
  }
}
