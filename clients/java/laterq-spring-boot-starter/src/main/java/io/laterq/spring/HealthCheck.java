package io.laterq.spring;

import io.laterq.client.LaterqClient;
import io.laterq.client.LaterqException;
import io.laterq.client.Readiness;
import java.util.LinkedHashMap;
import java.util.Map;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnExpression;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.health.contributor.Health;
import org.springframework.boot.health.contributor.HealthIndicator;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;

/** Up while the server can serve and every listener can work. */
record HealthCheck(boolean up, Map<String, Object> details) {
  private static final String ENABLED =
      "${management.health.laterq.enabled:${management.health.defaults.enabled:true}}";

  static HealthCheck run(
      LaterqClient client, LaterqListeners listeners, ObjectProvider<LaterqOutbox> outbox) {
    Map<String, Object> details = new LinkedHashMap<>();
    try {
      Readiness ready = client.ready();
      details.put("version", ready.version());
      details.put("store", ready.store());
      details.put("durability", ready.durability());
      if (ready.refusal() != null) {
        details.put("refusal", ready.refusal());
      }
      if (ready.dataLoss() != null) {
        details.put("dataLoss", ready.dataLoss().noticedAt() + ": " + ready.dataLoss().detail());
      }
    } catch (LaterqException e) {
      details.put("error", e.getMessage());
    }
    outbox.ifAvailable(present -> details.put("outbox", describe(present)));
    Map<String, String> failures = listeners.failures();
    if (!failures.isEmpty()) {
      details.put("failedListeners", failures);
    }
    return new HealthCheck(failures.isEmpty() && !details.containsKey("error"), details);
  }

  private static Object describe(LaterqOutbox outbox) {
    try {
      return outbox.status();
    } catch (RuntimeException e) {
      // The database has an indicator of its own.
      return "unknown: " + e.getMessage();
    }
  }

  private String status() {
    return up ? "UP" : "DOWN";
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(HealthIndicator.class)
  @ConditionalOnExpression(ENABLED)
  static class Boot4 {
    @Bean
    @ConditionalOnMissingBean(name = "laterqHealthIndicator")
    HealthIndicator laterqHealthIndicator(
        LaterqClient client, LaterqListeners listeners, ObjectProvider<LaterqOutbox> outbox) {
      return () -> {
        HealthCheck check = run(client, listeners, outbox);
        return Health.status(check.status()).withDetails(check.details()).build();
      };
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(org.springframework.boot.actuate.health.HealthIndicator.class)
  @ConditionalOnExpression(ENABLED)
  static class Boot3 {
    @Bean
    @ConditionalOnMissingBean(name = "laterqHealthIndicator")
    org.springframework.boot.actuate.health.HealthIndicator laterqHealthIndicator(
        LaterqClient client, LaterqListeners listeners, ObjectProvider<LaterqOutbox> outbox) {
      return () -> {
        HealthCheck check = run(client, listeners, outbox);
        return org.springframework.boot.actuate.health.Health.status(check.status())
            .withDetails(check.details())
            .build();
      };
    }
  }
}
