package io.laterq.scenarios;

import com.fasterxml.jackson.databind.JsonNode;
import io.laterq.client.Condition;
import io.laterq.client.DeadFilter;
import io.laterq.client.DeadLetter;
import io.laterq.client.GroupSettings;
import io.laterq.client.IfExists;
import io.laterq.client.LaterqClient;
import io.laterq.client.Message;
import io.laterq.client.MessageFilter;
import io.laterq.client.MessageInfo;
import io.laterq.client.Schedule;
import io.laterq.client.Selection;
import io.laterq.client.TopicSettings;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDateTime;
import java.time.OffsetDateTime;
import java.time.ZoneId;
import java.util.Base64;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;

/** The protocol's requests as the client's types. */
final class Requests {
  private Requests() {}

  static LaterqClient client(JsonNode settings) {
    return LaterqClient.builder(settings.get("url").asText())
        .timeout(duration(settings.path("timeout").asText("60000ms")))
        .token(settings.path("token").textValue())
        .retryFor(duration(settings.get("retry_for")))
        .build();
  }

  static Message message(JsonNode request) {
    Message message = body(request);
    for (Map.Entry<String, JsonNode> field : request.properties()) {
      JsonNode value = field.getValue();
      message =
          switch (field.getKey()) {
            case "key" -> message.key(value.asText());
            case "tag" -> message.tag(value.asText());
            case "tenant" -> message.tenant(value.asText());
            case "priority" -> message.priority(value.asInt());
            case "order_key" -> message.orderKey(value.asText());
            case "max_wait" -> message.maxWait(duration(value));
            case "delay" -> message.delay(duration(value));
            case "delay_level" -> message.delayLevel(value.asInt());
            case "due_at" -> message.dueAt(dueAt(request));
            case "spread" -> message.spread(duration(value));
            case "expires_after" -> message.expiresAfter(duration(value));
            case "if_exists" -> message.ifExists(IfExists.valueOf(upper(value)));
            case "dedup_id" -> message.dedupId(value.asText());
            default -> message;
          };
    }
    for (Map.Entry<String, JsonNode> header : request.path("headers").properties()) {
      message = message.header(header.getKey(), header.getValue().asText());
    }
    return message;
  }

  static Instant dueAt(JsonNode request) {
    String time = request.get("due_at").asText();
    return request.has("time_zone")
        ? LocalDateTime.parse(time).atZone(zone(request)).toInstant()
        : OffsetDateTime.parse(time).toInstant();
  }

  static MessageFilter filter(JsonNode request) {
    MessageFilter filter = MessageFilter.all();
    for (Map.Entry<String, JsonNode> field : request.properties()) {
      String value = field.getValue().asText();
      filter =
          switch (field.getKey()) {
            case "key" -> filter.key(value);
            case "key_prefix" -> filter.keyPrefix(value);
            case "tag" -> filter.tag(value);
            case "tenant" -> filter.tenant(value);
            case "state" -> filter.state(MessageInfo.State.valueOf(upper(field.getValue())));
            case "from" -> filter.from(Instant.parse(value));
            case "until" -> filter.until(Instant.parse(value));
            default -> filter;
          };
    }
    return filter;
  }

  static DeadFilter deadFilter(JsonNode request) {
    DeadFilter filter = DeadFilter.all();
    for (Map.Entry<String, JsonNode> field : request.properties()) {
      JsonNode value = field.getValue();
      filter =
          switch (field.getKey()) {
            case "tenant" -> filter.tenant(value.asText());
            case "reason" -> filter.reason(DeadLetter.Reason.valueOf(upper(value)));
            case "error" -> filter.error(value.asText());
            case "died_by" -> filter.diedBy(Instant.parse(value.asText()));
            default -> filter;
          };
    }
    return filter;
  }

  static Selection selection(JsonNode request) {
    Selection selection = Selection.ids(texts(request.path("ids")));
    if (request.has("keys")) {
      selection = Selection.keys(texts(request.get("keys")));
    } else if (request.has("where")) {
      selection = Selection.where(filter(request.get("where")));
    }
    selection = request.has("dry_run") ? selection.dryRun() : selection;
    return request.has("tag") ? selection.tag(request.get("tag").asText()) : selection;
  }

  static Schedule schedule(JsonNode request) {
    Schedule schedule =
        request.has("cron") ? Schedule.cron(request.get("cron").asText()) : Schedule.unchanged();
    for (Map.Entry<String, JsonNode> field : request.properties()) {
      schedule =
          switch (field.getKey()) {
            case "cron_dialect" ->
                schedule.cronDialect(Schedule.CronDialect.valueOf(upper(field.getValue())));
            case "time_zone" -> schedule.timeZone(zone(request));
            case "message" -> schedule.message(message(field.getValue()));
            case "overlap" -> schedule.overlap(Schedule.Overlap.valueOf(upper(field.getValue())));
            case "count" -> schedule.count(field.getValue().asLong());
            default -> schedule;
          };
    }
    return schedule;
  }

  static TopicSettings topicSettings(JsonNode request) {
    return TopicSettings.defaults().retention(duration(request.get("retention")));
  }

  static GroupSettings groupSettings(JsonNode request) {
    GroupSettings settings = GroupSettings.defaults();
    for (Map.Entry<String, JsonNode> field : request.properties()) {
      JsonNode value = field.getValue();
      settings =
          switch (field.getKey()) {
            case "max_attempts" -> settings.maxAttempts(value.asInt());
            case "tags" -> settings.tags(texts(value).toArray(String[]::new));
            case "backoff" ->
                settings.backoff(
                    value.valueStream().map(Requests::duration).toArray(Duration[]::new));
            case "tenant_concurrency" -> settings.tenantConcurrency(value.asInt());
            case "tenant_rate" -> settings.tenantRate(value.asDouble());
            case "timeout" -> settings.timeout(duration(value));
            default -> settings;
          };
    }
    return settings;
  }

  static Optional<Condition> condition(JsonNode request) {
    return request.has("if_absent")
        ? Optional.of(Condition.absent())
        : Optional.ofNullable(request.path("if_match").textValue()).map(Condition::matches);
  }

  static Duration duration(JsonNode millis) {
    return duration(millis.asText());
  }

  static List<String> texts(JsonNode array) {
    return array.valueStream().map(JsonNode::asText).toList();
  }

  private static Duration duration(String millis) {
    return Duration.ofMillis(Long.parseLong(millis.replace("ms", "")));
  }

  private static Message body(JsonNode request) {
    if (request.has("body_base64")) {
      return Message.bytes(Base64.getDecoder().decode(request.get("body_base64").asText()));
    }
    if (request.has("body_json")) {
      return Message.json(request.get("body_json").asText());
    }
    JsonNode body = request.get("body");
    return body.isTextual() ? Message.text(body.asText()) : Message.json(body.toString());
  }

  private static ZoneId zone(JsonNode request) {
    return ZoneId.of(request.get("time_zone").asText());
  }

  private static String upper(JsonNode word) {
    return word.asText().toUpperCase(Locale.ROOT);
  }
}
