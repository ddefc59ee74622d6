package manual;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.laterq.client.DeadLetter;
import io.laterq.client.Delivery;
import io.laterq.client.Message;
import io.laterq.client.Sent;
import io.laterq.client.SnoozeException;
import io.laterq.spring.LaterqListener;
import io.laterq.spring.LaterqListeners;
import io.laterq.spring.LaterqOutbox;
import io.laterq.spring.LaterqTemplate;
import io.laterq.spring.test.AutoConfigureLaterq;
import io.laterq.spring.test.LaterqTestClock;
import java.time.Duration;
import java.time.LocalDate;
import java.util.Arrays;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.context.annotation.Import;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.transaction.annotation.Transactional;

@SpringBootTest(
    properties = {
      "jobs.attempts=2",
      "spring.jackson.property-naming-strategy=SNAKE_CASE",
      "spring.main.lazy-initialization=true"
    })
@AutoConfigureLaterq
@Import(ListenersTest.Listeners.class)
class ListenersTest {
  static final List<Object> SEEN = new CopyOnWriteArrayList<>();

  @Autowired LaterqTemplate laterq;
  @Autowired LaterqTestClock clock;
  @Autowired LaterqListeners listeners;
  @Autowired JdbcClient db;

  record Line(String itemName, LocalDate day) {}

  static class Listeners {
    @Autowired JdbcClient db;

    @LaterqListener(topic = "bodies", group = "lines", tags = "lines")
    void lines(Delivery delivery, List<Line> lines) {
      SEEN.addAll(lines);
    }

    @LaterqListener(topic = "bodies", group = "uuid", tags = "uuid")
    void uuid(UUID id) {
      SEEN.add(id);
    }

    @LaterqListener(topic = "bodies", group = "bytes", tags = "bytes")
    void bytes(byte[] bytes) {
      SEEN.add(Arrays.toString(bytes));
    }

    @Transactional
    @LaterqListener(
        topic = "jobs",
        group = "g",
        maxAttempts = "${jobs.attempts}",
        backoff = "1h",
        ordered = "true",
        concurrency = "2")
    void job(String body, Delivery delivery) {
      SEEN.add(body + delivery.attempt());
      db.sql("insert into invoices values (?, 'OPEN')").param(body).update();
      if (body.equals("fail")) {
        throw new IllegalStateException("out of order");
      }
      if (body.equals("snooze") && SEEN.size() == 1) {
        throw new SnoozeException(Duration.ofHours(1));
      }
    }
  }

  @BeforeEach
  void forget() {
    SEEN.clear();
  }

  @Test
  void bodiesAreConvertedByTheApplicationsMapper() {
    Line line = new Line("茶", LocalDate.of(2027, 1, 5));
    UUID id = UUID.randomUUID();
    String json = "[{\"item_name\":\"茶\",\"day\":\"2027-01-05\"}]";
    Sent sent = laterq.send("bodies", laterq.message(List.of(line)).tag("lines"));
    laterq.send("bodies", laterq.message(json).tag("lines"));
    laterq.send("bodies", laterq.message(json.getBytes(UTF_8)).tag("lines"));
    laterq.send("bodies", laterq.message(id).tag("uuid"));
    laterq.sendAsync("bodies", laterq.message(new byte[] {0, -1}).tag("bytes")).join();
    clock.awaitListeners();

    assertThat(laterq.topic("bodies").message(sent.id()).text()).isEqualTo(json);
    assertThat(SEEN).containsExactlyInAnyOrder(line, line, line, id, "[0, -1]");
  }

  @Test
  void aBodyThatDoesNotFitIsRejected() {
    laterq.send("bodies", Message.text("no uuid").tag("uuid"));
    clock.awaitListeners();

    DeadLetter letter =
        laterq.topic("bodies").group("uuid").deadLetters().findFirst().orElseThrow();
    assertThat(letter.reason()).isEqualTo(DeadLetter.Reason.REJECTED);
    assertThat(letter.error()).startsWith("the body is not a java.util.UUID");
  }

  @Test
  void aFailureRollsBackAndIsRetriedAsTheAnnotationSays() {
    laterq.send("jobs", Message.text("fail").key("k"));
    laterq.send("jobs", Message.text("behind").key("k"));
    clock.advance(Duration.ofMinutes(50));
    assertThat(SEEN).containsExactly("fail1");
    clock.advance(Duration.ofMinutes(20));

    assertThat(SEEN).containsExactly("fail1", "fail2", "behind1");
    assertThat(db.sql("select number from invoices").query(String.class).list())
        .contains("behind")
        .doesNotContain("fail");
    assertThat(laterq.topic("jobs").group("g").deadLetters())
        .extracting(DeadLetter::error)
        .containsExactly("java.lang.IllegalStateException: out of order");
  }

  @Test
  void aSnoozeSpendsNoAttempt() {
    laterq.send("jobs", Message.text("snooze"));
    clock.advance(Duration.ofHours(1));
    assertThat(SEEN).containsExactly("snooze1", "snooze1");
  }

  @Test
  void anApplicationWithADatabaseHasAnOutbox(@Autowired LaterqOutbox outbox) {
    outbox.stop();
    laterq.sendAfterCommit("jobs", Message.text("stored"));
    assertThat(outbox.status().waiting()).isOne();
    outbox.start();
    clock.awaitListeners();
    assertThat(SEEN).containsExactly("stored1");
  }

  @Test
  void theListenersCanBeStoppedAndStarted() {
    listeners.stop();
    laterq.send("jobs", Message.text("meanwhile"));
    assertThat(laterq.topic("jobs").group("g").info().ready()).isOne();
    listeners.start();
    clock.awaitListeners();
    assertThat(SEEN).containsExactly("meanwhile1");
  }
}
