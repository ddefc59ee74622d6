package example.orders;

class EmbeddedDatabaseTest extends OrderRules {
  @Override
  String blockedSessionsQuery() {
    return """
    select count(*) from information_schema.sessions
    where blocker_id is not null and executing_statement like 'update orders set status%'\
    """;
  }
}
