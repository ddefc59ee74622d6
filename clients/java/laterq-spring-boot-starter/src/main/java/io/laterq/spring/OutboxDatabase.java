package io.laterq.spring;

import io.laterq.spring.LaterqProperties.Outbox.SchemaMode;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Function;
import javax.sql.DataSource;
import org.springframework.core.io.ClassPathResource;
import org.springframework.dao.DataAccessException;
import org.springframework.jdbc.datasource.ConnectionHolder;
import org.springframework.jdbc.datasource.init.ScriptUtils;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** The application's database: its connections, its clock, and the outbox's schema in it. */
final class OutboxDatabase {
  private static final List<String> TABLES =
      List.of("laterq_outbox", "laterq_outbox_relay", "laterq_outbox_late");
  private static final int SCRIPT_TRIES = 5;

  private enum Dialect {
    MYSQL,
    POSTGRESQL,
    H2
  }

  private final DataSource source;
  private final Dialect dialect;

  OutboxDatabase(DataSource source) {
    this.source = source;
    dialect = read(OutboxDatabase::dialectOf);
  }

  DataSource source() {
    return source;
  }

  /** SQL for the time in milliseconds. It is the one clock that all instances share. */
  String now() {
    return switch (dialect) {
      case MYSQL -> "(timestampdiff(microsecond, '1970-01-01', utc_timestamp(3)) div 1000)";
      case POSTGRESQL -> "cast(extract(epoch from statement_timestamp()) * 1000 as bigint)";
      // Its own clock stands still during a transaction.
      case H2 -> Long.toString(System.currentTimeMillis());
    };
  }

  /** Creates the tables if they are missing and that is allowed. */
  void prepare(SchemaMode mode) {
    boolean mayCreate =
        mode == SchemaMode.ALWAYS || (mode == SchemaMode.EMBEDDED && dialect == Dialect.H2);
    ClassPathResource script =
        new ClassPathResource(
            dialect == Dialect.MYSQL ? "schema-mysql.sql" : "schema-postgresql.sql", getClass());
    // Instances that start together can fail each other's script.
    for (int tries = 0; ; tries++) {
      try {
        if (tries > 0) {
          write(sql -> ScriptUtils.executeSqlScript(sql.connection(), script));
        }
        TABLES.forEach(
            table -> read(sql -> sql.query("select 1 from " + table + " where 1 = 0", row -> 1)));
        return;
      } catch (DataAccessException e) {
        if (!mayCreate || tries == SCRIPT_TRIES) {
          throw new IllegalStateException(
              "the tables of laterq's outbox are missing, and "
                  + (mayCreate
                      ? "cannot be created"
                      : "laterq.outbox.initialize-schema rules out creating them")
                  + "; run the script "
                  + script.getPath()
                  + " from the starter's jar",
              e);
        }
      }
    }
  }

  /** Reads what is committed, on a connection of its own. */
  <T> T read(Function<Sql, T> work) {
    try (Connection connection = source.getConnection()) {
      try {
        return work.apply(new Sql(connection));
      } finally {
        if (!connection.getAutoCommit()) {
          connection.rollback();
        }
      }
    } catch (SQLException e) {
      throw Sql.failure(e);
    }
  }

  /** Works on the connection that the thread holds, or else reads on one of its own. */
  <T> T join(Function<Sql, T> work) {
    return TransactionSynchronizationManager.getResource(source) instanceof ConnectionHolder held
            && TransactionCalls.inTransaction()
        ? work.apply(new Sql(held.getConnection()))
        : read(work);
  }

  void write(Consumer<Sql> work) {
    commit(
        sql -> {
          work.accept(sql);
          return null;
        });
  }

  /** Works in a transaction of its own. */
  <T> T commit(Function<Sql, T> work) {
    try (Connection connection = source.getConnection()) {
      boolean autoCommit = connection.getAutoCommit();
      connection.setAutoCommit(false);
      try {
        Sql sql = new Sql(connection);
        if (dialect != Dialect.H2) {
          // Above this level, MySQL's gap locks would hold up the application's inserts.
          sql.update("set transaction isolation level read committed");
        }
        T result = work.apply(sql);
        connection.commit();
        return result;
      } catch (RuntimeException | Error e) {
        connection.rollback();
        throw e;
      } finally {
        connection.setAutoCommit(autoCommit);
      }
    } catch (SQLException e) {
      throw Sql.failure(e);
    }
  }

  private static Dialect dialectOf(Sql sql) {
    try {
      String product = sql.connection().getMetaData().getDatabaseProductName();
      return switch (product) {
        case "MySQL", "MariaDB" -> Dialect.MYSQL;
        case "PostgreSQL" -> Dialect.POSTGRESQL;
        case "H2" -> Dialect.H2;
        default ->
            throw new IllegalStateException(
                "laterq's outbox needs MySQL, MariaDB, PostgreSQL or H2, not "
                    + product
                    + "; set laterq.outbox.enabled=false to do without it");
      };
    } catch (SQLException e) {
      throw Sql.failure(e);
    }
  }
}
