package io.laterq.spring.test;

import io.laterq.client.LaterqClient;
import io.laterq.spring.LaterqConnectionDetails;
import io.laterq.spring.LaterqListeners;
import io.laterq.spring.LaterqOutbox;
import io.laterq.test.TestBroker;
import java.util.Map;
import java.util.UUID;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.config.BeanFactoryPostProcessor;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Primary;
import org.springframework.core.env.ConfigurableEnvironment;
import org.springframework.core.env.MapPropertySource;

// Not a @Configuration, so that no component scan can find it.
class TestBrokerConfiguration {
  /** Contexts that share a database must not forward each other's calls to their own brokers. */
  @Bean
  static BeanFactoryPostProcessor laterqTestOutboxName(ConfigurableEnvironment environment) {
    Map<String, Object> name = Map.of("laterq.outbox.name", "test-" + UUID.randomUUID());
    return beans ->
        environment.getPropertySources().addFirst(new MapPropertySource("laterq", name));
  }

  @Bean
  TestBroker laterqTestBroker() {
    return TestBroker.start();
  }

  @Bean
  @Primary
  LaterqConnectionDetails laterqTestConnectionDetails(TestBroker broker) {
    return broker::url;
  }

  @Bean
  LaterqTestClock laterqTestClock(
      LaterqClient client, LaterqListeners listeners, ObjectProvider<LaterqOutbox> outbox) {
    return new LaterqTestClock(client, listeners, outbox.getIfAvailable());
  }
}
