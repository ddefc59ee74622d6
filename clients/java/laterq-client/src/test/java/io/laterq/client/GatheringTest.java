package io.laterq.client;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** Which calls share a request. The shared scenarios check each caller's answer. */
@Timeout(120)
class GatheringTest {
  @AutoClose
  final ServerSocket listener = new ServerSocket(0, 50, InetAddress.getByName("127.0.0.1"));

  @AutoClose
  final LaterqClient client =
      LaterqClient.builder("http://127.0.0.1:" + listener.getLocalPort())
          .timeout(Duration.ofMinutes(5))
          .build();

  final Group group = client.topic("t").group("g");
  final List<Thread> callers = new ArrayList<>();

  GatheringTest() throws IOException {}

  @Test
  void callsBehindALostRequestShareTheNextInOrderUntilAReceiptComesAgain() throws Exception {
    final FutureTask<Settled> lost = ack("lost");
    final Socket held = listener.accept();
    final List<FutureTask<Settled>> later = List.of(ack("b"), ack("a"), ack("b"));
    ack("interrupted");
    callers.get(4).interrupt();
    callers.get(4).join();
    body(held);
    held.close();

    assertThat(lost).failsWithin(Duration.ofMinutes(1));
    assertThat(answer("{\"done\":1,\"stale\":[\"a\"]}")).isEqualTo("{\"receipts\":[\"b\",\"a\"]}");
    assertThat(answer("{\"done\":0,\"stale\":[\"b\"]}")).isEqualTo("{\"receipts\":[\"b\"]}");
    assertThat(List.of(later.get(0).get(), later.get(1).get(), later.get(2).get()))
        .containsExactly(
            new Settled(1, List.of()), new Settled(0, List.of("a")), new Settled(0, List.of("b")));
  }

  /** Returns once the call waits for its answer. */
  private FutureTask<Settled> ack(String receipt) throws InterruptedException {
    FutureTask<Settled> call = new FutureTask<>(() -> group.ack(List.of(receipt)));
    Thread caller = new Thread(call);
    callers.add(caller);
    caller.start();
    while (caller.getState() != Thread.State.TIMED_WAITING) {
      Thread.sleep(1);
    }
    return call;
  }

  /** Answers one request, and gives its body. */
  private String answer(String reply) throws IOException {
    try (Socket socket = listener.accept()) {
      String body = body(socket);
      String head = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: " + reply.length();
      socket.getOutputStream().write((head + "\r\n\r\n" + reply).getBytes(UTF_8));
      return body;
    }
  }

  private static String body(Socket socket) throws IOException {
    StringBuilder request = new StringBuilder();
    while (request.indexOf("}") < 0) {
      int next = socket.getInputStream().read();
      assertThat(next).isNotNegative();
      request.append((char) next);
    }
    return request.substring(request.indexOf("{"));
  }
}
