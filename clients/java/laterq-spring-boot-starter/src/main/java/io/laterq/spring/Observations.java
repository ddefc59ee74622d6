package io.laterq.spring;

import static java.util.Objects.requireNonNull;

import io.laterq.client.Delivery;
import io.laterq.client.Group;
import io.laterq.client.Handler;
import io.laterq.client.Message;
import io.laterq.client.RejectException;
import io.laterq.client.SnoozeException;
import io.micrometer.observation.Observation;
import io.micrometer.observation.ObservationRegistry;
import io.micrometer.observation.transport.Kind;
import io.micrometer.observation.transport.ReceiverContext;
import io.micrometer.observation.transport.SenderContext;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Function;
import java.util.function.Supplier;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.util.function.SingletonSupplier;

/** Times sends and listeners, and carries a trace from one to the other in the headers. */
record Observations(Supplier<ObservationRegistry> registry) {
  static final Observations NONE = new Observations(() -> ObservationRegistry.NOOP);

  Observations(ObjectProvider<ObservationRegistry> registries) {
    this(SingletonSupplier.of(() -> registries.getIfUnique(() -> ObservationRegistry.NOOP)));
  }

  <T> CompletableFuture<T> send(
      String topic, Message message, Function<Message, CompletableFuture<T>> send) {
    AtomicReference<Message> traced = new AtomicReference<>(requireNonNull(message, "message"));
    SenderContext<AtomicReference<Message>> context =
        new SenderContext<>(
            (carrier, name, value) -> carrier.set(carrier.get().header(name, value)),
            Kind.PRODUCER);
    context.setCarrier(traced);
    context.setRemoteServiceName("laterq");
    Observation observation = prepare("laterq.send", context, topic, topic + " send").start();
    try {
      CompletableFuture<T> answer = send.apply(traced.get());
      answer.whenComplete((sent, failure) -> stop(observation, failure));
      return answer;
    } catch (RuntimeException e) {
      stop(observation, e);
      throw e;
    }
  }

  Handler listener(Group group, Handler handler) {
    return delivery -> {
      ReceiverContext<Delivery> context =
          new ReceiverContext<>((carrier, name) -> carrier.headers().get(name), Kind.CONSUMER);
      context.setCarrier(delivery);
      context.setRemoteServiceName("laterq");
      Observation observation =
          prepare("laterq.listener", context, delivery.topic(), group + " process")
              .lowCardinalityKeyValue("group", group.name())
              .highCardinalityKeyValue("messaging.message.id", delivery.id())
              .start();
      Observation.Scope scope = observation.openScope();
      Throwable thrown = null;
      try (scope) {
        handler.handle(delivery);
      } catch (Exception | Error e) {
        thrown = e;
        throw e;
      } finally {
        stop(observation, thrown);
      }
    };
  }

  private Observation prepare(String name, Observation.Context context, String topic, String span) {
    return Observation.createNotStarted(name, () -> context, registry.get())
        .contextualName(span)
        .lowCardinalityKeyValue("topic", topic)
        // Set from the start, since some registries want the same tags on every meter of a name.
        .lowCardinalityKeyValue("outcome", "unknown");
  }

  private static void stop(Observation observation, Throwable thrown) {
    String outcome = "success";
    if (thrown instanceof SnoozeException) {
      outcome = "snoozed";
    } else if (thrown instanceof CancellationException) {
      outcome = "cancelled";
    } else if (thrown != null) {
      outcome = thrown instanceof RejectException ? "rejected" : "failure";
      observation.error(thrown);
    }
    observation.lowCardinalityKeyValue("outcome", outcome).stop();
  }
}
