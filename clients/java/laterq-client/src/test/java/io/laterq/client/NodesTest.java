package io.laterq.client;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.sun.net.httpserver.HttpServer;
import io.laterq.test.TestBroker;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** A client with several URLs. */
@Timeout(120)
class NodesTest {
  @AutoClose static final TestBroker BROKER = TestBroker.start();

  @Test
  void anyCallPassesOverANodeThatTakesNoConnection() throws IOException {
    try (Socket unheard = new Socket()) {
      unheard.bind(new InetSocketAddress("127.0.0.1", 0));
      String away = "http://127.0.0.1:" + unheard.getLocalPort();
      try (LaterqClient client = LaterqClient.create(away + ", " + BROKER.url());
          LaterqClient lost = LaterqClient.create(away + "/a," + away + "/b")) {
        assertThat(client.topic("t").cancel(Selection.key("k")).changed()).isZero();
        assertThatThrownBy(lost::ready).hasMessageContaining("no answer from " + away);
      }
    }
  }

  @Test
  void onlyASendIsRepeatedAfterItMayHaveArrived() throws IOException {
    AtomicInteger requests = new AtomicInteger();
    HttpServer mute = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
    mute.createContext(
        "/",
        exchange -> {
          requests.incrementAndGet();
          exchange.close();
        });
    mute.start();
    String urls = "http://127.0.0.1:" + mute.getAddress().getPort() + "," + BROKER.url();
    try (LaterqClient sender = LaterqClient.create(urls);
        LaterqClient canceller = LaterqClient.create(urls)) {
      sender.topic("sent").send(Message.text("").key("k").delay(Duration.ofHours(1)));

      Topic topic = canceller.topic("sent");
      assertThatThrownBy(() -> topic.cancel(Selection.key("k")))
          .isInstanceOf(LaterqException.class);
      assertThat(topic.cancel(Selection.key("k")).changed()).isOne();
      assertThat(requests).hasValue(2);
    } finally {
      mute.stop(0);
    }
  }

  @Test
  void aNodeThatHangsLeavesASendTimeForTheNext() throws IOException {
    try (ServerSocket hanging = new ServerSocket(0, 50, InetAddress.getByName("127.0.0.1"));
        LaterqClient client =
            LaterqClient.builder("http://127.0.0.1:" + hanging.getLocalPort() + "," + BROKER.url())
                .timeout(Duration.ofHours(1))
                .retryFor(Duration.ofSeconds(24))
                .build()) {
      assertThat(client.topic("t").send(Message.text("")).outcome())
          .isEqualTo(Sent.Outcome.CREATED);
    }
  }

  @Test
  void everyUrlIsChecked() {
    for (String second : new String[] {"", "127.0.0.1:1"}) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> LaterqClient.create(BROKER.url() + "," + second))
          .withMessageStartingWith("url: ");
    }
  }
}
