package example.orders;

import io.swagger.v3.oas.annotations.Operation;
import java.math.BigDecimal;
import org.springframework.http.HttpStatus;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.RequestMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.server.ResponseStatusException;

@RestController
@RequestMapping("/api/order")
class OrderController {
  private final OrderService orders;

  OrderController(OrderService orders) {
    this.orders = orders;
  }

  record NewOrder(Long productId, Integer quantity) {}

  @Operation(summary = "Create an order, and hold its stock for 30 minutes")
  @PostMapping("/create")
  Order create(@RequestBody NewOrder order) {
    if (order.productId() == null || order.quantity() == null || order.quantity() < 1) {
      throw new ResponseStatusException(
          HttpStatus.BAD_REQUEST, "give a productId, and a quantity of 1 or more");
    }
    return orders.create(order.productId(), order.quantity());
  }

  @Operation(summary = "Pay an order's exact amount")
  @PostMapping("/pay/{orderNo}")
  Order pay(@PathVariable String orderNo, @RequestParam BigDecimal payAmount) {
    return orders.pay(orderNo, payAmount);
  }

  @Operation(summary = "Show an order")
  @GetMapping("/{orderNo}")
  Order get(@PathVariable String orderNo) {
    return orders.get(orderNo);
  }
}
