package io.laterq.client;

import static java.util.Objects.requireNonNull;

import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.TimeUnit;

/**
 * Runs a {@link Handler} for each message of a group. It receives only as many as it has free
 * threads, and extends their leases while they run. It outlasts a server that is away, and ends on
 * a refusal such as a wrong token. A running worker keeps the JVM alive.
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
  private final Leases leases;
  private final ExecutorService handlers;
  private final Thread poller;
  private final CompletableFuture<Void> ended = new CompletableFuture<>();
  private GroupSettings undeclared;
  private volatile boolean drainIsOver;

  private final Object lock = new Object();
  private int freePlaces;
  private boolean stopping;
  private boolean receiving = true;

  private Worker(Builder builder, Handler handler) {
    this.handler = handler;
    client = builder.client;
    group = builder.group;
    lease = builder.lease;
    drainTimeout = builder.drainTimeout;
    undeclared = builder.settings;
    freePlaces = builder.concurrency;
    leases = new Leases(group, lease, client.retryFor);
    handlers = Threads.pool(group.toString(), builder.concurrency);
    poller = new Thread(this::run, "laterq-" + group + "-poll");
    poller.setDaemon(false);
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
    Throwable failure = null;
    try {
      receiveUntilStopped();
    } catch (RuntimeException | Error e) {
      LOG.log(Level.ERROR, group + ": the worker ends", e);
      failure = e;
    }
    synchronized (lock) {
      receiving = false;
      // Only a poll was meant by it.
      Thread.interrupted();
    }
    drain();
    client.workers.remove(this);
    if (failure == null) {
      ended.complete(null);
    } else {
      ended.completeExceptionally(failure);
    }
  }

  private void receiveUntilStopped() {
    Retry outage = null;
    Duration pause = Duration.ZERO;
    for (int places = awaitPlaces(pause); places > 0; places = awaitPlaces(pause)) {
      try {
        // After a failure the poll does not wait, so the recovery shows at once.
        poll(places, outage == null ? POLL_WAIT : Duration.ZERO);
        if (outage != null) {
          LOG.log(Level.INFO, group + ": receiving again");
        }
        outage = null;
        pause = Duration.ZERO;
      } catch (LaterqException e) {
        if (isRefusal(e)) {
          throw e;
        }
        if (outage == null && !Thread.currentThread().isInterrupted()) {
          LOG.log(Level.WARNING, group + ": cannot receive, and keeps trying: " + e.getMessage());
        }
        outage = outage == null ? new Retry() : outage;
        pause = outage.next(e);
      }
    }
  }

  private void poll(int places, Duration wait) {
    if (undeclared != null) {
      group.put(undeclared);
      undeclared = null;
    }
    for (Delivery delivery : group.receive(Math.min(places, Leases.MAX_RECEIPTS), wait, lease)) {
      leases.hold(delivery);
      addPlaces(-1);
      handlers.execute(() -> handle(delivery));
    }
  }

  /** Only laterq's own word counts: a proxy may answer 404 while the server behind it restarts. */
  private static boolean isRefusal(LaterqException failure) {
    return failure.code() != null
        && failure.status() < 500
        && failure.status() != 409
        && !failure.isRetryable();
  }

  /** Waits out the pause and for a free place. Gives 0 once the worker is to stop. */
  private int awaitPlaces(Duration pause) {
    long until = System.nanoTime() + pause.toNanos();
    synchronized (lock) {
      try {
        while (!stopping && until - System.nanoTime() > 0) {
          TimeUnit.NANOSECONDS.timedWait(lock, until - System.nanoTime());
        }
        while (!stopping && freePlaces <= 0) {
          lock.wait();
        }
      } catch (InterruptedException e) {
        stopping = true;
      }
      return stopping ? 0 : freePlaces;
    }
  }

  private void addPlaces(int count) {
    synchronized (lock) {
      freePlaces += count;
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
    try {
      handler.handle(delivery);
    } catch (Throwable e) {
      // Being cut short is not the message's fault.
      thrown = drainIsOver ? new SnoozeException(Duration.ZERO) : e;
    }
    // A flag that is left over would fail the request that settles.
    Thread.interrupted();
    try {
      leases.settle(delivery, thrown);
    } finally {
      addPlaces(1);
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

    /** Puts the group with these settings before the first receive. It needs the role admin. */
    public Builder settings(GroupSettings settings) {
      this.settings = requireNonNull(settings, "settings");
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
