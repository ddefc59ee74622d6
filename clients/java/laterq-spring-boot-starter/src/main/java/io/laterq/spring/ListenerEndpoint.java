package io.laterq.spring;

import io.laterq.client.Group;
import io.laterq.client.GroupSettings;
import io.laterq.client.Handler;
import io.laterq.client.LaterqClient;
import java.lang.reflect.Method;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Stream;
import org.springframework.aop.framework.autoproxy.AutoProxyUtils;
import org.springframework.aop.scope.ScopedProxyUtils;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.convert.ApplicationConversionService;
import org.springframework.core.MethodIntrospector;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.core.annotation.AnnotationUtils;
import org.springframework.core.convert.ConversionException;
import org.springframework.util.StringUtils;

/**
 * One {@link LaterqListener}, with its attributes resolved.
 *
 * @param settings null if the listener leaves the group as it is
 */
record ListenerEndpoint(Group group, int concurrency, GroupSettings settings, Handler handler) {
  /** Finds the listeners among all beans, lazy ones included. */
  record Finder(
      ConfigurableListableBeanFactory beans,
      LaterqClient client,
      LaterqBodyConverter converter,
      int defaultConcurrency) {
    List<ListenerEndpoint> findAll() {
      List<ListenerEndpoint> endpoints = new ArrayList<>();
      Map<String, Method> owners = new HashMap<>();
      for (String name : beans.getBeanNamesForType(Object.class)) {
        listenersOf(name)
            .forEach(
                (method, annotation) -> {
                  try {
                    ListenerEndpoint endpoint = read(beans.getBean(name), method, annotation);
                    Method rival = owners.put(endpoint.group().toString(), method);
                    if (rival != null) {
                      throw new IllegalArgumentException(
                          "it would compete with "
                              + rival.getName()
                              + " for the messages of "
                              + endpoint.group()
                              + "; give each its own group");
                    }
                    endpoints.add(endpoint);
                  } catch (IllegalArgumentException e) {
                    throw new IllegalStateException(
                        "@LaterqListener on "
                            + name
                            + "."
                            + method.getName()
                            + ": "
                            + e.getMessage(),
                        e);
                  }
                });
      }
      return endpoints;
    }

    private Map<Method, LaterqListener> listenersOf(String bean) {
      Class<?> type =
          ScopedProxyUtils.isScopedTarget(bean)
              ? null
              : AutoProxyUtils.determineTargetClass(beans, bean);
      if (type == null || !AnnotationUtils.isCandidateClass(type, LaterqListener.class)) {
        return Map.of();
      }
      MethodIntrospector.MetadataLookup<LaterqListener> lookup =
          method -> AnnotatedElementUtils.findMergedAnnotation(method, LaterqListener.class);
      try {
        return MethodIntrospector.selectMethods(type, lookup);
      } catch (IllegalStateException unreadable) {
        // A library's class may have methods whose optional types are absent.
        return Map.of();
      }
    }

    private ListenerEndpoint read(Object bean, Method method, LaterqListener listener) {
      return new ListenerEndpoint(
          client.topic(resolve(listener.topic())).group(resolve(listener.group())),
          value("concurrency", listener.concurrency(), Integer.class).orElse(defaultConcurrency),
          settings(listener),
          new ListenerMethod(bean, method, converter));
    }

    private GroupSettings settings(LaterqListener listener) {
      GroupSettings none = GroupSettings.defaults();
      GroupSettings settings = none;
      if (listener.tags().length > 0) {
        settings =
            settings.tags(Stream.of(listener.tags()).map(this::resolve).toArray(String[]::new));
      }
      settings =
          value("maxAttempts", listener.maxAttempts(), Integer.class)
              .map(settings::maxAttempts)
              .orElse(settings);
      settings =
          value("backoff", listener.backoff(), Duration[].class)
              .map(settings::backoff)
              .orElse(settings);
      settings =
          value("ordered", listener.ordered(), Boolean.class)
              .map(settings::ordered)
              .orElse(settings);
      settings = value("rate", listener.rate(), Double.class).map(settings::rate).orElse(settings);
      settings =
          value("tenantConcurrency", listener.tenantConcurrency(), Integer.class)
              .map(settings::tenantConcurrency)
              .orElse(settings);
      settings =
          value("tenantRate", listener.tenantRate(), Double.class)
              .map(settings::tenantRate)
              .orElse(settings);
      settings =
          value("timeout", listener.timeout(), Duration.class)
              .map(settings::timeout)
              .orElse(settings);
      return settings == none ? null : settings;
    }

    private <T> Optional<T> value(String attribute, String text, Class<T> type) {
      try {
        return Optional.of(resolve(text))
            .filter(StringUtils::hasText)
            .map(
                resolved ->
                    ApplicationConversionService.getSharedInstance().convert(resolved, type));
      } catch (ConversionException e) {
        throw new IllegalArgumentException(
            attribute + ": \"" + resolve(text) + "\" cannot be read as " + type.getSimpleName(), e);
      }
    }

    private String resolve(String text) {
      return Objects.toString(beans.resolveEmbeddedValue(text), "");
    }
  }
}
