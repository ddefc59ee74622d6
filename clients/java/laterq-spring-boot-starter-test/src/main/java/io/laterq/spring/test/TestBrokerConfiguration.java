package io.laterq.spring.test;

import io.laterq.client.LaterqClient;
import io.laterq.spring.LaterqConnectionDetails;
import io.laterq.spring.LaterqListeners;
import io.laterq.test.TestBroker;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Primary;

// Not a @Configuration, so that no component scan can find it.
class TestBrokerConfiguration {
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
  LaterqTestClock laterqTestClock(LaterqClient client, LaterqListeners listeners) {
    return new LaterqTestClock(client, listeners);
  }
}
