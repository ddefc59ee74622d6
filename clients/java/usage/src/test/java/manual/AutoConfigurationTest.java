package manual;

import static java.nio.charset.StandardCharsets.UTF_8;
import static manual.Observations.eventually;
import static manual.Observations.health;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.sun.net.httpserver.HttpServer;
import io.laterq.client.GroupSettings;
import io.laterq.client.LaterqException;
import io.laterq.client.Message;
import io.laterq.client.MessageInfo;
import io.laterq.client.Sent;
import io.laterq.client.Topic;
import io.laterq.spring.LaterqAutoConfiguration;
import io.laterq.spring.LaterqListener;
import io.laterq.spring.LaterqListeners;
import io.laterq.spring.LaterqTemplate;
import io.laterq.test.TestBroker;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyStore;
import java.time.Duration;
import java.util.Base64;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.autoconfigure.AutoConfigurations;
import org.springframework.boot.autoconfigure.context.PropertyPlaceholderAutoConfiguration;
import org.springframework.boot.autoconfigure.ssl.SslAutoConfiguration;
import org.springframework.boot.test.context.FilteredClassLoader;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.context.ApplicationContext;

@Timeout(120)
class AutoConfigurationTest {
  @AutoClose static final TestBroker BROKER = TestBroker.start();

  final ApplicationContextRunner application =
      new ApplicationContextRunner()
          .withConfiguration(
              AutoConfigurations.of(
                  LaterqAutoConfiguration.class,
                  PropertyPlaceholderAutoConfiguration.class,
                  SslAutoConfiguration.class))
          .withPropertyValues("laterq.url=" + BROKER.url(), "topic=" + UUID.randomUUID());

  static class Slow {
    final CountDownLatch started = new CountDownLatch(1);
    final CountDownLatch mayEnd = new CountDownLatch(1);

    @LaterqListener(topic = "${topic}", group = "g", maxAttempts = "${attempts:3}", rate = "1000")
    void work() throws InterruptedException {
      started.countDown();
      mayEnd.await();
    }
  }

  static class Returning {
    @LaterqListener(topic = "t", group = "g")
    CompletableFuture<Void> later() {
      return new CompletableFuture<>();
    }
  }

  @Test
  void aShutdownWaitsForTheListenerAndAcks() {
    application
        .withBean(Slow.class)
        .run(
            context -> {
              Slow slow = context.getBean(Slow.class);
              LaterqListeners listeners = context.getBean(LaterqListeners.class);
              Topic topic =
                  context
                      .getBean(LaterqTemplate.class)
                      .topic(context.getEnvironment().getProperty("topic"));
              String id = topic.send(Message.text("")).id();
              slow.started.await();

              CompletableFuture<Void> closed = CompletableFuture.runAsync(context::close);
              eventually(() -> !listeners.isRunning());
              assertThat(closed).isNotDone();
              slow.mayEnd.countDown();
              closed.join();

              assertThat(topic.message(id).groups())
                  .extracting(MessageInfo.Progress::state)
                  .containsExactly(MessageInfo.GroupState.DONE);
            });
  }

  @Test
  void healthSaysWhyAListenerCannotWorkUntilItCanAgain() {
    application
        .withBean(Slow.class)
        .run(
            context -> {
              Slow slow = context.getBean(Slow.class);
              Topic topic =
                  context
                      .getBean(LaterqTemplate.class)
                      .topic(context.getEnvironment().getProperty("topic"));
              slow.mayEnd.countDown();
              topic.send(Message.text(""));
              slow.started.await();
              assertThat(health(context)).startsWith("UP").contains("durability=synced");

              topic.group("g").delete();
              eventually(() -> health(context).startsWith("DOWN"));
              assertThat(health(context)).contains("failedListeners", "has no group");
              topic.group("g").put(GroupSettings.defaults());
              eventually(() -> health(context).startsWith("UP"));
            });
    application
        .withPropertyValues("management.health.laterq.enabled=false")
        .run(context -> assertThat(context).doesNotHaveBean("laterqHealthIndicator"));
  }

  @Test
  void healthShowsARefusalOfNewMessagesAndALoss() throws IOException {
    byte[] degraded =
        """
        {"status": "degraded", "version": "0.1.0", "store": "redis", "durability": "memory",
         "refusal": "appendonly is off",
         "data_loss": {"noticed_at": "2027-01-05T10:00:00.000Z", "detail": "it came back empty"}}
        """
            .getBytes(UTF_8);
    HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
    server.createContext(
        "/readyz",
        exchange -> {
          exchange.sendResponseHeaders(200, degraded.length);
          exchange.getResponseBody().write(degraded);
          exchange.close();
        });
    server.start();
    try {
      application
          .withPropertyValues("laterq.url=http://127.0.0.1:" + server.getAddress().getPort())
          .run(
              context ->
                  assertThat(health(context))
                      .startsWith("UP")
                      .contains(
                          "refusal=appendonly is off", "dataLoss=2027-01-05T10:00:00Z: it came"));
    } finally {
      server.stop(0);
    }
  }

  @Test
  void theApplicationStartsWhileTheServerIsAway() throws IOException {
    try (Socket unheard = new Socket()) {
      unheard.bind(new InetSocketAddress("127.0.0.1", 0));
      application
          .withBean(Slow.class)
          .withPropertyValues("laterq.url=http://127.0.0.1:" + unheard.getLocalPort())
          .run(
              context -> {
                assertThat(context.getBean(LaterqListeners.class).isRunning()).isTrue();
                assertThat(health(context)).startsWith("DOWN").contains("no answer");
              });
    }
  }

  @Test
  void aFaultyListenerFailsTheStart() {
    assertFails(application.withBean(Returning.class), "must return void");
    assertFails(
        application.withBean("a", Slow.class).withBean("b", Slow.class), "give each its own group");
    assertFails(
        application.withBean(Slow.class).withPropertyValues("attempts=many"),
        "maxAttempts: \"many\"");
    assertFails(
        application.withBean(Slow.class).withPropertyValues("attempts=0"),
        "laterq refuses the settings");
  }

  @Test
  void listenersMayStayOff() {
    application
        .withBean(Slow.class)
        .withPropertyValues("laterq.listener.auto-startup=false")
        .run(context -> assertThat(context.getBean(LaterqListeners.class).groups()).isEmpty());
  }

  @Test
  void jacksonAndActuatorAreOptional() {
    ClassLoader bare =
        new FilteredClassLoader(
            "tools.jackson",
            "com.fasterxml.jackson.databind",
            "org.springframework.boot.health",
            "org.springframework.boot.actuate");
    application
        .withClassLoader(bare)
        .run(
            context -> {
              LaterqTemplate laterq = context.getBean(LaterqTemplate.class);
              assertThat(laterq.send("bare", "text", Duration.ZERO).outcome())
                  .isEqualTo(Sent.Outcome.CREATED);
              assertThatIllegalStateException()
                  .isThrownBy(() -> laterq.message(1))
                  .withMessageContaining("spring-boot-starter-json");
              assertThat(context).doesNotHaveBean("laterqHealthIndicator");
            });
  }

  @Test
  void aTokenAndAnSslBundleAreUsed(@TempDir Path folder) throws Exception {
    Path config =
        Files.writeString(folder.resolve("laterq.toml"), "token = 'a-secret-of-this-test'");
    List<String> tls = selfSigned(folder);
    try (TestBroker broker =
        TestBroker.start(
            "--config", config.toString(), "--tls-cert", tls.get(0), "--tls-key", tls.get(1))) {
      ApplicationContextRunner untrusting =
          application.withPropertyValues("laterq.url=" + broker.url());
      ApplicationContextRunner trusting =
          untrusting.withPropertyValues(
              "laterq.ssl.bundle=own",
              "spring.ssl.bundle.pem.own.truststore.certificate=file:" + tls.get(0));

      untrusting.run(
          context ->
              assertThatThrownBy(() -> send(context))
                  .isInstanceOfSatisfying(
                      LaterqException.class, e -> assertThat(e.isRetryable()).isFalse())
                  .hasMessageContaining("SSL"));
      trusting.run(
          context ->
              assertThatThrownBy(() -> send(context))
                  .isInstanceOfSatisfying(
                      LaterqException.class, e -> assertThat(e.status()).isEqualTo(401)));
      trusting
          .withPropertyValues("laterq.token=a-secret-of-this-test")
          .run(context -> assertThat(send(context).id()).isNotEmpty());
    }
  }

  private static Sent send(ApplicationContext context) {
    return context.getBean(LaterqTemplate.class).send("t", Message.text(""));
  }

  private static void assertFails(ApplicationContextRunner runner, String reason) {
    runner.run(context -> assertThat(context).getFailure().hasStackTraceContaining(reason));
  }

  /** Gives the paths of a certificate for 127.0.0.1 and of its key. */
  private static List<String> selfSigned(Path folder) throws Exception {
    String keytool = Path.of(System.getProperty("java.home"), "bin", "keytool").toString();
    String flags =
        "-genkeypair -alias a -keyalg RSA -dname CN=laterq -ext san=ip:127.0.0.1 -keystore store"
            + " -storepass password";
    List<String> command = Stream.concat(Stream.of(keytool), Stream.of(flags.split(" "))).toList();
    assertThat(new ProcessBuilder(command).directory(folder.toFile()).start().waitFor()).isZero();
    char[] password = "password".toCharArray();
    KeyStore store = KeyStore.getInstance(folder.resolve("store").toFile(), password);
    return List.of(
        pem(folder.resolve("cert.pem"), "CERTIFICATE", store.getCertificate("a").getEncoded()),
        pem(folder.resolve("key.pem"), "PRIVATE KEY", store.getKey("a", password).getEncoded()));
  }

  private static String pem(Path file, String label, byte[] der) throws IOException {
    String text =
        "-----BEGIN %s-----\n%s\n-----END %1$s-----\n"
            .formatted(label, Base64.getEncoder().encodeToString(der));
    return Files.writeString(file, text).toString();
  }
}
