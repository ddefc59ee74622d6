package io.laterq.client;

import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;

/**
 * Gathers concurrent sends. Each topic has one request under way at most, which keeps the order of
 * its sends; what arrives meanwhile leaves together in the next.
 */
final class Batcher {
  private static final int MAX_BATCH_MESSAGES = 1000;
  private static final int MAX_BATCH_BYTES = 1 << 20;
  private static final long MAX_HELD_BYTES = 32 << 20;
  private static final int MAX_REQUESTS = 32;
  private static final Duration CALLBACK_GRACE = Duration.ofSeconds(5);

  private final Transport transport;
  private final Duration retryFor;
  private final ExecutorService senders = Threads.pool("send", MAX_REQUESTS);
  // Apart from the senders, so that a caller's callback may block, and even send.
  private final ExecutorService callbacks =
      Executors.newCachedThreadPool(Threads.daemons("callback"));

  // Guarded by this. A path has a queue for as long as a sender is on its way to it.
  private final Map<String, Deque<Pending>> queues = new HashMap<>();
  private long heldBytes;
  private boolean closed;

  Batcher(Transport transport, Duration retryFor) {
    this.transport = transport;
    this.retryFor = retryFor;
  }

  /** Blocks while too much is held, which slows a producer down to the server's pace. */
  CompletableFuture<Sent> send(String path, Outgoing message) {
    Pending pending = new Pending(message, System.nanoTime(), new CompletableFuture<>());
    synchronized (this) {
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
      if (!queues.containsKey(path)) {
        senders.execute(() -> sendNext(path));
        queues.put(path, new ArrayDeque<>());
      }
      queues.get(path).add(pending);
      heldBytes += pending.size();
    }
    return pending.answer;
  }

  void close() {
    try {
      synchronized (this) {
        closed = true;
        notifyAll();
        while (!queues.isEmpty()) {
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

  private void sendNext(String path) {
    try {
      deliver(path, takeBatch(path));
    } finally {
      synchronized (this) {
        if (queues.get(path).isEmpty()) {
          queues.remove(path);
          notifyAll();
        } else {
          // To the back of the queue, so that busy topics leave threads to the others.
          senders.execute(() -> sendNext(path));
        }
      }
    }
  }

  private synchronized List<Pending> takeBatch(String path) {
    Deque<Pending> queue = queues.get(path);
    List<Pending> batch = new ArrayList<>();
    long bytes = 0;
    do {
      bytes += queue.element().size();
      batch.add(queue.remove());
    } while (!queue.isEmpty()
        && batch.size() < MAX_BATCH_MESSAGES
        && bytes + queue.element().size() <= MAX_BATCH_BYTES);
    return batch;
  }

  private void deliver(String path, List<Pending> batch) {
    Deque<Pending> open = new ArrayDeque<>(batch);
    try {
      List<Sent> answers = publishPatiently(path, open);
      List<Pending> sent = List.copyOf(open);
      finish(
          sent,
          () ->
              IntStream.range(0, answers.size())
                  .forEach(i -> sent.get(i).answer.complete(answers.get(i))));
    } catch (RuntimeException | Error failure) {
      List<Pending> rest = List.copyOf(open);
      if (rest.size() > 1 && blamesContent(failure)) {
        deliver(path, rest.subList(0, rest.size() / 2));
        deliver(path, rest.subList(rest.size() / 2, rest.size()));
      } else {
        fail(rest, failure);
      }
    }
  }

  /** Each message has its own retry time: those past it are failed, and leave {@code open}. */
  private List<Sent> publishPatiently(String path, Deque<Pending> open) {
    Retry retry = new Retry();
    while (true) {
      try {
        return open.size() == 1
            ? List.of(open.element().message.publish(transport, path))
            : Outgoing.publish(transport, path, open.stream().map(Pending::message).toList());
      } catch (LaterqException failure) {
        if (!failure.isRetryable()) {
          throw failure;
        }
        failOverdue(open, failure);
        synchronized (this) {
          failOverdue(queues.get(path), failure);
        }
        if (open.isEmpty()) {
          throw failure;
        }
        retry.sleep(failure, timeLeft(open.element()));
      }
    }
  }

  private void failOverdue(Deque<Pending> oldestFirst, LaterqException failure) {
    List<Pending> overdue = new ArrayList<>();
    while (!oldestFirst.isEmpty()
        && timeLeft(oldestFirst.element()).compareTo(failure.retryAfter()) < 0) {
      overdue.add(oldestFirst.remove());
    }
    fail(overdue, failure);
  }

  private Duration timeLeft(Pending pending) {
    return retryFor.minusNanos(System.nanoTime() - pending.beganNanos);
  }

  /** A refused array stores nothing, so its halves can be tried. */
  private static boolean blamesContent(Throwable failure) {
    return failure instanceof LaterqException refusal
        && (refusal.status() == 400 || refusal.status() == 413);
  }

  private void fail(List<Pending> failed, Throwable failure) {
    if (!failed.isEmpty()) {
      finish(
          failed, () -> failed.forEach(pending -> pending.answer.completeExceptionally(failure)));
    }
  }

  private synchronized void finish(List<Pending> finished, Runnable tellCallers) {
    callbacks.execute(tellCallers);
    heldBytes -= finished.stream().mapToLong(Pending::size).sum();
    notifyAll();
  }

  private record Pending(Outgoing message, long beganNanos, CompletableFuture<Sent> answer) {
    /** With the comma that follows it in an array. */
    int size() {
      return message.json().length + 1;
    }
  }
}
