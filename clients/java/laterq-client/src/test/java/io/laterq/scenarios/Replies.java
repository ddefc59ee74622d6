package io.laterq.scenarios;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.PropertyNamingStrategies;
import com.fasterxml.jackson.databind.cfg.EnumFeature;
import com.fasterxml.jackson.databind.json.JsonMapper;
import com.fasterxml.jackson.databind.module.SimpleModule;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.fasterxml.jackson.databind.ser.std.ToStringSerializer;
import com.fasterxml.jackson.databind.util.RawValue;
import io.laterq.client.Changes;
import io.laterq.client.DeadLetter;
import io.laterq.client.Delivery;
import io.laterq.client.Event;
import io.laterq.client.LaterqException;
import io.laterq.client.MessageInfo;
import io.laterq.client.StoredMessage;
import io.laterq.client.Tenant;
import java.time.Duration;
import java.time.Instant;
import java.util.List;

/** The client's types in the shapes of the HTTP API. */
final class Replies {
  static final ObjectMapper MAPPER =
      JsonMapper.builder()
          .propertyNamingStrategy(PropertyNamingStrategies.SNAKE_CASE)
          .enable(EnumFeature.WRITE_ENUMS_TO_LOWERCASE)
          .addModule(
              new SimpleModule()
                  .addSerializer(Instant.class, ToStringSerializer.instance)
                  .addSerializer(Duration.class, ToStringSerializer.instance))
          .build();

  private Replies() {}

  static JsonNode of(Object result) {
    if (result instanceof List<?> items) {
      return MAPPER.createArrayNode().addAll(items.stream().map(Replies::of).toList());
    }
    if (result instanceof StoredMessage message) {
      return common(message).setAll(particular(message));
    }
    if (result instanceof Changes changes) {
      return MAPPER
          .<ObjectNode>valueToTree(changes)
          .put("cancelled", changes.changed())
          .put("rescheduled", changes.changed());
    }
    if (result instanceof Tenant tenant) {
      return MAPPER.<ObjectNode>valueToTree(tenant).put("tenant", tenant.name());
    }
    if (result instanceof Event event) {
      return MAPPER.<ObjectNode>valueToTree(event).set("event", of(event.kind()));
    }
    return MAPPER.valueToTree(result);
  }

  static JsonNode error(Throwable failure) {
    if (failure instanceof LaterqException e && e.status() != 0) {
      return object("status", e.status(), "code", e.code(), "detail", e.getMessage());
    }
    return object("detail", failure.toString());
  }

  static ObjectNode object(Object... namesAndValues) {
    ObjectNode object = MAPPER.createObjectNode();
    for (int i = 0; i < namesAndValues.length; i += 2) {
      object.putPOJO((String) namesAndValues[i], namesAndValues[i + 1]);
    }
    return object;
  }

  private static ObjectNode common(StoredMessage message) {
    ObjectNode reply =
        object(
            "id",
            message.id(),
            "key",
            message.key(),
            "tag",
            message.tag(),
            "tenant",
            message.tenant(),
            "priority",
            message.priority(),
            "order_key",
            message.orderKey(),
            "headers",
            message.headers());
    return switch (message.bodyKind()) {
      case TEXT -> reply.put("body", message.text());
      case JSON ->
          "raw".equals(message.tag())
              ? reply.put("body_json", message.text())
              : reply.putRawValue("body", new RawValue(message.text()));
      case BYTES -> reply.put("body_base64", message.bytes());
    };
  }

  private static ObjectNode particular(StoredMessage message) {
    if (message instanceof Delivery delivery) {
      return object(
          "attempt",
          delivery.attempt(),
          "receipt",
          delivery.receipt(),
          "lease_until",
          of(delivery.leaseUntil()));
    }
    if (message instanceof DeadLetter letter) {
      return object(
          "attempt", letter.attempt(), "reason", of(letter.reason()), "error", letter.error());
    }
    MessageInfo info = (MessageInfo) message;
    List<ObjectNode> groups =
        info.groups().stream()
            .map(group -> MAPPER.<ObjectNode>valueToTree(group).put("name", group.group()))
            .toList();
    return object("state", of(info.state()), "groups", groups, "history", of(info.history()));
  }
}
