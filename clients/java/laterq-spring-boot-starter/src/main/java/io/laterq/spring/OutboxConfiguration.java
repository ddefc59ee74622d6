package io.laterq.spring;

import io.laterq.client.LaterqClient;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.TimeGauge;
import io.micrometer.core.instrument.binder.MeterBinder;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.ToLongFunction;
import javax.sql.DataSource;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.condition.ConditionalOnBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.sql.init.dependency.DependsOnDatabaseInitialization;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.jdbc.datasource.ConnectionHolder;

/** Sets up the outbox in an application that has a database. */
@Configuration(proxyBeanMethods = false)
@ConditionalOnClass(ConnectionHolder.class)
@ConditionalOnBean(DataSource.class)
@ConditionalOnProperty(name = "laterq.outbox.enabled", matchIfMissing = true)
class OutboxConfiguration {
  @Bean
  static OutboxCalls.Hook laterqTransactionHook() {
    return new OutboxCalls.Hook();
  }

  /** After Flyway, Liquibase and {@code schema.sql}, any of which may create the tables. */
  @Bean
  @DependsOnDatabaseInitialization
  LaterqOutbox laterqOutbox(BeanFactory beans, LaterqClient client, LaterqProperties properties) {
    LaterqProperties.Outbox settings = properties.getOutbox();
    if (!settings.getName().matches("[A-Za-z0-9._-]{1,100}")) {
      throw new IllegalStateException("laterq.outbox.name: use 1 to 100 of A-Z a-z 0-9 . _ -");
    }
    DataSource source =
        settings.getDataSource() == null
            ? beans.getBeanProvider(DataSource.class).getIfUnique()
            : beans.getBean(settings.getDataSource(), DataSource.class);
    if (source == null) {
      throw new IllegalStateException(
          "laterq.outbox.data-source: there are several DataSource beans; name the one that the"
              + " transactions use");
    }
    OutboxDatabase database = new OutboxDatabase(source);
    database.prepare(settings.getInitializeSchema());
    return new LaterqOutbox(
        new OutboxTable(database, settings.getName()), client, properties.getRetryFor());
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(MeterBinder.class)
  static class Metrics {
    // Through a provider, since the DataSource may itself need the meter registry.
    @Bean
    MeterBinder laterqOutboxMetrics(ObjectProvider<LaterqOutbox> outbox) {
      Map<String, ToLongFunction<LaterqOutbox.Status>> states =
          Map.of(
              "waiting", LaterqOutbox.Status::waiting,
              "refused", LaterqOutbox.Status::refused,
              "blocked", LaterqOutbox.Status::blocked);
      return registry -> {
        states.forEach(
            (state, count) ->
                Gauge.builder(
                        "laterq.outbox.calls", () -> count.applyAsLong(outbox.getObject().status()))
                    .tag("state", state)
                    .description("Calls that the broker has not confirmed")
                    .register(registry));
        TimeGauge.builder(
                "laterq.outbox.lag",
                () -> outbox.getObject().status().lag().toMillis(),
                TimeUnit.MILLISECONDS)
            .description("The age of the oldest waiting call")
            .register(registry);
      };
    }
  }
}
