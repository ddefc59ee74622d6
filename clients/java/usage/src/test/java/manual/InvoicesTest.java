package manual;

import static org.assertj.core.api.Assertions.assertThat;

import io.laterq.spring.test.AutoConfigureLaterq;
import io.laterq.spring.test.LaterqTestClock;
import java.math.BigDecimal;
import java.time.Duration;
import java.time.LocalDate;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;

@SpringBootTest
@AutoConfigureLaterq
class InvoicesTest {
  @Autowired Invoices invoices;
  @Autowired LaterqTestClock clock;

  @Test
  void anUnpaidInvoiceIsOverdueAfterTwoWeeks() {
    invoices.issue(new Invoice("R-1", BigDecimal.TEN, LocalDate.now()));
    clock.advance(Duration.ofDays(13));
    assertThat(invoices.state("R-1")).isEqualTo("OPEN");
    clock.advance(Duration.ofDays(1));
    assertThat(invoices.state("R-1")).isEqualTo("OVERDUE");
  }
}
