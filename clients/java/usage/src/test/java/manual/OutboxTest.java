package manual;

import static java.nio.charset.StandardCharsets.UTF_8;
import static manual.Observations.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import brave.Tracing;
import brave.handler.MutableSpan;
import brave.handler.SpanHandler;
import brave.propagation.TraceContext;
import io.laterq.client.DeadLetter;
import io.laterq.client.Delivery;
import io.laterq.client.IfExists;
import io.laterq.client.LaterqClient;
import io.laterq.client.Message;
import io.laterq.client.MessageFilter;
import io.laterq.client.MessageInfo;
import io.laterq.spring.LaterqBodyConverter;
import io.laterq.spring.LaterqListener;
import io.laterq.spring.LaterqOutbox;
import io.laterq.spring.LaterqTemplate;
import io.laterq.test.TestBroker;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.binder.MeterBinder;
import io.micrometer.core.instrument.observation.DefaultMeterObservationHandler;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import io.micrometer.observation.Observation;
import io.micrometer.observation.ObservationHandler;
import io.micrometer.observation.ObservationRegistry;
import io.micrometer.tracing.Tracer;
import io.micrometer.tracing.brave.bridge.BraveCurrentTraceContext;
import io.micrometer.tracing.brave.bridge.BravePropagator;
import io.micrometer.tracing.brave.bridge.BraveTracer;
import io.micrometer.tracing.handler.DefaultTracingObservationHandler;
import io.micrometer.tracing.handler.PropagatingReceiverTracingObservationHandler;
import io.micrometer.tracing.handler.PropagatingSenderTracingObservationHandler;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.IntStream;
import javax.sql.DataSource;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.context.ApplicationContext;
import org.springframework.core.io.ClassPathResource;
import org.springframework.dao.DataAccessException;
import org.springframework.jdbc.datasource.DriverManagerDataSource;
import org.springframework.jdbc.datasource.init.ResourceDatabasePopulator;
import org.springframework.jdbc.support.JdbcTransactionManager;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.support.TransactionTemplate;

/** The outbox's setup and reporting, which are the same on every database. */
class OutboxTest extends OutboxFixture {
  static class Limited {
    @LaterqListener(topic = TOPIC, group = "limited", tenantRate = "5")
    void on(String body) {}
  }

  @Override
  String jdbcUrl() {
    return "jdbc:h2:mem:" + name;
  }

  @Test
  void withoutItsTablesACommitFailsAndTheStartNamesTheScript() {
    db.sql("drop table laterq_outbox").update();
    Runnable order =
        () -> {
          db.sql("insert into tickets (id) values ('1')").update();
          laterq.sendAfterCommit(TOPIC, timer("k"));
        };
    assertThatThrownBy(() -> commit(order)).isInstanceOf(DataAccessException.class);
    assertThat(db.sql("select id from tickets").query().listOfRows()).isEmpty();

    String never = "laterq.outbox.initialize-schema=never";
    String script = "io/laterq/spring/schema-postgresql.sql";
    assertThatThrownBy(() -> instance(context -> {}, never)).hasMessageContaining(script);
    new ResourceDatabasePopulator(new ClassPathResource(script)).execute(database);
    instance(context -> {}, never);
    commit(order);
    assertThat(forwarded()).containsExactly("k");
  }

  @Test
  void aTransactionOnAnotherDatabaseIsRefused() {
    DataSource second = new DriverManagerDataSource("jdbc:h2:mem:");
    assertThatThrownBy(
            () ->
                instance(context -> context.registerBean("second", DataSource.class, () -> second)))
        .hasMessageContaining("laterq.outbox.data-source");

    ApplicationContext other =
        instance(
            context -> {
              context.registerBean("second", DataSource.class, () -> second);
              context.registerBean(
                  "foreign",
                  JdbcTransactionManager.class,
                  () -> new JdbcTransactionManager(second));
            },
            "laterq.outbox.data-source=dataSource");
    TransactionTemplate foreign =
        new TransactionTemplate(other.getBean("foreign", PlatformTransactionManager.class));
    assertThatIllegalStateException()
        .isThrownBy(
            () ->
                foreign.execute(
                    status ->
                        other.getBean(LaterqTemplate.class).sendAfterCommit(TOPIC, timer("k"))))
        .withMessageContaining("cannot commit with this transaction");
  }

  @Test
  void theApplicationsOwnTemplateUsesTheOutbox() {
    broker.kill();
    instance(
            context ->
                context.registerBean(
                    LaterqTemplate.class,
                    () ->
                        new LaterqTemplate(
                            context.getBean(LaterqClient.class),
                            context.getBean(LaterqBodyConverter.class))))
        .getBean(LaterqTemplate.class)
        .sendAfterCommit(TOPIC, timer("k"));
    assertThat(outbox.status().waiting()).isOne();
  }

  @Test
  void aCallFromAnEntitysCallbackIsPartOfTheCommit() {
    ApplicationContext other = instance(context -> Persistence.JPA.register(context, database));
    Persistence.Ticket ticket = Persistence.Ticket.of(name);
    ticket.whenInserted =
        () -> other.getBean(LaterqTemplate.class).sendAfterCommit(TOPIC, timer("k"));
    new TransactionTemplate(other.getBean(PlatformTransactionManager.class))
        .executeWithoutResult(status -> Persistence.persist(other, ticket));
    assertThat(forwarded()).containsExactly("k");
  }

  @Test
  void outboxesWithOtherNamesAreLeftAlone() {
    outbox.stop();
    laterq.sendAfterCommit(TOPIC, timer("k"));
    instance(context -> {}, "laterq.outbox.name=other").close();
    assertThat(outbox.status().waiting()).isOne();
  }

  @Test
  void aTopicThatTheTokenLacksHoldsUpNoOtherAndGoesOnOnceItMay(@TempDir Path folder)
      throws IOException {
    Path config = folder.resolve("laterq.toml");
    String token =
        "[[tokens]]%ntoken = 'a-secret-of-this-test'%nroles = ['publish']%ntopics = ['%s']";
    Files.writeString(config, token.formatted("open"));
    outbox.stop();
    try (TestBroker guarded = TestBroker.start("--config", config.toString())) {
      List.of("closed", "open").forEach(to -> laterq.sendAfterCommit(to, timer("k")));
      instance(context -> {}, "laterq.url=" + guarded.url(), "laterq.token=a-secret-of-this-test");
      awaitRelay();
      assertThat(db.sql("select topic from laterq_outbox").query(String.class).list())
          .containsExactly("closed");

      Files.writeString(config, token.formatted("*"));
      guarded.restart();
      db.sql("update laterq_outbox set retry_at = 1").update();
      eventually(() -> outbox.status().equals(new LaterqOutbox.Status(0, 0, 0, Duration.ZERO)));
    }
  }

  @Test
  void aTopicPastTheBrokersLimitHoldsUpNoOther() {
    outbox.stop();
    try (TestBroker small = TestBroker.start("--max-topics", "1");
        LaterqClient operator = LaterqClient.create(small.url())) {
      operator.topic(TOPIC).send(timer("first"));
      laterq.cancelAfterCommit("new", "k");
      List.of("new", TOPIC).forEach(to -> laterq.sendAfterCommit(to, timer("k")));
      instance(context -> {}, "laterq.url=" + small.url());
      awaitRelay();
      assertThat(outbox.status().refused()).isOne();
      assertThat(operator.topic(TOPIC).info().scheduled()).isEqualTo(2);
    }
  }

  @Test
  void aTopicThatHasMovedHoldsUpNoOtherAndGoesOnAtTheNewBroker() throws Exception {
    try (TestBroker next = TestBroker.start();
        LaterqClient operator = LaterqClient.create(next.url())) {
      String binary =
          System.getProperty(
              "laterq.binary", System.getenv().getOrDefault("LATERQ_BINARY", "laterq"));
      ProcessBuilder move =
          new ProcessBuilder(binary, "move", TOPIC, "--url", broker.url(), "--to", next.url());
      Process moving = move.redirectErrorStream(true).start();
      String output = new String(moving.getInputStream().readAllBytes(), UTF_8);
      assertThat(moving.waitFor()).withFailMessage(output).isZero();

      List.of(TOPIC, "stays").forEach(to -> laterq.sendAfterCommit(to, timer("k")));
      awaitRelay();
      assertThat(outbox.status().refused()).isOne();
      assertThat(client.topic("stays").info().scheduled()).isOne();
      // It starts, though its listener cannot set the group's settings yet.
      instance(context -> context.registerBean(Limited.class), "laterq.listener.auto-startup=true")
          .close();

      outbox.stop();
      instance(context -> {}, "laterq.url=" + next.url());
      db.sql("update laterq_outbox set retry_at = 1").update();
      eventually(() -> operator.topic(TOPIC).info().scheduled() == 1);
    }
  }

  @Test
  void aMessageKeepsItsTenantPriorityOrderKeyAndMaxWait() {
    Message message = timer("k").tenant("acme").priority(7).orderKey("account");
    laterq.sendAfterCommit(TOPIC, message.ifExists(IfExists.REPLACE).maxWait(HOUR.dividedBy(2)));
    awaitRelay();
    MessageInfo stored = topic.messages(MessageFilter.all()).findFirst().orElseThrow();
    assertThat(List.<Object>of(stored.tenant(), stored.priority(), stored.orderKey()))
        .containsExactly("acme", 7, "account");
    assertThat(stored.dueAt()).isBefore(stored.createdAt().plus(Duration.ofMinutes(31)));
  }

  @Test
  void sendsOfOneOrderKeyKeepTheirOrderAcrossKeys() {
    outbox.stop();
    laterq.cancelAfterCommit(TOPIC, "a");
    List<String> keys = List.of("a", "b", "c");
    keys.forEach(key -> laterq.sendAfterCommit(TOPIC, Message.text(key).key(key).orderKey("o")));
    outbox.start();
    assertThat(forwarded()).isEqualTo(keys);
  }

  @Test
  void timersOfOneKeyAndLengthFallDueInTheOrderOfTheirCalls() {
    outbox.stop();
    List<String> texts = IntStream.range(0, 1500).mapToObj(i -> "" + i).toList();
    commit(
        () ->
            texts.forEach(
                text -> laterq.sendAfterCommit(TOPIC, Message.text(text).key("k").delay(HOUR))));
    outbox.start();
    assertThat(forwarded()).isEqualTo(texts);
  }

  @Test
  void aMessageExpiresWhileItIsInTheOutbox() {
    outbox.stop();
    laterq.sendAfterCommit(TOPIC, Message.text("stale").expiresAfter(HOUR));
    laterq.sendAfterCommit(TOPIC, Message.text("fresh").expiresAfter(Duration.ofDays(1)));
    age(Duration.ofHours(2));
    outbox.start();
    awaitRelay();
    assertThat(topic.group("g").receive(10, Duration.ofSeconds(20)))
        .extracting(Delivery::text)
        .containsExactly("fresh");
    assertThat(topic.group("g").deadLetters())
        .extracting(DeadLetter::reason)
        .containsExactly(DeadLetter.Reason.EXPIRED);
  }

  @Test
  void aTraceContinuesInTheListenerAndAllIsMeasured() {
    Map<String, MutableSpan> spans = new ConcurrentHashMap<>();
    MeterRegistry meters = new SimpleMeterRegistry();
    ObservationRegistry registry = observing(spans, meters);
    ApplicationContext observed =
        instance(
            context -> context.registerBean(ObservationRegistry.class, () -> registry),
            "laterq.listener.auto-startup=true");
    observed.getBean(MeterBinder.class).bindTo(meters);
    List.of(outbox, observed.getBean(LaterqOutbox.class)).forEach(LaterqOutbox::stop);

    Observation.createNotStarted("request", registry)
        .observe(
            () -> observed.getBean(LaterqTemplate.class).sendAfterCommit(TOPIC, Message.text("")));
    age(HOUR);
    assertThat(meters.get("laterq.outbox.calls").tag("state", "waiting").gauge().value()).isOne();
    assertThat(meters.get("laterq.outbox.lag").timeGauge().value()).isGreaterThanOrEqualTo(3600);
    outbox.start();

    eventually(() -> spans.size() == 3 && meters.find("laterq.listener").timer() != null);
    assertThat(spans.get("t send").parentId()).isEqualTo(spans.get("request").id());
    assertThat(spans.get("t/g process").parentId()).isEqualTo(spans.get("t send").id());
    assertThat(spans.get("t/g process").traceId()).isEqualTo(spans.get("request").traceId());
    assertThat(meters.get("laterq.send").tags("topic", TOPIC, "outcome", "success").timer().count())
        .isOne();
    eventually(
        () ->
            meters.get("laterq.listener").tags("group", "g", "outcome", "success").timer().count()
                == 1);
  }

  // The Micrometer of Spring Boot 3 has only this constructor.
  @SuppressWarnings("deprecation")
  private static ObservationRegistry observing(
      Map<String, MutableSpan> spans, MeterRegistry meters) {
    SpanHandler recorder =
        new SpanHandler() {
          @Override
          public boolean end(TraceContext context, MutableSpan span, Cause cause) {
            spans.put(span.name(), span);
            return true;
          }
        };
    Tracing tracing = Tracing.newBuilder().addSpanHandler(recorder).build();
    Tracer tracer =
        new BraveTracer(
            tracing.tracer(), new BraveCurrentTraceContext(tracing.currentTraceContext()));
    BravePropagator propagator = new BravePropagator(tracing);
    ObservationRegistry registry = ObservationRegistry.create();
    registry
        .observationConfig()
        .observationHandler(new DefaultMeterObservationHandler(meters))
        .observationHandler(
            new ObservationHandler.FirstMatchingCompositeObservationHandler(
                new PropagatingSenderTracingObservationHandler<>(tracer, propagator),
                new PropagatingReceiverTracingObservationHandler<>(tracer, propagator),
                new DefaultTracingObservationHandler(tracer)));
    return registry;
  }
}
