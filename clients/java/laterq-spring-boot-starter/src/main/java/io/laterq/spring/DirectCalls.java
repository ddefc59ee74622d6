package io.laterq.spring;

import io.laterq.client.Selection;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** Without an outbox, the thread that commits makes the transaction's calls itself. */
final class DirectCalls extends TransactionCalls {
  private static final Log LOG = LogFactory.getLog(LaterqTemplate.class);

  static void submit(Call call) {
    DirectCalls own = current(DirectCalls.class).orElseGet(DirectCalls::new);
    own.calls.add(call);
    if (inTransaction()) {
      TransactionSynchronizationManager.registerSynchronization(own);
    } else {
      own.committed();
    }
  }

  /** Sends keep their order by themselves, and so can share a request. */
  @Override
  void committed() {
    List<Runnable> underWay = new ArrayList<>();
    for (Call call : calls) {
      if (!call.operation().sends()) {
        underWay.forEach(Runnable::run);
        underWay.clear();
      }
      CompletableFuture<?> answer = start(call);
      underWay.add(() -> finish(call, answer));
    }
    underWay.forEach(Runnable::run);
  }

  @Override
  void failed(Call call, Throwable failure) {
    LOG.error(
        "The %s for key %s of %s failed after the transaction"
            .formatted(call.operation().word(), call.key(), call.topic()),
        failure);
    call.done().completeExceptionally(failure);
  }

  private static CompletableFuture<?> start(Call call) {
    try {
      return switch (call.operation()) {
        case SEND, REPLACE -> call.topic().sendAsync(call.message());
        case CANCEL ->
            CompletableFuture.completedFuture(call.topic().cancel(Selection.key(call.key())));
        case RESCHEDULE ->
            CompletableFuture.completedFuture(
                call.topic().reschedule(Selection.key(call.key()), call.delay()));
      };
    } catch (RuntimeException e) {
      return CompletableFuture.failedFuture(e);
    }
  }

  private void finish(Call call, CompletableFuture<?> answer) {
    try {
      answer.join();
      call.done().complete(null);
    } catch (CompletionException e) {
      failed(call, e.getCause());
    }
  }
}
