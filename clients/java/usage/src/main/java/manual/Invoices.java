package manual;

import io.laterq.client.Message;
import io.laterq.spring.LaterqListener;
import io.laterq.spring.LaterqTemplate;
import java.time.Duration;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;

@Service
class Invoices {
  private final JdbcClient db;
  private final LaterqTemplate laterq;

  Invoices(JdbcClient db, LaterqTemplate laterq) {
    this.db = db;
    this.laterq = laterq;
  }

  @Transactional
  void issue(Invoice invoice) {
    db.sql("insert into invoices values (?, 'OPEN')").param(invoice.number()).update();
    Message overdue = laterq.message(invoice).key(invoice.number()).delay(Duration.ofDays(14));
    laterq.sendAfterCommit("invoices", overdue);
  }

  @Transactional
  void pay(String number) {
    db.sql("update invoices set state = 'PAID' where number = ?").param(number).update();
    laterq.cancelAfterCommit("invoices", number);
  }

  @Transactional
  @LaterqListener(topic = "invoices", group = "overdue", maxAttempts = "4", backoff = "1m, 10m")
  void markOverdue(Invoice invoice) {
    db.sql("update invoices set state = 'OVERDUE' where number = ? and state = 'OPEN'")
        .param(invoice.number())
        .update();
  }

  String state(String number) {
    return db.sql("select state from invoices where number = ?")
        .param(number)
        .query(String.class)
        .single();
  }
}
