package example.orders;

import static org.springframework.http.HttpStatus.BAD_REQUEST;
import static org.springframework.http.HttpStatus.CONFLICT;
import static org.springframework.http.HttpStatus.NOT_FOUND;

import io.laterq.spring.LaterqListener;
import java.math.BigDecimal;
import java.util.UUID;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.web.server.ResponseStatusException;

/** The life of an order. A timer may fire late or twice, so each listener asks the database. */
@Service
@Transactional
class OrderService {
  // The first attempt and three retries; then the message is a dead letter.
  private static final String ATTEMPTS = "4";
  private static final String BACKOFF = "1m, 2m, 4m";

  private final OrderRepository orders;
  private final OrderTimers timers;
  private final Notifier notifier;

  OrderService(OrderRepository orders, OrderTimers timers, Notifier notifier) {
    this.orders = orders;
    this.timers = timers;
    this.notifier = notifier;
  }

  Order create(long productId, int quantity) {
    BigDecimal price =
        orders
            .price(productId)
            .orElseThrow(() -> new ResponseStatusException(NOT_FOUND, "no such product"));
    if (!orders.addStock(productId, -quantity)) {
      throw new ResponseStatusException(CONFLICT, "quantity: is more than the stock");
    }
    BigDecimal amount = price.multiply(BigDecimal.valueOf(quantity));
    String orderNo = UUID.randomUUID().toString();
    Order order = new Order(orderNo, productId, quantity, amount, Order.Status.PENDING);
    orders.insert(order);
    timers.start(orderNo);
    return order;
  }

  /** A repeated payment notice changes nothing, and gets the same answer. */
  Order pay(String orderNo, BigDecimal payAmount) {
    BigDecimal amount = get(orderNo).amount();
    if (amount.compareTo(payAmount) != 0) {
      throw new ResponseStatusException(BAD_REQUEST, "payAmount: must be " + amount);
    }
    if (orders.close(orderNo, Order.Status.PAID)) {
      timers.cancel(orderNo);
    }
    Order order = get(orderNo);
    if (order.status() == Order.Status.CANCELLED) {
      throw new ResponseStatusException(
          CONFLICT, "the order was not paid in time, and is cancelled");
    }
    return order;
  }

  Order get(String orderNo) {
    return orders
        .find(orderNo)
        .orElseThrow(() -> new ResponseStatusException(NOT_FOUND, "no such order"));
  }

  @LaterqListener(
      topic = OrderTimers.TOPIC,
      group = OrderTimers.REMINDER,
      tags = OrderTimers.REMINDER,
      maxAttempts = ATTEMPTS,
      backoff = BACKOFF)
  void remind(String orderNo) {
    if (orders.markReminded(orderNo)) {
      notifier.remind(orderNo);
    }
  }

  @LaterqListener(
      topic = OrderTimers.TOPIC,
      group = OrderTimers.TIMEOUT,
      tags = OrderTimers.TIMEOUT,
      maxAttempts = ATTEMPTS,
      backoff = BACKOFF)
  void cancelIfUnpaid(String orderNo) {
    if (orders.close(orderNo, Order.Status.CANCELLED)) {
      Order order = get(orderNo);
      orders.addStock(order.productId(), order.quantity());
      notifier.cancelled(orderNo);
    }
  }
}
