package io.laterq.client;

import static org.assertj.core.api.Assertions.assertThat;

import io.laterq.test.TestBroker;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CountDownLatch;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** What is particular to Java; the shared scenarios cover the rest. */
@Timeout(120)
class WorkerTest {
  @AutoClose static final TestBroker BROKER = TestBroker.start();
  @AutoClose final LaterqClient client = LaterqClient.create(BROKER.url());
  final Topic topic = client.topic(UUID.randomUUID().toString());
  final Group group = topic.group("g");
  final CountDownLatch started = new CountDownLatch(1);

  @Test
  void aHandlerThatOutlastsTheDrainIsInterruptedAndSpendsNoAttempt() throws Exception {
    topic.send(Message.text("endless"));
    Worker worker =
        group
            .worker()
            .drainTimeout(Duration.ZERO)
            .start(
                delivery -> {
                  started.countDown();
                  new CountDownLatch(1).await();
                });
    started.await();

    worker.close();

    assertThat(group.receive(1, Duration.ofSeconds(20)))
        .extracting(Delivery::attempt)
        .containsExactly(1);
  }

  @Test
  void aHandlerPastTheGroupsTimeoutIsInterruptedAndFreesItsThread() throws Exception {
    group.put(GroupSettings.defaults().timeout(Duration.ofMillis(300)).maxAttempts(1));
    String endless = topic.send(Message.text("endless")).id();
    topic.send(Message.text("next"));
    group
        .worker()
        .concurrency(1)
        .lease(Duration.ofMillis(300))
        .start(
            delivery -> {
              if (delivery.id().equals(endless)) {
                new CountDownLatch(1).await();
              }
              started.countDown();
            });
    started.await();

    assertThat(topic.message(endless).history())
        .extracting(Event::kind)
        .containsExactly(Event.Kind.PUBLISHED, Event.Kind.LEASE_ENDED, Event.Kind.DEAD);
  }

  @Test
  void anErrorWithBrokenTextAndAnInterruptStillNacks() throws Exception {
    handleOne(
        delivery -> {
          Thread.currentThread().interrupt();
          throw new AssertionError("half \ud800 and \0", new IOException("the root"));
        });
    assertThat(group.deadLetters())
        .singleElement()
        .extracting(DeadLetter::error)
        .asString()
        .contains("half ?", "the root");
  }

  @Test
  void aSnoozeThatIsRefusedIsANack() throws Exception {
    handleOne(
        delivery -> {
          throw new SnoozeException(Duration.ofDays(100_000));
        });
    assertThat(group.deadLetters())
        .singleElement()
        .extracting(DeadLetter::error)
        .asString()
        .startsWith("delay: ");
  }

  @Test
  void aWrappedRejectCounts() throws Exception {
    handleOne(
        delivery -> {
          throw new CompletionException(new RejectException("no such order"));
        });
    assertThat(group.deadLetters())
        .extracting(DeadLetter::reason)
        .containsExactly(DeadLetter.Reason.REJECTED);
  }

  @Test
  void closingTheClientDrainsItsWorkersWhoseHandlersMayStillSend() throws Exception {
    Message later = Message.text("next stage").delay(Duration.ofDays(1));
    topic.send(Message.text("first stage"));
    Worker worker =
        group
            .worker()
            .start(
                delivery -> {
                  started.countDown();
                  topic.send(later);
                });
    started.await();

    client.close();

    assertThat(worker.ended()).isCompleted();
    assertThat(topic.info().scheduled()).isOne();
    assertThat(group.info().leased()).isZero();
  }

  @Test
  void everyMessageOfABacklogIsHandledOnce() throws Exception {
    topic.sendBatch(Collections.nCopies(1000, Message.text("")));
    List<String> ids = Collections.synchronizedList(new ArrayList<>());
    CountDownLatch all = new CountDownLatch(1000);
    Worker worker =
        group
            .worker()
            .concurrency(100)
            .lease(Duration.ofHours(1))
            .start(
                delivery -> {
                  ids.add(delivery.id());
                  all.countDown();
                });
    all.await();
    worker.close();

    assertThat(ids).hasSize(1000).doesNotHaveDuplicates();
    assertThat(group.info())
        .extracting(GroupInfo::ready, GroupInfo::leased, GroupInfo::retrying)
        .containsOnly(0L);
  }

  private void handleOne(Handler handler) throws InterruptedException {
    topic.send(Message.text("one"));
    Worker worker =
        group
            .worker()
            .settings(GroupSettings.defaults().maxAttempts(1))
            .start(
                delivery -> {
                  started.countDown();
                  handler.handle(delivery);
                });
    started.await();
    worker.close();
  }
}
