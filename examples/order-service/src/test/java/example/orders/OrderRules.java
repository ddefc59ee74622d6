package example.orders;

import static example.orders.Order.Status.CANCELLED;
import static example.orders.Order.Status.PAID;
import static example.orders.Order.Status.PENDING;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.time.Duration.ofMinutes;
import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import com.jayway.jsonpath.JsonPath;
import io.laterq.client.Message;
import io.laterq.client.MessageFilter;
import io.laterq.client.MessageInfo;
import io.laterq.spring.LaterqTemplate;
import io.laterq.spring.test.AutoConfigureLaterq;
import io.laterq.spring.test.LaterqTestClock;
import java.math.BigDecimal;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.boot.webmvc.test.autoconfigure.AutoConfigureMockMvc;
import org.springframework.context.annotation.Import;
import org.springframework.http.HttpStatus;
import org.springframework.http.MediaType;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.test.web.servlet.assertj.MockMvcTester;
import org.springframework.test.web.servlet.assertj.MvcTestResult;
import org.springframework.web.server.ResponseStatusException;

/** The rules of the shop, against a real broker. A subclass picks the database. */
@SpringBootTest(properties = "orders.h2-file=mem:orders")
@AutoConfigureMockMvc
@AutoConfigureLaterq
@Import(RecordingNotifier.class)
@Timeout(180)
abstract class OrderRules {
  private static final int STOCK = 100;

  @Autowired MockMvcTester http;
  @Autowired JdbcClient db;
  @Autowired LaterqTemplate laterq;
  @Autowired LaterqTestClock clock;
  @Autowired OrderService service;
  @Autowired DeadLetterAlarm alarm;
  @Autowired RecordingNotifier notices;

  @AutoClose("shutdown")
  final ExecutorService threads = Executors.newCachedThreadPool();

  long product;

  @BeforeEach
  void addAProduct() {
    product = db.sql("select max(id) + 1 from products").query(Long.class).single();
    db.sql("insert into products values (?, 19.90, ?)").params(product, STOCK).update();
  }

  @Test
  void anUnpaidOrderIsRemindedAtTenMinutesAndCancelledAtThirty() {
    String order = create();
    assertThat(stock()).isEqualTo(STOCK - 2);

    clock.advance(ofMinutes(9));
    assertThat(notices.about(order)).isEmpty();
    clock.advance(ofMinutes(1));
    assertThat(notices.about(order)).containsExactly("reminder");
    clock.advance(ofMinutes(19));
    assertThat(status(order)).isEqualTo(PENDING);
    clock.advance(ofMinutes(1));

    assertThat(http.get().uri("/api/order/" + order))
        .bodyJson()
        .extractingPath("status")
        .isEqualTo("CANCELLED");
    assertThat(stock()).isEqualTo(STOCK);
    assertThat(pay(order, "39.80")).hasStatus(409);
  }

  @Test
  void paymentCancelsBothTimers() {
    String order = create();
    assertThat(timerStates(order))
        .containsExactly(MessageInfo.State.SCHEDULED, MessageInfo.State.SCHEDULED);

    assertThat(pay(order, "39.8"))
        .hasStatusOk()
        .bodyJson()
        .extractingPath("status")
        .isEqualTo("PAID");
    assertThat(pay(order, "39.80")).hasStatusOk();

    assertThat(timerStates(order))
        .containsExactly(MessageInfo.State.CANCELLED, MessageInfo.State.CANCELLED);
    // Even if they had been too late to cancel:
    fire(order, OrderTimers.REMINDER, 1);
    fire(order, OrderTimers.TIMEOUT, 1);
    assertThat(status(order)).isEqualTo(PAID);
    assertThat(notices.about(order)).isEmpty();
    assertThat(stock()).isEqualTo(STOCK - 2);
  }

  @Test
  void badRequestsChangeNothing() {
    String order = create();
    for (String amount : List.of("39.79", "39.801", "-39.80", "1e999999999", "all", "")) {
      assertThat(pay(order, amount)).hasStatus(400).bodyText().contains("payAmount");
    }
    assertThat(pay("unknown", "39.80")).hasStatus(404);
    assertThat(create(product, STOCK)).hasStatus(409);
    assertThat(create(-1, 1)).hasStatus(404);
    for (Object quantity : List.of(0, -1, 1.5, "null")) {
      assertThat(create(product, quantity)).hasStatus(400);
    }
    assertThat(status(order)).isEqualTo(PENDING);
    assertThat(stock()).isEqualTo(STOCK - 2);
  }

  @Test
  void repeatedTimersActOnce() {
    String order = create();
    fire(order, OrderTimers.REMINDER, 20);
    fire(order, OrderTimers.TIMEOUT, 20);
    clock.advance(ofMinutes(30));

    assertThat(notices.about(order)).containsExactly("reminder", "cancelled");
    assertThat(stock()).isEqualTo(STOCK);
  }

  @Test
  void aFailureIsRetriedThreeTimesWithGrowingWaitsAndThenRaisesOneAlarm() {
    String order = create();
    notices.duringCancel.put(
        order,
        () -> {
          throw new IllegalStateException("no signal");
        });
    clock.advance(ofMinutes(30));
    int attempts = 1;
    for (int minutes : List.of(1, 2, 4)) {
      // The broker adds up to a tenth to each wait.
      clock.advance(ofMinutes(minutes).multipliedBy(6).dividedBy(10));
      assertThat(notices.about(order)).filteredOn("cancelled"::equals).hasSize(attempts);
      clock.advance(ofMinutes(minutes).multipliedBy(5).dividedBy(10));
      assertThat(notices.about(order)).filteredOn("cancelled"::equals).hasSize(++attempts);
    }
    clock.advance(Duration.ofDays(1));
    alarm.check();
    alarm.check();

    assertThat(notices.about(order))
        .filteredOn(notice -> !notice.equals("reminder"))
        .containsExactly(
            "cancelled",
            "cancelled",
            "cancelled",
            "cancelled",
            "alarm: java.lang.IllegalStateException: no signal");
    assertThat(status(order)).isEqualTo(PENDING);
    assertThat(stock()).isEqualTo(STOCK - 2);

    notices.duringCancel.remove(order);
    assertThat(laterq.topic(OrderTimers.TOPIC).group(OrderTimers.TIMEOUT).redriveAll()).isOne();
    clock.awaitListeners();
    assertThat(status(order)).isEqualTo(CANCELLED);
    assertThat(stock()).isEqualTo(STOCK);
  }

  @Test
  void paymentRacingTheTimeoutHasOneWinner() throws Exception {
    int paid = 0;
    for (int round = 0; round < STOCK / 2; round++) {
      String order = create();
      CyclicBarrier together = new CyclicBarrier(2);
      Future<?> timeout =
          threads.submit(
              () -> {
                together.await();
                service.cancelIfUnpaid(order);
                return null;
              });
      together.await();
      boolean paymentWon = paysDirectly(order);
      timeout.get();

      paid += paymentWon ? 1 : 0;
      assertThat(status(order)).isEqualTo(paymentWon ? PAID : CANCELLED);
      assertThat(notices.about(order).contains("cancelled")).isNotEqualTo(paymentWon);
      assertThat(stock()).isEqualTo(STOCK - 2 * paid);
    }
  }

  @Test
  void aPaymentThatMeetsAnUncommittedCancellationLoses() {
    String order = create();
    CompletableFuture<MvcTestResult> payment = new CompletableFuture<>();
    notices.duringCancel.put(
        order,
        () -> {
          payment.completeAsync(() -> pay(order, "39.80"), threads);
          await()
              .forever()
              .until(() -> db.sql(blockedSessionsQuery()).query(Long.class).single() > 0);
        });
    clock.advance(ofMinutes(30));

    assertThat(payment.join()).hasStatus(409);
    assertThat(status(order)).isEqualTo(CANCELLED);
    assertThat(stock()).isEqualTo(STOCK);
  }

  @Test
  void theServiceDescribesItselfAndIsHealthy() {
    assertThat(http.get().uri("/v3/api-docs"))
        .bodyText()
        .contains("/api/order/create", "/api/order/pay/{orderNo}", "payAmount");
    assertThat(http.get().uri("/swagger-ui/index.html")).hasStatusOk();
    assertThat(http.get().uri("/actuator/health")).hasStatusOk();
  }

  /** Counts the sessions that wait to change an order's status. */
  abstract String blockedSessionsQuery();

  private String create() {
    MvcTestResult created = create(product, 2);
    assertThat(created).hasStatusOk().bodyJson().extractingPath("status").isEqualTo("PENDING");
    return JsonPath.read(
        new String(created.getResponse().getContentAsByteArray(), UTF_8), "orderNo");
  }

  private MvcTestResult create(long productId, Object quantity) {
    String json = "{\"productId\": %s, \"quantity\": %s}".formatted(productId, quantity);
    return http.post()
        .uri("/api/order/create")
        .contentType(MediaType.APPLICATION_JSON)
        .content(json)
        .exchange();
  }

  private MvcTestResult pay(String order, String amount) {
    return http.post().uri("/api/order/pay/{order}?payAmount={amount}", order, amount).exchange();
  }

  /** Past HTTP, whose overhead would let the timeout win every race. */
  private boolean paysDirectly(String order) {
    try {
      return service.pay(order, new BigDecimal("39.80")).status() == PAID;
    } catch (ResponseStatusException e) {
      assertThat(e.getStatusCode()).isEqualTo(HttpStatus.CONFLICT);
      return false;
    }
  }

  private void fire(String order, String tag, int times) {
    laterq
        .topic(OrderTimers.TOPIC)
        .sendBatch(Collections.nCopies(times, Message.text(order).tag(tag)));
    clock.awaitListeners();
  }

  private List<MessageInfo.State> timerStates(String order) {
    clock.awaitListeners();
    return laterq
        .topic(OrderTimers.TOPIC)
        .messages(MessageFilter.all().key(order))
        .map(MessageInfo::state)
        .toList();
  }

  private Order.Status status(String order) {
    return service.get(order).status();
  }

  private int stock() {
    return db.sql("select stock from products where id = ?")
        .param(product)
        .query(Integer.class)
        .single();
  }
}
