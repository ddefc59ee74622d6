package example.orders;

import static java.util.Objects.requireNonNull;

import java.util.UUID;
import org.junit.jupiter.api.Tag;
import org.springframework.test.annotation.DirtiesContext;
import org.springframework.test.context.DynamicPropertyRegistry;
import org.springframework.test.context.DynamicPropertySource;

/** Runs in a schema of its own on the server in POSTGRES_JDBC_URL. */
@Tag("postgres")
@DirtiesContext
class PostgresTest extends OrderRules {
  private static final String SCHEMA = "orders_" + UUID.randomUUID().toString().replace("-", "");

  @DynamicPropertySource
  static void usePostgres(DynamicPropertyRegistry properties) {
    String server = requireNonNull(System.getenv("POSTGRES_JDBC_URL"), "set POSTGRES_JDBC_URL");
    properties.add("spring.datasource.url", () -> server + "&currentSchema=" + SCHEMA);
    properties.add(
        "spring.datasource.hikari.connection-init-sql",
        () -> "create schema if not exists " + SCHEMA);
  }

  @Override
  String blockedSessionsQuery() {
    return """
    select count(*) from pg_stat_activity
    where wait_event_type = 'Lock' and query like 'update orders set status%'\
    """;
  }
}
