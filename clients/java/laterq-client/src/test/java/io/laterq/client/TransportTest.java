package io.laterq.client;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** Servers that are not what the client expects. */
@Timeout(120)
class TransportTest {
  @AutoClose
  final ServerSocket listener = new ServerSocket(0, 50, InetAddress.getByName("127.0.0.1"));

  final LaterqClient.Builder builder =
      LaterqClient.builder("http://127.0.0.1:" + listener.getLocalPort());

  TransportTest() throws IOException {}

  @Test
  void aBadUrlOrTokenIsNamedButNotShown() {
    for (String url :
        List.of(
            "",
            "127.0.0.1:1",
            "ftp://127.0.0.1",
            "http://me:secret@127.0.0.1",
            "http://127.0.0.1?secret")) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> LaterqClient.create(url))
          .withMessageStartingWith("url: ")
          .withMessageNotContaining("secret");
    }
    assertThatIllegalArgumentException()
        .isThrownBy(() -> builder.token("secret\n").build())
        .withMessageStartingWith("token: ")
        .withMessageNotContaining("secret");
  }

  @Test
  void aReplyThatStallsTimesOut() throws IOException {
    LaterqException failure =
        failureOn("200 OK\r\nContent-Length: 100\r\n\r\n{", builder.timeout(Duration.ofSeconds(2)));
    assertThat(failure.status()).isZero();
    assertThat(failure.isRetryable()).isTrue();
  }

  @Test
  void anotherProgramsSuccessIsNoConfirmation() throws IOException {
    assertThat(failureOn("200 OK\r\nContent-Length: 2\r\n\r\n{}", builder))
        .hasMessageContaining("not laterq's");
  }

  @Test
  void aRedirectIsNotFollowed() throws IOException {
    LaterqException failure =
        failureOn("307 Moved\r\nLocation: /other\r\nContent-Length: 0\r\n\r\n", builder);
    assertThat(failure.status()).isEqualTo(307);
    assertThat(failure.code()).isNull();
  }

  @Test
  void queuedSendsFailWithinTheirOwnRetryTime() {
    builder.timeout(Duration.ofSeconds(1)).retryFor(Duration.ZERO);
    Message large = Message.text("x".repeat(1 << 20));
    try (LaterqClient client = builder.build()) {
      List<CompletableFuture<Sent>> answers =
          Stream.generate(() -> client.topic("t").sendAsync(large)).limit(20).toList();
      // Far fewer failures than messages: those in the queue did not each wait out a timeout.
      assertThat(answers.stream().map(answer -> answer.handle((sent, e) -> e).join()).distinct())
          .doesNotContainNull()
          .hasSizeLessThan(20);
    }
  }

  private LaterqException failureOn(String reply, LaterqClient.Builder settings)
      throws IOException {
    try (LaterqClient client = settings.retryFor(Duration.ZERO).build()) {
      CompletableFuture<Sent> answer = client.topic("t").sendAsync(Message.text(""));
      try (Socket socket = listener.accept()) {
        socket.getInputStream().read();
        socket.getOutputStream().write(("HTTP/1.1 " + reply).getBytes(UTF_8));
        return (LaterqException) answer.handle((sent, failure) -> failure).join();
      }
    }
  }
}
