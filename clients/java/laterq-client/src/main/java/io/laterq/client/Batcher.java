package io.laterq.client;

import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.stream.IntStream;

/**
 * Lets concurrent calls share requests. Each kind of call has one request under way at most, which
 * keeps their order; what arrives meanwhile leaves together in the next.
 */
final class Batcher {
  private static final int MAX_BATCH_ENTRIES = 1000;
  private static final int MAX_BATCH_BYTES = 1 << 20;
  private static final long MAX_HELD_BYTES = 32 << 20;
  private static final Duration CALLBACK_GRACE = Duration.ofSeconds(5);

  private final Transport transport;
  private final ExecutorService senders;
  // Apart from the senders, so that a caller's callback may block, and even send.
  private final ExecutorService callbacks =
      Executors.newCachedThreadPool(Threads.daemons("callback"));

  // Guarded by this. A kind has a line for as long as a sender is on its way to it.
  private final Map<Batching<?, ?>, Line<?, ?>> lines = new HashMap<>();
  private long heldBytes;
  private boolean closed;

  Batcher(Transport transport, ExecutorService senders) {
    this.transport = transport;
    this.senders = senders;
  }

  /** Blocks while too much is held, which slows a producer down to the server's pace. */
  synchronized <E, A> CompletableFuture<A> start(Batching<E, A> kind, E entry) {
    // With the comma that follows it in an array.
    Pending<E, A> pending =
        new Pending<>(entry, kind.size(entry) + 1, System.nanoTime(), new CompletableFuture<>());
    try {
      while (!closed && heldBytes >= MAX_HELD_BYTES) {
        wait();
      }
    } catch (InterruptedException e) {
      throw LaterqException.interrupted(e);
    }
    if (closed) {
      throw new IllegalStateException("the client is closed");
    }
    @SuppressWarnings("unchecked") // Equal kinds are of one class.
    Line<E, A> line = (Line<E, A>) lines.get(kind);
    if (line == null) {
      line = new Line<>(kind);
      senders.execute(line::sendNext);
      lines.put(kind, line);
    }
    line.queue.add(pending);
    heldBytes += pending.size;
    return pending.answer;
  }

  /** Waits for the answer. A call that has not left when its caller gives up never does. */
  <E, A> A call(Batching<E, A> kind, E entry) {
    CompletableFuture<A> answer = start(kind, entry);
    try {
      answer.get(
          TimeUnit.NANOSECONDS.convert(kind.retryFor().plus(transport.timeout)),
          TimeUnit.NANOSECONDS);
    } catch (InterruptedException e) {
      withdraw(kind, answer);
      throw LaterqException.interrupted(e);
    } catch (TimeoutException e) {
      if (withdraw(kind, answer)) {
        throw LaterqException.unanswered("timed out behind earlier calls", e, true);
      }
    } catch (ExecutionException e) {
      throw failure(e);
    }
    return await(answer);
  }

  static <A> A await(Future<A> answer) {
    try {
      return answer.get();
    } catch (InterruptedException e) {
      throw LaterqException.interrupted(e);
    } catch (ExecutionException e) {
      throw failure(e);
    }
  }

  void close() {
    try {
      synchronized (this) {
        closed = true;
        notifyAll();
        while (!lines.isEmpty()) {
          wait();
        }
      }
      senders.shutdown();
      callbacks.shutdown();
      callbacks.awaitTermination(CALLBACK_GRACE.toNanos(), TimeUnit.NANOSECONDS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  private static RuntimeException failure(ExecutionException e) {
    return e.getCause() instanceof LaterqException failure
        ? failure.here()
        : new IllegalStateException(e.getCause());
  }

  /** False if the call has left already. */
  private synchronized boolean withdraw(Batching<?, ?> kind, Future<?> answer) {
    Line<?, ?> line = lines.get(kind);
    if (line != null) {
      for (Pending<?, ?> pending : line.queue) {
        if (pending.answer == answer) {
          release(List.of(pending));
          return line.queue.remove(pending);
        }
      }
    }
    return false;
  }

  private synchronized void release(List<? extends Pending<?, ?>> over) {
    heldBytes -= over.stream().mapToLong(Pending::size).sum();
    notifyAll();
  }

  /** A refused array changes nothing, so its halves can be tried. */
  private static boolean blamesContent(Throwable failure) {
    return failure instanceof LaterqException refusal
        && (refusal.status() == 400 || refusal.status() == 413);
  }

  /** The calls of one kind. */
  private final class Line<E, A> {
    private final Batching<E, A> kind;
    // Guarded by the batcher.
    private final Deque<Pending<E, A>> queue = new ArrayDeque<>();

    Line(Batching<E, A> kind) {
      this.kind = kind;
    }

    private void sendNext() {
      try {
        deliver(takeBatch());
      } finally {
        synchronized (Batcher.this) {
          if (queue.isEmpty()) {
            lines.remove(kind);
            Batcher.this.notifyAll();
          } else {
            // To the back of the queue, so that busy topics leave threads to the others.
            senders.execute(this::sendNext);
          }
        }
      }
    }

    private List<Pending<E, A>> takeBatch() {
      List<Pending<E, A>> batch = new ArrayList<>();
      Set<E> seen = new HashSet<>();
      long bytes = 0;
      synchronized (Batcher.this) {
        while (!queue.isEmpty() && batch.size() < MAX_BATCH_ENTRIES) {
          bytes += queue.element().size;
          boolean comesAgain = kind.distinct() && !seen.add(queue.element().entry);
          if (comesAgain || (bytes > MAX_BATCH_BYTES && !batch.isEmpty())) {
            break;
          }
          batch.add(queue.remove());
        }
      }
      return batch;
    }

    private void deliver(List<Pending<E, A>> batch) {
      if (batch.isEmpty()) {
        return;
      }
      Deque<Pending<E, A>> open = new ArrayDeque<>(batch);
      try {
        List<A> answers = postPatiently(open);
        List<Pending<E, A>> sent = List.copyOf(open);
        finish(
            sent,
            () ->
                IntStream.range(0, answers.size())
                    .forEach(i -> sent.get(i).answer.complete(answers.get(i))));
      } catch (RuntimeException | Error failure) {
        List<Pending<E, A>> rest = List.copyOf(open);
        if (rest.size() > 1 && blamesContent(failure)) {
          deliver(rest.subList(0, rest.size() / 2));
          deliver(rest.subList(rest.size() / 2, rest.size()));
        } else {
          fail(rest, failure);
        }
      }
    }

    /** Each call has its own retry time: those past it are failed, and leave {@code open}. */
    private List<A> postPatiently(Deque<Pending<E, A>> open) {
      Retry retry = new Retry();
      while (true) {
        try {
          return kind.post(transport, open.stream().map(Pending::entry).toList());
        } catch (LaterqException failure) {
          if (!failure.isRetryable()) {
            throw failure;
          }
          failOverdue(open, failure);
          if (kind.waitsWithoutLimit()) {
            synchronized (Batcher.this) {
              failOverdue(queue, failure);
            }
          }
          if (open.isEmpty()) {
            throw failure;
          }
          retry.sleep(failure, timeLeft(open.element()));
        }
      }
    }

    private void failOverdue(Deque<Pending<E, A>> oldestFirst, LaterqException failure) {
      List<Pending<E, A>> overdue = new ArrayList<>();
      while (!oldestFirst.isEmpty()
          && timeLeft(oldestFirst.element()).compareTo(failure.retryAfter()) < 0) {
        overdue.add(oldestFirst.remove());
      }
      fail(overdue, failure);
    }

    private Duration timeLeft(Pending<E, A> pending) {
      return kind.retryFor().minusNanos(System.nanoTime() - pending.beganNanos);
    }

    private void fail(List<Pending<E, A>> failed, Throwable failure) {
      if (!failed.isEmpty()) {
        finish(
            failed, () -> failed.forEach(pending -> pending.answer.completeExceptionally(failure)));
      }
    }

    private void finish(List<Pending<E, A>> finished, Runnable tellCallers) {
      callbacks.execute(tellCallers);
      release(finished);
    }
  }

  private record Pending<E, A>(E entry, int size, long beganNanos, CompletableFuture<A> answer) {}
}
