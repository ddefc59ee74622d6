package io.laterq.scenarios;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import io.laterq.client.Changes;
import io.laterq.client.Condition;
import io.laterq.client.DeadFilter;
import io.laterq.client.Delivery;
import io.laterq.client.Group;
import io.laterq.client.LaterqClient;
import io.laterq.client.RejectException;
import io.laterq.client.Selection;
import io.laterq.client.Settled;
import io.laterq.client.SnoozeException;
import io.laterq.client.Topic;
import io.laterq.client.Worker;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** The Java end of the protocol in clients/scenarios/README.md. It uses the public API only. */
public final class Driver {
  private final PrintStream out = new PrintStream(System.out, true, UTF_8);
  private final Map<JsonNode, LaterqClient> clients = new ConcurrentHashMap<>();
  private final Map<Long, CompletableFuture<Worker>> workers = new ConcurrentHashMap<>();
  private final Map<String, CompletableFuture<JsonNode>> finishes = new ConcurrentHashMap<>();

  private Driver() {}

  public static void main(String[] args) throws IOException {
    Driver driver = new Driver();
    ExecutorService threads = Executors.newCachedThreadPool();
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line = in.readLine(); line != null; line = in.readLine()) {
      JsonNode command = Replies.MAPPER.readTree(line);
      threads.execute(() -> driver.answer(command));
    }
    System.exit(0);
  }

  private void answer(JsonNode command) {
    try {
      write(command, "ok", run(command));
    } catch (RuntimeException e) {
      write(command, "error", Replies.error(e instanceof CompletionException ? e.getCause() : e));
    }
  }

  private Object run(JsonNode command) {
    LaterqClient client = clients.computeIfAbsent(command.get("client"), Requests::client);
    Topic topic = client.topic(command.get("topic").asText());
    Group group = topic.group(command.get("group").asText());
    String name = command.get("name").asText();
    JsonNode request = command.get("request");
    Optional<Condition> condition = Requests.condition(request);
    switch (command.get("op").asText()) {
      case "delete_topic" -> condition.ifPresentOrElse(topic::delete, topic::delete);
      case "delete_schedule" ->
          condition.ifPresentOrElse(
              it -> topic.deleteSchedule(name, it), () -> topic.deleteSchedule(name));
      case "delete_group" -> condition.ifPresentOrElse(group::delete, group::delete);
      case "work" -> work(command, group, request);
      case "stop" -> worker(request.get("worker")).join().stop();
      case "finish" -> finishes.remove(request.get("receipt").asText()).complete(request);
      case "failure" -> {
        return worker(request.get("worker")).join().failure().map(Replies::error).orElse(null);
      }
      default -> {
        return Replies.of(call(command.get("op").asText(), client, topic, group, name, request));
      }
    }
    return null;
  }

  private static Object call(
      String op, LaterqClient client, Topic topic, Group group, String name, JsonNode request) {
    List<String> receipts = Requests.texts(request.path("receipts"));
    List<String> ids = Requests.texts(request.path("ids"));
    DeadFilter dead = Requests.deadFilter(request);
    Optional<Condition> condition = Requests.condition(request);
    return switch (op) {
      case "send" -> topic.send(Requests.message(request));
      case "send_batch" -> topic.sendBatch(request.valueStream().map(Requests::message).toList());
      case "messages" -> topic.messages(Requests.filter(request)).toList();
      case "message" -> topic.message(request.get("id").asText());
      case "cancel" ->
          request.path("force").asBoolean()
              ? topic.forceCancel(Requests.selection(request))
              : topic.cancel(Requests.selection(request));
      case "cancel_key" ->
          request.has("tag")
              ? topic.cancelKey(request.get("key").asText(), request.get("tag").asText())
              : topic.cancelKey(request.get("key").asText());
      case "reschedule" -> reschedule(topic, request);
      case "put_topic" ->
          condition
              .map(it -> topic.put(Requests.topicSettings(request), it))
              .orElseGet(() -> topic.put(Requests.topicSettings(request)));
      case "patch_topic" -> topic.patch(Requests.topicSettings(request));
      case "topic" -> topic.info();
      case "put_schedule" ->
          condition
              .map(it -> topic.putSchedule(name, Requests.schedule(request), it))
              .orElseGet(() -> topic.putSchedule(name, Requests.schedule(request)));
      case "patch_schedule" -> topic.patchSchedule(name, Requests.schedule(request));
      case "schedule" -> topic.schedule(name);
      case "put_group" ->
          condition
              .map(it -> group.put(Requests.groupSettings(request), it))
              .orElseGet(() -> group.put(Requests.groupSettings(request)));
      case "patch_group" -> group.patch(Requests.groupSettings(request));
      case "group" -> group.info();
      case "pause" -> group.pause();
      case "resume" -> group.resume();
      case "seek" -> group.seekToEarliest();
      case "receive" -> receive(group, request);
      case "ack" -> group.ack(receipts);
      case "nack" -> nack(group, receipts, request);
      case "snooze" -> group.snooze(receipts, Requests.duration(request.get("delay")));
      case "extend" -> group.extend(receipts, Requests.duration(request.get("lease")));
      case "dead_letters" -> group.deadLetters(dead).toList();
      case "dead_summary" -> group.deadSummary(dead);
      case "tenants" -> group.tenants(request.get("limit").asInt());
      case "redrive" -> request.has("all") ? group.redriveAll(dead) : group.redrive(ids);
      case "discard" -> request.has("all") ? group.discardAll(dead) : group.discard(ids);
      case "now" -> client.now();
      case "advance_clock" -> client.advanceClock(Requests.duration(request.get("advance")));
      default -> throw new IllegalArgumentException("unknown op " + op);
    };
  }

  private static Changes reschedule(Topic topic, JsonNode request) {
    Selection selection = Requests.selection(request);
    if (request.has("shift")) {
      return topic.shift(selection, Requests.duration(request.get("shift")));
    }
    return request.has("delay")
        ? topic.reschedule(selection, Requests.duration(request.get("delay")))
        : topic.reschedule(selection, Requests.dueAt(request));
  }

  private static List<Delivery> receive(Group group, JsonNode request) {
    int max = request.path("max").asInt(1);
    Duration wait =
        request.has("wait") ? Requests.duration(request.get("wait")) : Duration.ofSeconds(20);
    return request.has("lease")
        ? group.receive(max, wait, Requests.duration(request.get("lease")))
        : group.receive(max, wait);
  }

  private static Settled nack(Group group, List<String> receipts, JsonNode request) {
    String error = request.path("error").textValue();
    if (request.path("dead").asBoolean()) {
      return group.reject(receipts, error);
    }
    return request.has("delay")
        ? group.nack(receipts, error, Requests.duration(request.get("delay")))
        : group.nack(receipts, error);
  }

  private void work(JsonNode command, Group group, JsonNode request) {
    Worker worker =
        group
            .worker()
            .concurrency(request.get("concurrency").asInt())
            .lease(Requests.duration(request.get("lease")))
            .drainTimeout(Duration.ofMinutes(5))
            .start(delivery -> handle(command, delivery));
    worker(command.get("id")).complete(worker);
    worker.ended().join();
  }

  private void handle(JsonNode command, Delivery delivery) throws Exception {
    CompletableFuture<JsonNode> told = new CompletableFuture<>();
    finishes.put(delivery.receipt(), told);
    write(command, "handling", Replies.of(delivery));
    JsonNode finish = told.get();
    switch (finish.get("outcome").asText()) {
      case "fail" -> throw new IOException(finish.get("error").asText());
      case "snooze" -> throw new SnoozeException(Requests.duration(finish.get("delay")));
      case "reject" -> throw new RejectException(finish.get("error").asText());
      default -> {}
    }
  }

  private CompletableFuture<Worker> worker(JsonNode id) {
    return workers.computeIfAbsent(id.asLong(), unknown -> new CompletableFuture<>());
  }

  private void write(JsonNode command, String kind, Object value) {
    out.println(Replies.object("id", command.get("id"), kind, value));
  }
}
