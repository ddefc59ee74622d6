package example.orders;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.laterq.client.LaterqClient;
import io.laterq.test.TestBroker;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.concurrent.Callable;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.SpringApplication;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.jdbc.core.simple.JdbcClient;

/** Kills the real service after an order's commit and before its timers reach a broker. */
class CrashTest {
  private static final Pattern STARTED = Pattern.compile("Tomcat started on port (\\d+) ");

  @TempDir Path folder;

  @Test
  @Timeout(300)
  void theOrderIsStillCancelledAndItsStockRestored() throws Exception {
    String database = "--orders.h2-file=" + folder.resolve("orders");
    createAnOrderAndCrash(database);

    try (TestBroker broker = TestBroker.start();
        ConfigurableApplicationContext restarted =
            SpringApplication.run(
                OrderApplication.class,
                database,
                "--laterq.url=" + broker.url(),
                "--server.port=0")) {
      JdbcClient db = restarted.getBean(JdbcClient.class);
      Callable<String> state =
          () ->
              db.sql("select concat(status, ' ', stock) from orders, products")
                  .query(String.class)
                  .single();
      assertThat(state.call()).isEqualTo("PENDING 97");

      await()
          .forever()
          .until(() -> restarted.getBean(OrderRepository.class).pendingWithoutTimers().isEmpty());
      restarted.getBean(LaterqClient.class).advanceClock(Duration.ofMinutes(30));

      await().forever().until(state, "CANCELLED 100"::equals);
    }
  }

  private void createAnOrderAndCrash(String database) throws Exception {
    Path log = folder.resolve("log");
    // In place of the broker: it never answers, and tells when the service tries to publish.
    try (ServerSocket mute = new ServerSocket(0, 50, InetAddress.getByName("127.0.0.1"))) {
      mute.setSoTimeout(120_000);
      Process service =
          new ProcessBuilder(
                  Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                  "-XX:TieredStopAtLevel=1",
                  "-cp",
                  System.getProperty("java.class.path"),
                  OrderApplication.class.getName(),
                  database,
                  "--server.port=0",
                  "--laterq.url=http://127.0.0.1:" + mute.getLocalPort(),
                  "--laterq.listener.auto-startup=false")
              .redirectErrorStream(true)
              .redirectOutput(log.toFile())
              .start();
      try {
        await()
            .forever()
            .until(() -> !service.isAlive() || STARTED.matcher(Files.readString(log)).find());
        Matcher started = STARTED.matcher(Files.readString(log));
        assertThat(started.find()).withFailMessage(Files.readString(log)).isTrue();
        HttpRequest create =
            HttpRequest.newBuilder(
                    URI.create("http://127.0.0.1:" + started.group(1) + "/api/order/create"))
                .header("Content-Type", "application/json")
                .POST(HttpRequest.BodyPublishers.ofString("{\"productId\": 1, \"quantity\": 3}"))
                .build();
        HttpClient.newHttpClient().sendAsync(create, HttpResponse.BodyHandlers.discarding());
        try (Socket publish = mute.accept()) {
          String head = "POST /v1/topics/orders/messages";
          assertThat(publish.getInputStream().readNBytes(head.length())).asString().isEqualTo(head);
        }
      } finally {
        service.destroyForcibly().waitFor();
      }
    }
  }
}
