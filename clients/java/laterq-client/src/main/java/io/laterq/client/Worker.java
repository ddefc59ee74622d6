package io.laterq.client;

import static java.util.Objects.requireNonNull;

import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;

/**
 * Runs a {@link Handler} for each message of a group. It receives only as many as it has free
 * threads, and extends their leases while they run. A refusal of its first request, such as of the
 * token, ends it, and it outlasts every later failure. A running worker keeps the JVM alive.
 *
 * <p>A handler that outlasts its group's timeout gets one more lease, and is then interrupted. For
 * that, the token needs the role read too.
 */
public final class Worker implements AutoCloseable {
  private static final Logger LOG = System.getLogger(Worker.class.getName());
  private static final Duration POLL_WAIT = Duration.ofSeconds(20);
  // To drop a poll whose answer is on its way would cost its messages an attempt.
  private static final Duration POLL_GRACE = Duration.ofMillis(500);
  private static final Duration INTERRUPT_GRACE = Duration.ofSeconds(5);

  private final LaterqClient client;
  private final Group group;
  private final Handler handler;
  private final Duration lease;
  private final Duration drainTimeout;
  private final RunningHandlers running;
  private final Leases leases;
  private final ExecutorService handlers;
  private final Thread poller;
  private final CompletableFuture<Void> ended = new CompletableFuture<>();
  private final boolean neverGivesUp;
  // Null if the worker names no settings.
  private final GroupKeeper keeper;
  private volatile LaterqException failure;
  private volatile boolean drainIsOver;

  private final Object lock = new Object();
  private int freeThreads;
  private boolean stopping;
  private boolean receiving = true;

  private Worker(Builder builder, Handler handler) {
    this.handler = handler;
    client = builder.client;
    group = builder.group;
    lease = builder.lease;
    drainTimeout = builder.drainTimeout;
    neverGivesUp = builder.neverGivesUp;
    keeper = builder.settings == null ? null : new GroupKeeper(group, builder.settings, lease);
    freeThreads = builder.concurrency;
    running = new RunningHandlers(group, lease);
    leases = new Leases(group, lease, client.retryFor, running);
    handlers = Threads.pool(group.toString(), builder.concurrency);
    poller = new Thread(this::run, "laterq-" + group + "-poll");
    poller.setDaemon(false);
  }

  /** Why the last receive failed; empty while the worker can work. */
  public Optional<LaterqException> failure() {
    return Optional.ofNullable(failure);
  }

  /** Stops receiving and returns at once. The running handlers go on, and are settled. */
  public void stop() {
    synchronized (lock) {
      stopping = true;
      lock.notifyAll();
    }
    CompletableFuture.delayedExecutor(POLL_GRACE.toNanos(), TimeUnit.NANOSECONDS, Runnable::run)
        .execute(this::dropPoll);
  }

  /**
   * Completes when the worker has drained; with the {@link LaterqException} if a refusal ended it.
   */
  public CompletableFuture<Void> ended() {
    return ended.copy();
  }

  /** Stops, and waits until the worker has drained. From within a handler, call {@link #stop}. */
  @Override
  public void close() {
    stop();
    ended.exceptionally(logged -> null).join();
  }

  private void run() {
    Throwable fatal = null;
    try {
      receiveUntilStopped();
    } catch (RuntimeException | Error e) {
      LOG.log(Level.ERROR, group + ": the worker ends", e);
      fatal = e;
      failure =
          e instanceof LaterqException refusal
              ? refusal
              : LaterqException.unanswered("the worker has ended: " + e, e, false);
    }
    synchronized (lock) {
      receiving = false;
      // Only a poll was meant by it.
      Thread.interrupted();
    }
    drain();
    client.workers.remove(this);
    if (fatal == null) {
      ended.complete(null);
    } else {
      ended.completeExceptionally(fatal);
    }
  }

  private void receiveUntilStopped() {
    Retry retry = new Retry();
    Duration pause = Duration.ZERO;
    boolean isFirst = true;
    for (int free = awaitThreads(pause); free > 0; free = awaitThreads(pause)) {
      try {
        // A poll that does not wait shows at once whether the worker can work.
        poll(free, isFirst || failure != null ? Duration.ZERO : POLL_WAIT);
        if (failure != null) {
          LOG.log(Level.INFO, group + ": receiving again");
        }
        failure = null;
        retry = new Retry();
        pause = Duration.ZERO;
      } catch (LaterqException e) {
        if (Thread.currentThread().isInterrupted()) {
          return;
        }
        if (isFirst && e.isRefusal() && !neverGivesUp) {
          throw e;
        }
        if (failure == null || !failure.getMessage().equals(e.getMessage())) {
          LOG.log(Level.WARNING, group + ": cannot receive, and keeps trying: " + e.getMessage());
        }
        failure = e;
        pause = retry.next(e);
      }
      isFirst = false;
    }
  }

  private void poll(int free, Duration wait) {
    Supplier<List<Delivery>> receive =
        () -> group.receive(Math.min(free, Leases.MAX_RECEIPTS), wait, lease);
    for (Delivery delivery : keeper == null ? receive.get() : keeper.receive(receive)) {
      leases.hold(delivery);
      addThreads(-1);
      handlers.execute(() -> handle(delivery));
    }
  }

  /** Waits out the pause and for a free thread. Gives 0 once the worker is to stop. */
  private int awaitThreads(Duration pause) {
    long until = System.nanoTime() + pause.toNanos();
    synchronized (lock) {
      try {
        while (!stopping && until - System.nanoTime() > 0) {
          TimeUnit.NANOSECONDS.timedWait(lock, until - System.nanoTime());
        }
        while (!stopping && freeThreads <= 0) {
          lock.wait();
        }
      } catch (InterruptedException e) {
        stopping = true;
      }
      return stopping ? 0 : freeThreads;
    }
  }

  private void addThreads(int count) {
    synchronized (lock) {
      freeThreads += count;
      lock.notifyAll();
    }
  }

  private void dropPoll() {
    synchronized (lock) {
      if (receiving) {
        poller.interrupt();
      }
    }
  }

  private void handle(Delivery delivery) {
    Throwable thrown = null;
    running.begin(delivery);
    try {
      if (keeper == null || keeper.wants(delivery)) {
        handler.handle(delivery);
      } else {
        keeper.passOver(delivery);
      }
    } catch (Throwable e) {
      // Being cut short is not the message's fault.
      thrown = drainIsOver ? new SnoozeException(Duration.ZERO) : e;
    }
    boolean timedOut = !running.end(delivery);
    // A flag that is left over would fail the request that settles.
    Thread.interrupted();
    try {
      if (timedOut && thrown != null) {
        // The server has counted the attempt as failed already.
        LOG.log(Level.WARNING, group + ": interrupted the handler of " + delivery, thrown);
      } else {
        leases.settle(delivery, thrown);
      }
    } finally {
      addThreads(1);
    }
  }

  private void drain() {
    handlers.shutdown();
    try {
      if (!handlers.awaitTermination(Durations.nanos(drainTimeout), TimeUnit.NANOSECONDS)) {
        LOG.log(Level.WARNING, group + ": interrupting the handlers that outlasted the drain");
        drainIsOver = true;
        handlers.shutdownNow();
        handlers.awaitTermination(INTERRUPT_GRACE.toNanos(), TimeUnit.NANOSECONDS);
      }
    } catch (InterruptedException e) {
      handlers.shutdownNow();
    } finally {
      leases.close();
    }
  }

  /** The settings of a worker. */
  public static final class Builder {
    private static final Duration SHORTEST_LEASE = Duration.ofMillis(100);

    private final LaterqClient client;
    private final Group group;
    private int concurrency = 10;
    private Duration lease = Duration.ofSeconds(30);
    private Duration drainTimeout = Duration.ofSeconds(20);
    private GroupSettings settings;
    private boolean neverGivesUp;

    Builder(LaterqClient client, Group group) {
      this.client = client;
      this.group = group;
    }

    /** How many handlers may run at once. 10 by default. */
    public Builder concurrency(int concurrency) {
      if (concurrency < 1) {
        throw new IllegalArgumentException("concurrency: is " + concurrency + "; give 1 or more");
      }
      this.concurrency = concurrency;
      return this;
    }

    /**
     * How soon the messages of a worker that has died return. It does not limit a handler's time.
     * 30 seconds by default.
     */
    public Builder lease(Duration lease) {
      if (lease.compareTo(SHORTEST_LEASE) < 0) {
        throw new IllegalArgumentException("lease: is " + lease + "; give 100 ms or more");
      }
      this.lease = lease;
      return this;
    }

    /**
     * How long a stop waits for running handlers before it interrupts them. The message of one that
     * then throws is handed back, with no attempt spent. 20 seconds by default.
     */
    public Builder drainTimeout(Duration timeout) {
      this.drainTimeout = Durations.notNegative("drainTimeout", timeout);
      return this;
    }

    /**
     * Settings to {@link Group#ensure ensure} before the first receive, and again if the server
     * loses the group. If they have tags, the handler gets no message with another.
     */
    public Builder settings(GroupSettings settings) {
      this.settings = requireNonNull(settings, "settings");
      return this;
    }

    /**
     * Outlasts a refusal of its first request too, for a program that watches the {@link
     * Worker#failure}.
     */
    public Builder neverGiveUp() {
      this.neverGivesUp = true;
      return this;
    }

    /** Starts a worker on threads of its own, and returns at once. */
    public Worker start(Handler handler) {
      Worker worker = new Worker(this, requireNonNull(handler, "handler"));
      client.workers.add(worker);
      worker.poller.start();
      return worker;
    }
  }
}
