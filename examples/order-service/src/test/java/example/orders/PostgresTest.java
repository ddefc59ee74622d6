package example.orders;

import static java.util.Objects.requireNonNull;

import java.net.URI;
import java.util.UUID;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Tag;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.test.annotation.DirtiesContext;
import org.springframework.test.context.DynamicPropertyRegistry;
import org.springframework.test.context.DynamicPropertySource;

/** Runs in a schema of its own on the server in POSTGRES_URL. */
@Tag("postgres")
@DirtiesContext
class PostgresTest extends OrderRules {
  private static final String SCHEMA = "orders_" + UUID.randomUUID().toString().replace("-", "");

  @DynamicPropertySource
  static void usePostgres(DynamicPropertyRegistry properties) {
    URI server = URI.create(requireNonNull(System.getenv("POSTGRES_URL"), "set POSTGRES_URL"));
    String url =
        "jdbc:postgresql://%s:%d%s?user=%s&currentSchema=%s"
            .formatted(
                server.getHost(),
                server.getPort(),
                server.getPath(),
                server.getRawUserInfo().replace(":", "&password="),
                SCHEMA);
    properties.add("spring.datasource.url", () -> url);
    properties.add(
        "spring.datasource.hikari.connection-init-sql",
        () -> "create schema if not exists " + SCHEMA);
  }

  @AfterAll
  static void dropTheSchema(@Autowired JdbcClient db) {
    db.sql("drop schema " + SCHEMA + " cascade").update();
  }

  @Override
  String blockedSessionsQuery() {
    return """
    select count(*) from pg_stat_activity
    where wait_event_type = 'Lock' and query like 'update orders set status%'\
    """;
  }
}
