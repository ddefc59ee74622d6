package io.laterq.spring;

import java.util.ArrayList;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.function.Supplier;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** The calls that one transaction has put off. They take effect in the order they were made. */
final class AfterCommit implements TransactionSynchronization {
  private static final Log LOG = LogFactory.getLog(LaterqTemplate.class);

  private final List<Call<?>> calls = new ArrayList<>();
  private final Map<Object, Integer> callsBeforeSavepoint = new IdentityHashMap<>();

  private AfterCommit() {}

  /** For sends, which keep their order by themselves and so can share a request. */
  static <T> CompletableFuture<T> overlapping(
      String purpose, Supplier<CompletableFuture<T>> start) {
    return putOff(new Call<>(purpose, true, start));
  }

  /** For a call that must find the earlier ones done. */
  static <T> CompletableFuture<T> inTurn(String purpose, Supplier<T> call) {
    return putOff(new Call<>(purpose, false, () -> CompletableFuture.completedFuture(call.get())));
  }

  @Override
  public void savepoint(Object savepoint) {
    callsBeforeSavepoint.put(savepoint, calls.size());
  }

  @Override
  public void savepointRollback(Object savepoint) {
    // An unknown savepoint is older than the first call.
    int kept = Math.min(callsBeforeSavepoint.getOrDefault(savepoint, 0), calls.size());
    List<Call<?>> undone = List.copyOf(calls.subList(kept, calls.size()));
    calls.subList(kept, calls.size()).clear();
    undone.forEach(call -> call.result.cancel(false));
  }

  // Not afterCommit: that is skipped when an earlier one throws, or when it is registered in one.
  @Override
  public void afterCompletion(int status) {
    switch (status) {
      case STATUS_COMMITTED -> run(calls);
      case STATUS_ROLLED_BACK -> calls.forEach(call -> call.result.cancel(false));
      default ->
          calls.forEach(
              call -> call.fail(new IllegalStateException("the transaction's outcome is unknown")));
    }
  }

  private static <T> CompletableFuture<T> putOff(Call<T> call) {
    if (TransactionSynchronizationManager.isSynchronizationActive()
        && TransactionSynchronizationManager.isActualTransactionActive()) {
      current().calls.add(call);
    } else {
      run(List.of(call));
    }
    return call.result;
  }

  private static AfterCommit current() {
    for (TransactionSynchronization known :
        TransactionSynchronizationManager.getSynchronizations()) {
      if (known instanceof AfterCommit ours) {
        return ours;
      }
    }
    AfterCommit fresh = new AfterCommit();
    TransactionSynchronizationManager.registerSynchronization(fresh);
    return fresh;
  }

  private static void run(List<Call<?>> calls) {
    List<Call<?>> underWay = new ArrayList<>();
    for (Call<?> call : calls) {
      if (!call.overlaps) {
        underWay.forEach(Call::finish);
        underWay.clear();
      }
      call.start();
      underWay.add(call);
    }
    underWay.forEach(Call::finish);
  }

  private static final class Call<T> {
    final CompletableFuture<T> result = new CompletableFuture<>();
    final boolean overlaps;
    private final String purpose;
    private final Supplier<CompletableFuture<T>> starter;
    private CompletableFuture<T> answer;

    Call(String purpose, boolean overlaps, Supplier<CompletableFuture<T>> starter) {
      this.purpose = purpose;
      this.overlaps = overlaps;
      this.starter = starter;
    }

    void start() {
      try {
        answer = starter.get();
      } catch (RuntimeException e) {
        answer = CompletableFuture.failedFuture(e);
      }
    }

    void finish() {
      try {
        result.complete(answer.join());
      } catch (CompletionException e) {
        fail(e.getCause());
      }
    }

    void fail(Throwable failure) {
      LOG.error("Cannot " + purpose + " after the transaction", failure);
      result.completeExceptionally(failure);
    }
  }
}
