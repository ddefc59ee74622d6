package manual;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.laterq.client.Changes;
import io.laterq.client.LaterqException;
import io.laterq.client.MessageFilter;
import io.laterq.client.MessageInfo;
import io.laterq.client.TopicSettings;
import io.laterq.spring.LaterqTemplate;
import io.laterq.spring.test.AutoConfigureLaterq;
import java.math.BigDecimal;
import java.time.Duration;
import java.time.LocalDate;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.transaction.support.TransactionTemplate;

/** The AfterCommit calls of an application that has no outbox. */
@SpringBootTest(properties = "laterq.outbox.enabled=false")
@AutoConfigureLaterq
class TransactionsTest {
  @Autowired LaterqTemplate laterq;
  @Autowired TransactionTemplate transaction;
  @Autowired Invoices invoices;
  final String topic = UUID.randomUUID().toString();

  @BeforeEach
  void createTheTopic() {
    laterq.topic(topic).put(TopicSettings.defaults());
  }

  @Test
  void aSendWaitsForTheCommit() {
    CompletableFuture<Void> answer =
        transaction.execute(
            status -> {
              CompletableFuture<Void> putOff = sendAfterCommit("a");
              laterq.send(topic, "at once", Duration.ofHours(1));
              assertThat(scheduled()).containsExactly("at once");
              return putOff;
            });
    assertThat(answer).isCompleted();
    assertThat(scheduled()).containsExactly("at once", "a");
  }

  @Test
  void aRollbackSendsAndCancelsNothing() {
    assertThat(sendAfterCommit("without a transaction")).isCompleted();
    CompletableFuture<Void> answer =
        transaction.execute(
            status -> {
              status.setRollbackOnly();
              laterq.cancelAfterCommit(topic, "without a transaction");
              return sendAfterCommit("a");
            });
    assertThat(answer).isCancelled();
    assertThat(scheduled()).containsExactly("without a transaction");
  }

  @Test
  void callsKeepTheirOrder() {
    transaction.executeWithoutResult(
        status -> {
          sendAfterCommit("a");
          sendAfterCommit("b");
          laterq.cancelAfterCommit(topic, "a");
          laterq.cancelAfterCommit(topic, "c");
          sendAfterCommit("c");
        });
    assertThat(scheduled()).containsExactly("b", "c");
  }

  @Test
  void aRescheduleFindsTheSendBeforeIt() {
    transaction.executeWithoutResult(
        status -> {
          sendAfterCommit("a");
          sendAfterCommit("b");
          laterq.rescheduleAfterCommit(topic, "a", Duration.ofDays(2));
        });
    assertThat(scheduled()).containsExactly("b", "a");
  }

  @Test
  void innerTransactionsHaveTheirOwnFate() {
    transaction.executeWithoutResult(
        outer -> {
          inner(TransactionDefinition.PROPAGATION_NESTED, "undone first", true);
          sendAfterCommit("outer");
          inner(TransactionDefinition.PROPAGATION_NESTED, "undone", true);
          inner(TransactionDefinition.PROPAGATION_NESTED, "nested", false);
          inner(TransactionDefinition.PROPAGATION_REQUIRES_NEW, "rolled back", true);
          inner(TransactionDefinition.PROPAGATION_REQUIRES_NEW, "own", false);
          assertThat(scheduled()).containsExactly("own");
        });
    assertThat(scheduled()).containsExactly("own", "outer", "nested");
  }

  @Test
  void aSendFromAnotherAfterCommitHookIsNotLost() {
    transaction.executeWithoutResult(
        status ->
            TransactionSynchronizationManager.registerSynchronization(
                new TransactionSynchronization() {
                  @Override
                  public void afterCommit() {
                    sendAfterCommit("after the commit");
                  }

                  @Override
                  public void afterCompletion(int outcome) {
                    sendAfterCommit("after the completion");
                  }
                }));
    assertThat(scheduled()).containsExactlyInAnyOrder("after the commit", "after the completion");
  }

  @Test
  void aFailedSendFailsOnlyItsFuture() {
    CompletableFuture<Void> answer =
        transaction.execute(
            status -> {
              CompletableFuture<Void> bad = sendAfterCommit("k".repeat(600));
              sendAfterCommit("good");
              return bad;
            });
    assertThatThrownBy(answer::join)
        .hasCauseInstanceOf(LaterqException.class)
        .hasMessageContaining("key");
    assertThat(scheduled()).containsExactly("good");
  }

  @Test
  void theTemplateMovesAndCancelsByKey() {
    invoices.issue(new Invoice("R-2", BigDecimal.ONE, LocalDate.now()));
    assertThat(laterq.reschedule("invoices", "R-2", Duration.ofDays(30)).changed()).isOne();
    invoices.pay("R-2");
    assertThat(laterq.cancel("invoices", "R-2").messages())
        .extracting(Changes.Change::outcome)
        .containsExactly(Changes.Outcome.ALREADY_CANCELLED);
  }

  private void inner(int propagation, String text, boolean rollBack) {
    TransactionTemplate inner = new TransactionTemplate(transaction.getTransactionManager());
    inner.setPropagationBehavior(propagation);
    inner.executeWithoutResult(
        status -> {
          sendAfterCommit(text);
          if (rollBack) {
            status.setRollbackOnly();
          }
        });
  }

  private CompletableFuture<Void> sendAfterCommit(String text) {
    return laterq.sendAfterCommit(topic, laterq.message(text).key(text).delay(Duration.ofDays(1)));
  }

  private List<String> scheduled() {
    return laterq.topic(topic).messages(MessageFilter.all()).map(MessageInfo::text).toList();
  }
}
