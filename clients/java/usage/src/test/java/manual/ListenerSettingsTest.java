package manual;

import static manual.Observations.eventually;
import static manual.Observations.health;
import static org.assertj.core.api.Assertions.assertThat;

import io.laterq.client.DeadLetter;
import io.laterq.client.Group;
import io.laterq.client.GroupSettings;
import io.laterq.client.LaterqClient;
import io.laterq.client.Message;
import io.laterq.client.MessageInfo;
import io.laterq.client.Topic;
import io.laterq.spring.LaterqAutoConfiguration;
import io.laterq.spring.LaterqListener;
import io.laterq.test.TestBroker;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.autoconfigure.AutoConfigurations;
import org.springframework.boot.autoconfigure.context.PropertyPlaceholderAutoConfiguration;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.context.ApplicationContext;

/** What a listener does to its group's settings, and what it gets whatever they are. */
@Timeout(120)
class ListenerSettingsTest {
  static final String SECRET = "-secret-of-this-test";
  static final GroupSettings NAMED =
      GroupSettings.defaults().maxAttempts(3).backoff(Duration.ofSeconds(90), Duration.ofDays(3));

  @TempDir Path folder;
  TestBroker broker;
  @AutoClose LaterqClient operator;
  Topic topic;
  Group group;

  static class Recorder {
    final List<String> seen = new CopyOnWriteArrayList<>();
  }

  static class Plain extends Recorder {
    @LaterqListener(topic = "t", group = "g")
    void on(String body) {
      seen.add(body);
    }
  }

  static class Untagged extends Recorder {
    @LaterqListener(
        topic = "t",
        group = "g",
        maxAttempts = "${attempts:3}",
        backoff = "90s, 3d",
        ordered = "${ordered:}")
    void on(String body) {
      seen.add(body);
    }
  }

  static class Tagged extends Recorder {
    @LaterqListener(topic = "t", group = "g", tags = "${tag:a}", maxAttempts = "3")
    void on(String body) {
      seen.add(body);
    }
  }

  static class Fair extends Recorder {
    @LaterqListener(
        topic = "t",
        group = "g",
        tenantConcurrency = "4",
        tenantRate = "2.5",
        timeout = "5m")
    void on(String body) {
      seen.add(body);
    }
  }

  static class Typed extends Recorder {
    @LaterqListener(topic = "t", group = "g", maxAttempts = "1")
    void on(Map<String, Object> body) {
      seen.add(body.toString());
    }
  }

  @BeforeEach
  void start() throws IOException {
    broker =
        TestBroker.start(
            "--config",
            config(
                Map.of(
                    "admin", "'admin'", "reader", "'consume', 'read'", "consumer", "'consume'")));
    operator = LaterqClient.builder(broker.url()).token("admin" + SECRET).build();
    topic = operator.topic("t");
    group = topic.group("g");
  }

  @AfterEach
  void stop() {
    broker.close();
  }

  @Test
  void aListenerSetsItsLimitsAndLeavesAnOperatorsLaterOnes() {
    GroupSettings one = GroupSettings.defaults().tenantConcurrency(4);
    String expected = group.put(one.tenantRate(2.5).timeout(Duration.ofMinutes(5))).etag();
    group.put(GroupSettings.defaults());
    application(Fair.class, "admin")
        .run(
            context -> {
              assertThat(group.info().etag()).isEqualTo(expected);
              finish(send("before", null));
              String changed = group.put(one).etag();
              // After a failed receive, the listener looks whether its group was lost.
              broker.restart();
              finish(send("after", null));
              assertThat(group.info().etag()).isEqualTo(changed);
            });
  }

  @Test
  void aListenerChangesOnlyWhatItNames() {
    String expected = group.put(NAMED.rate(5)).etag();
    group.put(GroupSettings.defaults().rate(5));
    application(Untagged.class, "admin")
        .run(context -> assertThat(group.info().etag()).isEqualTo(expected));
  }

  @Test
  void itNeedsAdminOnlyToChangeSomething() {
    group.put(NAMED.rate(500));
    for (String token : List.of("reader", "consumer")) {
      application(Untagged.class, token)
          .run(
              context -> {
                finish(send(token, null));
                assertThat(seen(context)).containsExactly(token);
              });
    }
    application(Untagged.class, "reader")
        .withPropertyValues("attempts=4")
        .run(context -> assertThat(context).getFailure().hasStackTraceContaining("`admin`"));
    application(Untagged.class, "consumer")
        .withPropertyValues("ordered=true")
        .run(context -> assertThat(context).getFailure().hasStackTraceContaining("`read`"));
  }

  @Test
  void aListenerKeepsToItsTagsOnAnEmptyBroker() {
    application(Tagged.class, "admin")
        .run(
            context -> {
              String expected = group.info().etag();
              finish(send("before", "a"));
              replaceBroker(Map.of("admin", "'admin'"));
              finish(send("other", "b"), send("none", null), send("after", "a"));

              assertThat(seen(context)).containsExactly("before", "after");
              assertThat(group.info().etag()).isEqualTo(expected);
            });
  }

  @Test
  void itsOtherSettingsComeBackToo() {
    application(Untagged.class, "admin")
        .run(
            context -> {
              String expected = group.info().etag();
              finish(send("before", null));
              replaceBroker(Map.of("admin", "'admin'"));
              finish(send("after", null));
              assertThat(group.info().etag()).isEqualTo(expected);
            });
  }

  @Test
  void theyComeBackWhenAnotherConsumerHasCreatedTheLostGroup() {
    application(Untagged.class, "admin")
        .run(
            context -> {
              String expected = group.info().etag();
              finish(send("before", null));
              // What the receive of any consumer leaves on an empty broker.
              group.put(GroupSettings.defaults());
              eventually(
                  () -> {
                    finish(send("after", null));
                    return group.info().etag().equals(expected);
                  });
            });
  }

  @Test
  void aListenerKeepsToItsTagsWhenTheGroupLosesThemUnderAPoll() {
    application(Tagged.class, "admin")
        .run(
            context -> {
              finish(send("before", "a"));
              group.patch(GroupSettings.defaults().allTags());
              finish(send("other", "b"), send("after", "a"));
              assertThat(seen(context)).containsExactly("before", "after");
            });
  }

  @Test
  void listenersOfOneGroupLoseNoneOfEachOthersMessages() {
    application(Tagged.class, "admin")
        .run(
            first ->
                application(Tagged.class, "admin")
                    .withPropertyValues("tag=b")
                    .run(
                        second -> {
                          finish(
                              IntStream.range(0, 10)
                                  .mapToObj(i -> i % 2 == 0 ? "a" : "b")
                                  .map(tag -> send(tag, tag))
                                  .toArray(String[]::new));
                          assertThat(seen(first)).hasSize(5).containsOnly("a");
                          assertThat(seen(second)).hasSize(5).containsOnly("b");
                        }));
  }

  @Test
  void aListenerThatCannotReadItsGroupHandsOtherTagsBack() {
    application(Tagged.class, "consumer")
        .run(
            context -> {
              String other = send("other", "b");
              finish(send("mine", "a"));
              eventually(() -> states(other).contains(MessageInfo.GroupState.RETRYING));
              assertThat(seen(context)).containsExactly("mine");
            });
    application(Plain.class, "consumer")
        .run(context -> eventually(() -> seen(context).contains("other")));
  }

  @Test
  void aListenerOutlastsARefusedToken() {
    application(Plain.class, "next")
        .run(
            context -> {
              eventually(() -> health(context).contains("no such token"));
              replaceBroker(Map.of("admin", "'admin'", "next", "'consume'"));
              finish(send("job", null));
              assertThat(health(context)).startsWith("UP");
            });
  }

  @Test
  void aBodyThatTheMapperCannotReadCostsNoOther() {
    List<String> bodies =
        List.of(
            "{\"n\": " + "9".repeat(5000) + "}",
            "{\"n\": " + "[".repeat(100_000) + "]".repeat(100_000) + "}",
            "{\"n\": 1}");
    topic.sendBatch(bodies.stream().map(Message::json).toList());
    application(Typed.class, "admin")
        .run(
            context -> {
              eventually(() -> group.info().dead() == 2 && !seen(context).isEmpty());
              assertThat(seen(context)).containsExactly("{n=1}");
              assertThat(group.deadLetters())
                  .extracting(DeadLetter::reason)
                  .containsOnly(DeadLetter.Reason.REJECTED);
            });
  }

  private ApplicationContextRunner application(Class<? extends Recorder> listener, String token) {
    return new ApplicationContextRunner()
        .withConfiguration(
            AutoConfigurations.of(
                LaterqAutoConfiguration.class, PropertyPlaceholderAutoConfiguration.class))
        .withPropertyValues("laterq.url=" + broker.url(), "laterq.token=" + token + SECRET)
        .withBean(listener);
  }

  private void replaceBroker(Map<String, String> rolesByToken) throws IOException {
    broker.close();
    broker =
        TestBroker.start(
            "--listen", URI.create(broker.url()).getAuthority(), "--config", config(rolesByToken));
  }

  private String config(Map<String, String> rolesByToken) throws IOException {
    String token = "[[tokens]]%ntoken = '%s'%nroles = [%s]%ntopics = ['*']";
    List<String> tokens =
        rolesByToken.entrySet().stream()
            .map(it -> token.formatted(it.getKey() + SECRET, it.getValue()))
            .toList();
    return Files.write(folder.resolve("laterq.toml"), tokens).toString();
  }

  private String send(String body, String tag) {
    return topic.send(tag == null ? Message.text(body) : Message.text(body).tag(tag)).id();
  }

  /** Waits until the group has acked or skipped these messages. */
  private void finish(String... ids) {
    for (String id : ids) {
      eventually(() -> states(id).contains(MessageInfo.GroupState.DONE));
    }
  }

  private List<MessageInfo.GroupState> states(String id) {
    return topic.message(id).groups().stream().map(MessageInfo.Progress::state).toList();
  }

  private static List<String> seen(ApplicationContext context) {
    return context.getBean(Recorder.class).seen;
  }
}
