package io.laterq.client;

import static java.util.Objects.requireNonNull;

import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import javax.net.ssl.SSLContext;

/**
 * The way to a laterq server. It is safe for many threads; share one, so that their calls are
 * gathered into batches.
 *
 * <pre>{@code
 * try (LaterqClient laterq = LaterqClient.create("http://127.0.0.1:7460")) {
 *   laterq.topic("orders").send(Message.text("A-1001").delay(Duration.ofMinutes(30)));
 * }
 * }</pre>
 */
public final class LaterqClient implements AutoCloseable {
  private static final Duration PROBE_TIMEOUT = Duration.ofSeconds(5);
  private static final int MAX_SEND_REQUESTS = 32;

  final Transport transport;
  final Duration retryFor;
  final Batcher sends;
  // Apart from the sends, which a full server holds up while it still takes cancels and acks. Each
  // call has a thread that waits for it, so this needs neither a bound nor closing.
  final Batcher calls;
  final Set<Worker> workers = ConcurrentHashMap.newKeySet();

  private LaterqClient(Builder builder) {
    transport =
        new Transport(
            builder.url, builder.token, builder.sslContext, builder.timeout, builder.retryFor);
    retryFor = builder.retryFor;
    sends = new Batcher(transport, Threads.pool("send", MAX_SEND_REQUESTS));
    calls = new Batcher(transport, Executors.newCachedThreadPool(Threads.daemons("call")));
  }

  /** A client with the default settings. It connects on first use. */
  public static LaterqClient create(String url) {
    return builder(url).build();
  }

  /** Takes one URL, or those of several nodes that share a store, with commas between them. */
  public static Builder builder(String url) {
    return new Builder(url);
  }

  /** A handle; it makes no request. */
  public Topic topic(String name) {
    return new Topic(this, name);
  }

  /**
   * Asks whether the server can serve, and waits five seconds at most.
   *
   * @throws LaterqException if it cannot
   */
  public Readiness ready() {
    Duration timeout = Durations.min(transport.timeout, PROBE_TIMEOUT);
    return Readiness.from(Fields.of(transport.call("GET", "/readyz", null, timeout)));
  }

  /** The time on the server's clock. */
  public Instant now() {
    return transport.get("/v1/clock").time("now");
  }

  /** Moves the clock of a server that runs with {@code --test-clock}, and gives the new time. */
  public Instant advanceClock(Duration by) {
    return transport.post("/v1/clock", Request.EMPTY.with("advance", by)).time("now");
  }

  /** Drains this client's workers, and waits for the answers to the sends that are under way. */
  @Override
  public void close() {
    List<Worker> running = List.copyOf(workers);
    running.forEach(Worker::stop);
    running.forEach(Worker::close);
    sends.close();
  }

  /** The settings of a client. */
  public static final class Builder {
    private final String url;
    private String token;
    private SSLContext sslContext;
    private Duration timeout = Duration.ofSeconds(60);
    private Duration retryFor = Duration.ofSeconds(30);

    private Builder(String url) {
      this.url = requireNonNull(url, "url");
    }

    /** The bearer token. Null or empty means none. */
    public Builder token(String token) {
      this.token = token;
      return this;
    }

    /** Whom to trust on {@code https}. Null means the JVM's default. */
    public Builder sslContext(SSLContext sslContext) {
      this.sslContext = sslContext;
      return this;
    }

    /** The limit for one request, beyond the wait of a receive. 60 seconds by default. */
    public Builder timeout(Duration timeout) {
      this.timeout = Durations.positive("timeout", timeout);
      return this;
    }

    /**
     * For how long a failed send, {@link Topic#cancelKey} or settlement of a worker is tried again.
     * 30 seconds by default. Keep it below the topic's {@code dedup_window}.
     */
    public Builder retryFor(Duration retryFor) {
      this.retryFor = Durations.notNegative("retryFor", retryFor);
      return this;
    }

    /**
     * Makes the client. It connects on first use.
     *
     * @throws IllegalArgumentException if the URL or the token cannot be used
     */
    public LaterqClient build() {
      return new LaterqClient(this);
    }
  }
}
