package example.orders;

import java.math.BigDecimal;
import java.time.OffsetDateTime;

record Order(
    String orderNo,
    long productId,
    int quantity,
    BigDecimal amount,
    Status status,
    OffsetDateTime createdAt) {
  enum Status {
    PENDING,
    PAID,
    CANCELLED
  }
}
