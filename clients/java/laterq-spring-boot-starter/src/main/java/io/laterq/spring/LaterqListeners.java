package io.laterq.spring;

import io.laterq.client.Group;
import io.laterq.client.Handler;
import io.laterq.client.LaterqClient;
import io.laterq.client.LaterqException;
import io.laterq.client.Worker;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.context.SmartLifecycle;

/**
 * Runs the application's {@link LaterqListener} methods. They start last, and drain first at a
 * shutdown. It can be stopped and started again.
 */
public final class LaterqListeners implements SmartInitializingSingleton, SmartLifecycle {
  private final ListenerEndpoint.Finder finder;
  private final LaterqProperties.Listener properties;
  // Null if the application has none.
  private final LaterqOutbox outbox;
  private final Observations observations;
  private List<ListenerEndpoint> endpoints = List.of();
  // By group. A health check reads it without waiting for a start.
  private volatile Map<String, Worker> workers = Map.of();
  private volatile boolean running;

  LaterqListeners(
      ConfigurableListableBeanFactory beans,
      LaterqClient client,
      LaterqBodyConverter converter,
      LaterqProperties.Listener properties,
      LaterqOutbox outbox,
      Observations observations) {
    this.outbox = outbox;
    this.observations = observations;
    this.finder =
        new ListenerEndpoint.Finder(beans, client, converter, properties.getConcurrency());
    this.properties = properties;
  }

  /** The groups that are listened to; none while stopped. */
  public synchronized List<Group> groups() {
    return running ? endpoints.stream().map(ListenerEndpoint::group).toList() : List.of();
  }

  @Override
  public synchronized void afterSingletonsInstantiated() {
    endpoints = finder.findAll();
  }

  @Override
  public synchronized void start() {
    if (running) {
      return;
    }
    // None starts unless all can.
    List<Worker.Builder> builders = endpoints.stream().map(this::prepare).toList();
    Map<String, Worker> started = new TreeMap<>();
    for (int i = 0; i < builders.size(); i++) {
      ListenerEndpoint endpoint = endpoints.get(i);
      started.put(endpoint.group().toString(), builders.get(i).start(handler(endpoint)));
    }
    workers = started;
    running = true;
  }

  /** Returns once the running methods have ended and their messages are settled. */
  @Override
  public void stop() {
    drain().join();
  }

  @Override
  public void stop(Runnable callback) {
    drain().thenRun(callback);
  }

  @Override
  public synchronized boolean isRunning() {
    return running;
  }

  @Override
  public boolean isAutoStartup() {
    return properties.isAutoStartup();
  }

  /** Why listeners cannot work, by group. */
  Map<String, String> failures() {
    Map<String, String> failures = new TreeMap<>();
    if (running) {
      workers.forEach(
          (group, worker) -> worker.failure().ifPresent(e -> failures.put(group, e.getMessage())));
    }
    return failures;
  }

  private Handler handler(ListenerEndpoint endpoint) {
    Handler observed = observations.listener(endpoint.group(), endpoint.handler());
    return delivery -> {
      if (outbox == null || outbox.admits(delivery)) {
        observed.handle(delivery);
      }
    };
  }

  private Worker.Builder prepare(ListenerEndpoint endpoint) {
    Worker.Builder builder =
        endpoint
            .group()
            .worker()
            .concurrency(endpoint.concurrency())
            .lease(properties.getLease())
            .drainTimeout(properties.getDrainTimeout())
            .neverGiveUp();
    if (endpoint.settings() != null) {
      builder.settings(endpoint.settings());
      try {
        endpoint.group().ensure(endpoint.settings());
      } catch (LaterqException e) {
        // A topic that is moving answers 409 until it has arrived.
        if (e.code() != null && e.status() < 500 && e.status() != 409 && !e.isRetryable()) {
          throw new IllegalStateException(
              "laterq refuses the settings of " + endpoint.group() + ": " + e.getMessage(), e);
        }
        // A server that is away does not keep the application from starting.
      }
    }
    return builder;
  }

  private synchronized CompletableFuture<Void> drain() {
    running = false;
    workers.values().forEach(Worker::stop);
    return CompletableFuture.allOf(
            workers.values().stream().map(Worker::ended).toArray(CompletableFuture<?>[]::new))
        .exceptionally(logged -> null);
  }
}
