package io.laterq.spring;

import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import org.springframework.jdbc.UncategorizedSQLException;

/**
 * Statements on one connection. Unlike a JdbcTemplate, it never joins the thread's transaction by
 * itself. An argument that is a collection fills as many marks as it has items.
 */
record Sql(Connection connection) {
  /** Reads the row that the cursor is on. */
  interface Reader<T> {
    T read(ResultSet row) throws SQLException;
  }

  /** Such as {@code (?, ?, ?)}. */
  static String marks(Collection<?> items) {
    return "(" + String.join(", ", Collections.nCopies(items.size(), "?")) + ")";
  }

  int update(String sql, Object... arguments) {
    try (PreparedStatement statement = connection.prepareStatement(sql)) {
      return bind(statement, arguments).executeUpdate();
    } catch (SQLException e) {
      throw failure(e);
    }
  }

  <T> List<T> query(String sql, Reader<T> reader, Object... arguments) {
    try (PreparedStatement statement = connection.prepareStatement(sql);
        ResultSet rows = bind(statement, arguments).executeQuery()) {
      List<T> all = new ArrayList<>();
      while (rows.next()) {
        all.add(reader.read(rows));
      }
      return all;
    } catch (SQLException e) {
      throw failure(e);
    }
  }

  static RuntimeException failure(SQLException cause) {
    return new UncategorizedSQLException("laterq's outbox", null, cause);
  }

  private static PreparedStatement bind(PreparedStatement statement, Object[] arguments)
      throws SQLException {
    int mark = 1;
    for (Object argument : arguments) {
      for (Object value :
          argument instanceof Collection<?> items ? items : Collections.singleton(argument)) {
        statement.setObject(mark++, value);
      }
    }
    return statement;
  }
}
