package manual;

import static manual.Observations.eventually;

import com.zaxxer.hikari.HikariDataSource;
import io.laterq.client.Delivery;
import io.laterq.client.LaterqClient;
import io.laterq.client.Message;
import io.laterq.client.MessageFilter;
import io.laterq.client.MessageInfo;
import io.laterq.client.Topic;
import io.laterq.client.TopicSettings;
import io.laterq.spring.LaterqAutoConfiguration;
import io.laterq.spring.LaterqListener;
import io.laterq.spring.LaterqOutbox;
import io.laterq.spring.LaterqTemplate;
import io.laterq.test.TestBroker;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Consumer;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Timeout;
import org.springframework.boot.test.util.TestPropertyValues;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.support.GenericApplicationContext;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.jdbc.support.JdbcTransactionManager;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.support.TransactionTemplate;

/** Gives each test a broker, an outbox, and an application whose listener has not started. */
@Timeout(180)
abstract class OutboxFixture {
  static final String TOPIC = "t";
  static final Duration HOUR = Duration.ofHours(1);

  final String name = UUID.randomUUID().toString();
  final List<Delivery> heard = new CopyOnWriteArrayList<>();
  private final List<GenericApplicationContext> instances = new ArrayList<>();

  TestBroker broker;
  HikariDataSource database;
  JdbcClient db;
  GenericApplicationContext application;
  LaterqClient client;
  Topic topic;
  LaterqTemplate laterq;
  LaterqOutbox outbox;
  TransactionTemplate transaction;

  record Listener(List<Delivery> heard) {
    @LaterqListener(topic = TOPIC, group = "g")
    void on(Delivery delivery) {
      heard.add(delivery);
    }
  }

  abstract String jdbcUrl();

  @BeforeEach
  void start() {
    broker = TestBroker.start();
    database = new HikariDataSource();
    database.setJdbcUrl(jdbcUrl());
    database.setMinimumIdle(1);
    db = JdbcClient.create(database);
    application = instance(context -> {});
    client = application.getBean(LaterqClient.class);
    topic = client.topic(TOPIC);
    topic.put(TopicSettings.defaults());
    laterq = application.getBean(LaterqTemplate.class);
    outbox = application.getBean(LaterqOutbox.class);
    transaction = new TransactionTemplate(application.getBean(PlatformTransactionManager.class));
    db.sql("create table if not exists tickets (id varchar(60) primary key, state varchar(20))")
        .update();
  }

  @AfterEach
  void stop() {
    instances.forEach(GenericApplicationContext::close);
    database.close();
    broker.close();
  }

  /** Starts another instance of the application, with more beans or properties. */
  GenericApplicationContext instance(
      Consumer<GenericApplicationContext> more, String... properties) {
    AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext();
    instances.add(context);
    TestPropertyValues.of(
            "laterq.url=" + broker.url(),
            // A commit that waited for the broker would outlast the test.
            "laterq.retry-for=1h",
            "laterq.outbox.name=" + name,
            "laterq.listener.auto-startup=false")
        .and(properties)
        .applyTo(context);
    context.getBeanFactory().registerSingleton("dataSource", database);
    context.registerBean(
        "transactions",
        PlatformTransactionManager.class,
        () -> new JdbcTransactionManager(database));
    context.registerBean(Listener.class, () -> new Listener(heard));
    more.accept(context);
    context.register(LaterqAutoConfiguration.class);
    context.refresh();
    return context;
  }

  /** Due in an hour, with the key as its text. */
  static Message timer(String key) {
    return Message.text(key).key(key).delay(HOUR);
  }

  void commit(Runnable calls) {
    transaction.executeWithoutResult(status -> calls.run());
  }

  void awaitRelay() {
    eventually(() -> outbox.status().waiting() == 0);
  }

  /** Makes the stored calls older, as a long outage would. */
  void age(Duration by) {
    db.sql("update laterq_outbox set created_at = created_at - ? where outbox = ?")
        .params(by.toMillis(), name)
        .update();
  }

  /** The texts that the broker has once the relay is idle, in due order. */
  List<String> forwarded() {
    awaitRelay();
    return topic.messages(MessageFilter.all()).map(MessageInfo::text).toList();
  }
}
