package example.orders;

import java.math.BigDecimal;

record Order(String orderNo, long productId, int quantity, BigDecimal amount, Status status) {
  enum Status {
    PENDING,
    PAID,
    CANCELLED
  }
}
