package example.orders;

import java.math.BigDecimal;
import java.util.Optional;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.stereotype.Repository;

/** Each change that may race is one conditional update, so the database picks the winner. */
@Repository
class OrderRepository {
  private final JdbcClient db;

  OrderRepository(JdbcClient db) {
    this.db = db;
  }

  Optional<BigDecimal> price(long productId) {
    return db.sql("select price from products where id = ?")
        .param(productId)
        .query(BigDecimal.class)
        .optional();
  }

  /** False if the stock would fall below zero. */
  boolean addStock(long productId, int change) {
    return updates(
        "update products set stock = stock + ? where id = ? and stock + ? >= 0",
        change,
        productId,
        change);
  }

  void insert(Order order) {
    db.sql(
            """
            insert into orders (order_no, product_id, quantity, amount, status, created_at)
            values (:orderNo, :productId, :quantity, :amount, 'PENDING', current_timestamp)\
            """)
        .paramSource(order)
        .update();
  }

  Optional<Order> find(String orderNo) {
    return db.sql("select * from orders where order_no = ?")
        .param(orderNo)
        .query(Order.class)
        .optional();
  }

  /** True for the one caller that ends the pending order. */
  boolean close(String orderNo, Order.Status status) {
    return updates(
        "update orders set status = ? where order_no = ? and status = 'PENDING'",
        status.name(),
        orderNo);
  }

  /** True for the one caller that may remind of the pending order. */
  boolean markReminded(String orderNo) {
    return updates(
        "update orders set reminded = true where order_no = ? and status = 'PENDING' and not"
            + " reminded",
        orderNo);
  }

  private boolean updates(String sql, Object... values) {
    return db.sql(sql).params(values).update() == 1;
  }
}
