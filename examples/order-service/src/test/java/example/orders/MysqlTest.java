package example.orders;

import org.junit.jupiter.api.Tag;
import org.springframework.test.annotation.DirtiesContext;
import org.springframework.test.context.DynamicPropertyRegistry;
import org.springframework.test.context.DynamicPropertySource;

@Tag("mysql")
@DirtiesContext
class MysqlTest extends OrderRules {
  @DynamicPropertySource
  static void useMysql(DynamicPropertyRegistry properties) {
    String url = Shop.newDatabase();
    properties.add("spring.datasource.url", () -> url);
  }

  @Override
  String blockedSessionsQuery() {
    return "select count(*) from performance_schema.data_lock_waits";
  }
}
