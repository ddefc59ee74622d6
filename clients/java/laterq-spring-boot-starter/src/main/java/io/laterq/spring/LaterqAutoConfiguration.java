package io.laterq.spring;

import io.laterq.client.LaterqClient;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.boot.ssl.SslBundles;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Import;
import org.springframework.util.StringUtils;

/** Sets up the client, the template, the listeners and the health check. */
@AutoConfiguration
@EnableConfigurationProperties(LaterqProperties.class)
@Import({
  Converters.Jackson3.class,
  Converters.Jackson2.class,
  Converters.WithoutJackson.class,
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
      LaterqProperties properties) {
    return new LaterqListeners(beans, client, converter, properties.getListener());
  }
}
