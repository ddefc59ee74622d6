package manual;

import static java.util.Objects.requireNonNull;

import java.util.UUID;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Tag;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DriverManagerDataSource;

/**
 * Runs the outbox's rules on each database, in a new schema of the server that a variable names.
 */
class OutboxDatabasesTest {
  private static final String SCHEMA = "outbox_" + UUID.randomUUID().toString().replace("-", "");

  @Nested
  class H2 extends OutboxRules {
    @Override
    String jdbcUrl() {
      return "jdbc:h2:mem:" + name;
    }
  }

  @Nested
  @Tag("mysql")
  class Mysql extends OutboxRules {
    @Override
    String jdbcUrl() {
      return withSchema("MYSQL_JDBC_URL").replace("/?", "/" + SCHEMA + "?");
    }
  }

  @Nested
  @Tag("mariadb")
  class Mariadb extends OutboxRules {
    @Override
    String jdbcUrl() {
      return withSchema("MARIADB_JDBC_URL").replace("/?", "/" + SCHEMA + "?");
    }
  }

  @Nested
  @Tag("postgres")
  class Postgres extends OutboxRules {
    @Override
    String jdbcUrl() {
      return withSchema("POSTGRES_JDBC_URL") + "&currentSchema=" + SCHEMA;
    }
  }

  private static String withSchema(String variable) {
    String url = requireNonNull(System.getenv(variable), "set " + variable);
    new JdbcTemplate(new DriverManagerDataSource(url))
        .execute("create schema if not exists " + SCHEMA);
    return url;
  }
}
