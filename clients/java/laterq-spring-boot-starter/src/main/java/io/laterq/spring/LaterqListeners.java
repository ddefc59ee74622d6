package io.laterq.spring;

import io.laterq.client.Group;
import io.laterq.client.LaterqClient;
import io.laterq.client.LaterqException;
import io.laterq.client.Worker;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.IntStream;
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
  private final Map<String, String> failures = new ConcurrentHashMap<>();
  private List<ListenerEndpoint> endpoints = List.of();
  private List<Worker> workers = List.of();
  private boolean running;

  LaterqListeners(
      ConfigurableListableBeanFactory beans,
      LaterqClient client,
      LaterqBodyConverter converter,
      LaterqProperties.Listener properties) {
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
    failures.clear();
    workers =
        IntStream.range(0, builders.size())
            .mapToObj(i -> launch(builders.get(i), endpoints.get(i)))
            .toList();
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

  /** Why listeners have ended, by group. */
  Map<String, String> failures() {
    return new TreeMap<>(failures);
  }

  private Worker.Builder prepare(ListenerEndpoint endpoint) {
    Worker.Builder builder =
        endpoint
            .group()
            .worker()
            .concurrency(endpoint.concurrency())
            .lease(properties.getLease())
            .drainTimeout(properties.getDrainTimeout());
    if (endpoint.settings() != null) {
      try {
        endpoint.group().put(endpoint.settings());
      } catch (LaterqException e) {
        if (e.code() != null && e.status() < 500 && !e.isRetryable()) {
          throw new IllegalStateException(
              "laterq refuses the settings of " + endpoint.group() + ": " + e.getMessage(), e);
        }
        // A server that is away does not keep the application from starting.
        builder.settings(endpoint.settings());
      }
    }
    return builder;
  }

  private Worker launch(Worker.Builder builder, ListenerEndpoint endpoint) {
    Worker worker = builder.start(endpoint.handler());
    worker
        .ended()
        .exceptionally(
            failure -> {
              failures.put(
                  endpoint.group().toString(), String.valueOf(failure.getCause().getMessage()));
              return null;
            });
    return worker;
  }

  private synchronized CompletableFuture<Void> drain() {
    running = false;
    workers.forEach(Worker::stop);
    return CompletableFuture.allOf(
            workers.stream().map(Worker::ended).toArray(CompletableFuture<?>[]::new))
        .exceptionally(logged -> null);
  }
}
