package example.orders;

import static java.util.Objects.requireNonNull;
import static org.awaitility.Awaitility.await;

import com.jayway.jsonpath.JsonPath;
import java.io.IOException;
import java.io.InputStream;
import java.net.HttpURLConnection;
import java.net.Proxy;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.jdbc.datasource.SingleConnectionDataSource;

/** The service as a process of its own, on a new MySQL database, with plenty of stock. */
final class Shop implements AutoCloseable {
  static final int STOCK = 1_000_000;

  private static final Pattern STARTED = Pattern.compile("Tomcat started on port (\\d+) ");
  private static final int FIRST_PRODUCT = 100;

  private final SingleConnectionDataSource database =
      new SingleConnectionDataSource(newDatabase(), true);
  final JdbcClient db = JdbcClient.create(database);
  private final List<String> command = new ArrayList<>();
  private final Path log = Files.createTempFile("order-service-", ".log");
  private Process process;
  private volatile String api;

  /** Each customer gets a product of their own. The options are the JVM's. */
  Shop(String brokerUrl, int customers, String... options) throws IOException {
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(List.of(options));
    command.addAll(
        List.of("-cp", System.getProperty("java.class.path"), OrderApplication.class.getName()));
    command.addAll(
        List.of(
            "--server.port=0",
            "--laterq.url=" + brokerUrl,
            "--spring.datasource.url=" + database.getUrl()));
    start();
    for (int customer = 0; customer < customers; customer++) {
      db.sql("insert into products values (?, 19.90, ?)")
          .params(FIRST_PRODUCT + customer, STOCK)
          .update();
    }
  }

  /** The URL of a database on the server in MYSQL_JDBC_URL, which the first connection creates. */
  static String newDatabase() {
    String name = "orders_" + UUID.randomUUID().toString().replace("-", "");
    return requireNonNull(System.getenv("MYSQL_JDBC_URL"), "set MYSQL_JDBC_URL")
        .replace("/?", "/" + name + "?createDatabaseIfNotExist=true&");
  }

  void start() throws IOException {
    process =
        new ProcessBuilder(command).redirectErrorStream(true).redirectOutput(log.toFile()).start();
    try {
      await()
          .atMost(Duration.ofMinutes(5))
          .until(() -> !process.isAlive() || STARTED.matcher(log()).find());
    } catch (RuntimeException e) {
      kill();
      throw e;
    }
    Matcher started = STARTED.matcher(log());
    if (!started.find()) {
      throw new IllegalStateException("the service did not start:\n" + log());
    }
    api = "http://127.0.0.1:" + started.group(1) + "/api/order/";
  }

  void kill() {
    process.destroyForcibly().onExit().join();
  }

  /** Orders one item, and gives the order's number. */
  String create(int customer) throws IOException {
    return JsonPath.read(
        post("create", "{\"productId\": %d, \"quantity\": 1}".formatted(FIRST_PRODUCT + customer)),
        "orderNo");
  }

  void pay(String orderNo) throws IOException {
    post("pay/" + orderNo + "?payAmount=19.90", "");
  }

  /** The items that are not in stock. */
  long itemsHeld() {
    return count(
        "select sum(%d - stock) from products where id >= %d".formatted(STOCK, FIRST_PRODUCT));
  }

  long count(String query) {
    return db.sql(query).query(Long.class).single();
  }

  @Override
  public void close() throws IOException {
    kill();
    database.destroy();
    Files.delete(log);
  }

  private String log() throws IOException {
    return Files.readString(log, StandardCharsets.ISO_8859_1);
  }

  /** Throws for any answer but a success. */
  private String post(String path, String json) throws IOException {
    HttpURLConnection request =
        (HttpURLConnection) URI.create(api + path).toURL().openConnection(Proxy.NO_PROXY);
    request.setRequestProperty("Content-Type", "application/json");
    request.setDoOutput(true);
    request.getOutputStream().write(json.getBytes(StandardCharsets.UTF_8));
    try (InputStream answer = request.getInputStream()) {
      return new String(answer.readAllBytes(), StandardCharsets.UTF_8);
    }
  }
}
