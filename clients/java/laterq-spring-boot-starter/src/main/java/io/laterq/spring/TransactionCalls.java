package io.laterq.spring;

import java.util.ArrayList;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** The calls of one transaction, in their order, less those that a savepoint has undone. */
abstract class TransactionCalls implements TransactionSynchronization {
  final List<Call> calls = new ArrayList<>();
  private final Map<Object, Integer> callsBeforeSavepoint = new IdentityHashMap<>();

  static boolean inTransaction() {
    return TransactionSynchronizationManager.isSynchronizationActive()
        && TransactionSynchronizationManager.isActualTransactionActive();
  }

  static <T extends TransactionCalls> Optional<T> current(Class<T> type) {
    if (!inTransaction()) {
      return Optional.empty();
    }
    return TransactionSynchronizationManager.getSynchronizations().stream()
        .filter(type::isInstance)
        .map(type::cast)
        .findFirst();
  }

  abstract void committed();

  abstract void failed(Call call, Throwable failure);

  @Override
  public void savepoint(Object savepoint) {
    callsBeforeSavepoint.put(savepoint, calls.size());
  }

  @Override
  public void savepointRollback(Object savepoint) {
    // An unknown savepoint is older than the first call.
    int kept = Math.min(callsBeforeSavepoint.getOrDefault(savepoint, 0), calls.size());
    List<Call> undone = List.copyOf(calls.subList(kept, calls.size()));
    calls.subList(kept, calls.size()).clear();
    undone.forEach(call -> call.done().cancel(false));
  }

  // Not afterCommit: that is skipped when an earlier one throws, or when it is registered in one.
  @Override
  public void afterCompletion(int status) {
    switch (status) {
      case STATUS_COMMITTED -> committed();
      case STATUS_ROLLED_BACK -> calls.forEach(call -> call.done().cancel(false));
      default ->
          calls.forEach(
              call ->
                  failed(call, new IllegalStateException("the transaction's outcome is unknown")));
    }
  }
}
