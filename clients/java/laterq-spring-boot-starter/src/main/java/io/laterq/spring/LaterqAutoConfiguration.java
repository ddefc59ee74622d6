package io.laterq.spring;

import io.laterq.client.LaterqClient;
import io.micrometer.observation.ObservationRegistry;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.AutoConfigureOrder;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.boot.ssl.SslBundles;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Import;
import org.springframework.core.Ordered;
import org.springframework.util.StringUtils;

/** Sets up the client, the template, the outbox, the listeners and the health check. */
// Late, so that it sees the DataSource of any other auto-configuration.
@AutoConfiguration
@AutoConfigureOrder(Ordered.LOWEST_PRECEDENCE)
@EnableConfigurationProperties(LaterqProperties.class)
@Import({
  Converters.Jackson3.class,
  Converters.Jackson2.class,
  Converters.WithoutJackson.class,
  OutboxConfiguration.class,
  HealthCheck.Boot4.class,
  HealthCheck.Boot3.class
})
public class LaterqAutoConfiguration {
  @Bean
  @ConditionalOnMissingBean
  LaterqClient laterqClient(
      LaterqProperties properties,
      ObjectProvider<LaterqConnectionDetails> connection,
      ObjectProvider<SslBundles> bundles) {
    LaterqConnectionDetails details = connection.getIfAvailable();
    LaterqClient.Builder builder =
        details == null
            ? LaterqClient.builder(properties.getUrl()).token(properties.getToken())
            : LaterqClient.builder(details.getUrl()).token(details.getToken());
    String bundle = properties.getSsl().getBundle();
    if (StringUtils.hasText(bundle)) {
      builder.sslContext(bundles.getObject().getBundle(bundle).createSslContext());
    }
    return builder.timeout(properties.getTimeout()).retryFor(properties.getRetryFor()).build();
  }

  @Bean
  @ConditionalOnMissingBean
  LaterqTemplate laterqTemplate(LaterqClient client, LaterqBodyConverter converter) {
    return new LaterqTemplate(client, converter);
  }

  @Bean
  LaterqListeners laterqListeners(
      ConfigurableListableBeanFactory beans,
      LaterqClient client,
      LaterqBodyConverter converter,
      LaterqProperties properties,
      ObjectProvider<LaterqOutbox> outbox,
      ObjectProvider<ObservationRegistry> registry) {
    return new LaterqListeners(
        beans,
        client,
        converter,
        properties.getListener(),
        outbox.getIfAvailable(),
        new Observations(registry));
  }
}
