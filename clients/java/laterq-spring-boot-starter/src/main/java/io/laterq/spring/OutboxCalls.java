package io.laterq.spring;

import java.util.List;
import java.util.Set;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.transaction.ConfigurableTransactionManager;
import org.springframework.transaction.TransactionExecution;
import org.springframework.transaction.TransactionExecutionListener;
import org.springframework.transaction.TransactionStatus;
import org.springframework.transaction.support.DefaultTransactionStatus;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/**
 * Writes a transaction's calls to the outbox as the last thing before its commit. It then holds all
 * its locks, so transactions that change the same row get their ids in the order of their commits.
 */
final class OutboxCalls extends TransactionCalls {
  private enum Phase {
    OPEN,
    COMMITTING,
    COMMITTED
  }

  // Only what is bound at the start takes part in the commit.
  private final Set<Object> resources =
      Set.copyOf(TransactionSynchronizationManager.getResourceMap().keySet());
  private final boolean readOnly = TransactionSynchronizationManager.isCurrentTransactionReadOnly();
  private Phase phase = Phase.OPEN;
  private OutboxTable table;
  private Runnable wakeRelay;

  static void submit(Call call, OutboxTable table, Runnable wakeRelay) {
    OutboxCalls own = current(OutboxCalls.class).orElse(null);
    if (!inTransaction() || (own != null && own.phase == Phase.COMMITTED)) {
      table.insertAndCommit(List.of(call));
      wakeRelay.run();
      call.done().complete(null);
      return;
    }
    if (own == null || !(own.readOnly || own.resources.contains(table.database().source()))) {
      throw new IllegalStateException(
          "the outbox cannot commit with this transaction, whose manager is no bean or does not"
              + " manage the outbox's DataSource; name the right one in laterq.outbox.data-source");
    }
    own.table = table;
    own.wakeRelay = wakeRelay;
    own.calls.add(call);
    if (own.phase == Phase.COMMITTING) {
      // As from a JPA entity's callback.
      own.write(List.of(call));
    }
  }

  /** First, so that the application's own hooks find the phase set. */
  @Override
  public int getOrder() {
    return HIGHEST_PRECEDENCE;
  }

  @Override
  public void afterCommit() {
    phase = Phase.COMMITTED;
    if (!calls.isEmpty()) {
      wakeRelay.run();
    }
  }

  @Override
  void committed() {
    calls.forEach(call -> call.done().complete(null));
  }

  @Override
  void failed(Call call, Throwable failure) {
    call.done().completeExceptionally(failure);
  }

  private void writeAll(TransactionExecution transaction) {
    if (!calls.isEmpty()) {
      if (!readOnly && transaction instanceof TransactionStatus status) {
        // JPA takes its locks only as it flushes.
        status.flush();
      }
      write(calls);
    }
    phase = Phase.COMMITTING;
  }

  private void write(List<Call> some) {
    if (readOnly) {
      table.insertAndCommit(some);
    } else {
      table.insertInTransaction(some);
    }
  }

  /**
   * Follows the transactions of every manager. A synchronization alone would miss the calls that
   * other synchronizations make, and could not tell whether the commit is over.
   */
  static final class Hook implements BeanPostProcessor, TransactionExecutionListener {
    @Override
    public Object postProcessBeforeInitialization(Object bean, String name) {
      if (bean instanceof ConfigurableTransactionManager manager
          && !manager.getTransactionExecutionListeners().contains(this)) {
        manager.addListener(this);
      }
      return bean;
    }

    @Override
    public void afterBegin(TransactionExecution transaction, Throwable failure) {
      if (failure == null && isOwn(transaction) && inTransaction()) {
        TransactionSynchronizationManager.registerSynchronization(new OutboxCalls());
      }
    }

    @Override
    public void beforeCommit(TransactionExecution transaction) {
      if (isOwn(transaction)) {
        current(OutboxCalls.class).ifPresent(own -> own.writeAll(transaction));
      }
    }

    /** Not so a savepoint, a reactive transaction, or one without synchronizations. */
    private static boolean isOwn(TransactionExecution transaction) {
      return transaction instanceof DefaultTransactionStatus status
          && status.isNewTransaction()
          && status.isNewSynchronization();
    }
  }
}
