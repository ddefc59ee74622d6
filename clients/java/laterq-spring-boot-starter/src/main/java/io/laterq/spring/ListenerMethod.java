package io.laterq.spring;

import io.laterq.client.Delivery;
import io.laterq.client.Handler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Type;
import java.util.List;
import java.util.function.Function;
import java.util.stream.Stream;
import org.springframework.aop.support.AopUtils;
import org.springframework.core.GenericTypeResolver;
import org.springframework.util.ReflectionUtils;

/** Calls an annotated method, through the bean's proxy so that {@code @Transactional} applies. */
final class ListenerMethod implements Handler {
  private final Object bean;
  private final Method invocable;
  private final List<Function<Delivery, Object>> arguments;

  ListenerMethod(Object bean, Method method, LaterqBodyConverter converter) {
    if (method.getReturnType() != void.class) {
      throw new IllegalArgumentException(
          "it must return void, since the message is acked when it returns");
    }
    if (Stream.of(method.getParameterTypes()).filter(type -> type != Delivery.class).count() > 1) {
      throw new IllegalArgumentException("it may take a Delivery and one body, and nothing else");
    }
    this.bean = bean;
    invocable = AopUtils.selectInvocableMethod(method, bean.getClass());
    ReflectionUtils.makeAccessible(invocable);
    arguments =
        Stream.of(method.getGenericParameterTypes())
            .map(type -> GenericTypeResolver.resolveType(type, AopUtils.getTargetClass(bean)))
            .map(type -> argument(type, converter))
            .toList();
  }

  @Override
  public void handle(Delivery delivery) throws Exception {
    try {
      invocable.invoke(
          bean, arguments.stream().map(argument -> argument.apply(delivery)).toArray());
    } catch (InvocationTargetException e) {
      ReflectionUtils.rethrowException(e.getTargetException());
    }
  }

  private static Function<Delivery, Object> argument(Type type, LaterqBodyConverter converter) {
    if (type == Delivery.class) {
      return delivery -> delivery;
    }
    if (type == String.class) {
      return Delivery::text;
    }
    return type == byte[].class
        ? Delivery::bytes
        : delivery -> converter.fromMessage(delivery, type);
  }
}
