package io.laterq.client;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.laterq.test.TestBroker;
import java.time.Duration;
import java.time.Instant;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** What is particular to Java; the shared scenarios cover the rest. */
@Timeout(120)
class SendingTest {
  @AutoClose static final TestBroker BROKER = TestBroker.start();
  @AutoClose final LaterqClient client = LaterqClient.create(BROKER.url() + "/");
  final Topic topic = client.topic(UUID.randomUUID().toString());

  @Test
  void jsonArrivesAsItWasWritten() {
    List<String> bodies =
        List.of(
            "{\"zz\" : 1.50,\n \"订单\":[ ], \"body\":{\"😀\":\"}\"}}",
            "[".repeat(2000) + "]".repeat(2000),
            "9".repeat(2000),
            "-1E+400",
            "{\"" + "n".repeat(60_000) + "\":null}",
            "null");
    topic.sendBatch(bodies.stream().map(body -> Message.json(body).header("body", "é")).toList());

    List<Delivery> received = topic.group("g").receive(10, Duration.ZERO);

    assertThat(received).extracting(Delivery::text).isEqualTo(bodies);
    assertThat(received).extracting(Delivery::headers).containsOnly(Map.of("body", "é"));
  }

  @Test
  void aBodyCannotReachIntoTheRequest() {
    for (String bad :
        List.of("", "1, \"key\": \"x\"", "1}, {\"body\": 2", "1 2", "{", "\"open", "text")) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> Message.json(bad))
          .withMessageStartingWith("body: is not JSON");
    }
  }

  @Test
  void asyncSendsKeepTheirOrderAroundBadOnesAndACloseWaitsForThem() {
    List<CompletableFuture<Sent>> answers = new ArrayList<>();
    for (int i = 0; i < 2500; i++) {
      answers.add(topic.sendAsync(Message.text(i == 1200 ? "half a pair \ud800" : "" + i)));
    }
    client.close();

    assertThat(answers.remove(1200)).isCompletedExceptionally();
    assertThat(answers).allMatch(answer -> answer.isDone() && !answer.isCompletedExceptionally());
    assertThat(topic.messages(MessageFilter.all()).map(message -> Integer.valueOf(message.text())))
        .hasSize(2499)
        .isSorted();
    assertThatIllegalStateException().isThrownBy(() -> topic.send(Message.text("late")));
  }

  @Test
  void moreThanTheClientHoldsGetsThrough() {
    Message large = Message.text("x".repeat(3 << 20)).delay(Duration.ofDays(1));
    Stream.generate(() -> topic.sendAsync(large))
        .limit(14)
        .toList()
        .forEach(CompletableFuture::join);
    assertThat(topic.info().scheduled()).isEqualTo(14);
  }

  @Test
  void aMessageLargerThanARequestIsRefused() {
    assertThatThrownBy(() -> topic.send(Message.bytes(new byte[13 << 20])))
        .isInstanceOfSatisfying(
            LaterqException.class, e -> assertThat(e.code()).isEqualTo("too_large"));
  }

  @Test
  void aCallbackMaySend() {
    CompletableFuture<Sent> second =
        topic.sendAsync(Message.text("1")).thenApply(first -> topic.send(Message.text("2")));
    assertThat(second.join().outcome()).isEqualTo(Sent.Outcome.CREATED);
  }

  @Test
  void theLastTimeCountsAndNoneIsEarly() {
    Message message =
        Message.text("").dueAt(Instant.EPOCH).delay(Duration.ofDays(400).plusNanos(1));
    MessageInfo stored = topic.message(topic.send(message).id());
    assertThat(Duration.between(stored.createdAt(), stored.dueAt()))
        .isGreaterThan(Duration.ofDays(400));

    Sent past = topic.send(message.delay(Duration.ofDays(-1)));
    MessageFilter untilNow =
        MessageFilter.all().from(Instant.EPOCH).until(client.now().plusSeconds(60));
    assertThat(topic.messages(untilNow)).extracting(MessageInfo::id).containsExactly(past.id());
  }

  @Test
  void theServerTakesEverySetting() {
    Duration minute = Duration.ofMinutes(1);
    topic.put(TopicSettings.defaults().retention(minute).dedupWindow(minute));
    topic.send(Message.text("before the group"));
    client.advanceClock(Duration.ofSeconds(1));
    Group group = topic.group("g");
    GroupInfo info =
        group.put(
            GroupSettings.defaults().startNow().lease(minute).jitter(0).ordered(true).rate(0.5));
    assertThat(info.ordered()).isTrue();
    assertThat(info.ready()).isZero();
    assertThat(group.seek(Instant.parse("2000-01-01T00:00:00Z")).ready()).isOne();
    assertThat(group.seekToNow().ready()).isZero();

    Instant start = client.now().plus(minute);
    Schedule twice =
        Schedule.every(minute)
            .startAt(start)
            .endAt(start.plusSeconds(600))
            .count(2)
            .missed(Schedule.Missed.SKIP);
    assertThat(topic.putSchedule("twice", twice).upcoming())
        .containsExactly(start, start.plus(minute));
    assertThat(
            topic
                .putSchedule("utc", Schedule.cron("0 9 * * *").timeZone(ZoneOffset.UTC))
                .upcoming())
        .hasSize(5);
  }
}
