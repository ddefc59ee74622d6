package io.laterq.spring;

import java.time.Duration;
import org.springframework.boot.context.properties.ConfigurationProperties;

/** The {@code laterq.*} properties. */
@ConfigurationProperties("laterq")
public class LaterqProperties {
  /** URL of the server, or of several nodes that share a store, with commas between them. */
  private String url = "http://127.0.0.1:7460";

  /** Bearer token, if the server needs one. */
  private String token;

  /** Limit for one request, beyond the wait of a receive. */
  private Duration timeout = Duration.ofSeconds(60);

  /** For how long a failed send or settlement is tried again. */
  private Duration retryFor = Duration.ofSeconds(30);

  private final Ssl ssl = new Ssl();
  private final Listener listener = new Listener();
  private final Outbox outbox = new Outbox();

  public String getUrl() {
    return url;
  }

  public void setUrl(String url) {
    this.url = url;
  }

  public String getToken() {
    return token;
  }

  public void setToken(String token) {
    this.token = token;
  }

  public Duration getTimeout() {
    return timeout;
  }

  public void setTimeout(Duration timeout) {
    this.timeout = timeout;
  }

  public Duration getRetryFor() {
    return retryFor;
  }

  public void setRetryFor(Duration retryFor) {
    this.retryFor = retryFor;
  }

  public Ssl getSsl() {
    return ssl;
  }

  public Listener getListener() {
    return listener;
  }

  public Outbox getOutbox() {
    return outbox;
  }

  /** {@code laterq.outbox.*} */
  public static class Outbox {
    /** Whether the AfterCommit calls go through the application's database, if it has one. */
    private boolean enabled = true;

    /** When missing tables are created as the application starts. */
    private SchemaMode initializeSchema = SchemaMode.ALWAYS;

    /** Name of the DataSource bean, if there are several and the primary one is not meant. */
    private String dataSource;

    /** Keeps apart applications that share the tables, but not a server or a token. */
    private String name = "default";

    /** The values of Spring Boot's other {@code initialize-schema} properties. */
    public enum SchemaMode {
      ALWAYS,
      EMBEDDED,
      NEVER
    }

    public boolean isEnabled() {
      return enabled;
    }

    public void setEnabled(boolean enabled) {
      this.enabled = enabled;
    }

    public SchemaMode getInitializeSchema() {
      return initializeSchema;
    }

    public void setInitializeSchema(SchemaMode initializeSchema) {
      this.initializeSchema = initializeSchema;
    }

    public String getDataSource() {
      return dataSource;
    }

    public void setDataSource(String dataSource) {
      this.dataSource = dataSource;
    }

    public String getName() {
      return name;
    }

    public void setName(String name) {
      this.name = name;
    }
  }

  /** {@code laterq.ssl.*} */
  public static class Ssl {
    /** SSL bundle whose certificates are trusted on https, in place of the JVM's. */
    private String bundle;

    public String getBundle() {
      return bundle;
    }

    public void setBundle(String bundle) {
      this.bundle = bundle;
    }
  }

  /** {@code laterq.listener.*} */
  public static class Listener {
    /** Whether the listeners start with the application. */
    private boolean autoStartup = true;

    /** How many messages each listener handles at once. */
    private int concurrency = 10;

    /** How soon the messages of an application that has died return. */
    private Duration lease = Duration.ofSeconds(30);

    /** How long a shutdown waits for running listeners before it interrupts them. */
    private Duration drainTimeout = Duration.ofSeconds(20);

    public boolean isAutoStartup() {
      return autoStartup;
    }

    public void setAutoStartup(boolean autoStartup) {
      this.autoStartup = autoStartup;
    }

    public int getConcurrency() {
      return concurrency;
    }

    public void setConcurrency(int concurrency) {
      this.concurrency = concurrency;
    }

    public Duration getLease() {
      return lease;
    }

    public void setLease(Duration lease) {
      this.lease = lease;
    }

    public Duration getDrainTimeout() {
      return drainTimeout;
    }

    public void setDrainTimeout(Duration drainTimeout) {
      this.drainTimeout = drainTimeout;
    }
  }
}
