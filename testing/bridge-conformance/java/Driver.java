import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.Base64;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.Timer;
import java.util.TimerTask;
import java.util.concurrent.Callable;

/** Runs a {@link Broker} for the suite, by lines of tab-separated words. Content is in Base64. */
final class Driver {
  private static final long REPORT_EVERY_MS = 1_000;
  private static final long RETRY_PAUSE_MS = 200;

  private final Callable<Broker> connect;
  private final List<String> listened = new ArrayList<>();
  private Broker broker;

  private Driver(Callable<Broker> connect) throws Exception {
    this.connect = connect;
    this.broker = connect.call();
  }

  /** Serves until its input ends. A main method calls this and nothing else. */
  static void serve(Callable<Broker> connect) {
    reportWaitsOf(Thread.currentThread());
    try (var input = new BufferedReader(new InputStreamReader(System.in, UTF_8))) {
      var driver = new Driver(connect);
      for (String line = input.readLine(); line != null; line = input.readLine()) {
        driver.obey(line.split("\t", -1));
        System.out.println("done");
      }
    } catch (Exception failure) {
      failure.printStackTrace();
      report("it ended with " + failure);
    }
    Runtime.getRuntime().halt(0);
  }

  private void obey(String[] words) throws Exception {
    switch (words[0]) {
      case "target" -> broker.createTarget(words[1]);
      case "intake" -> broker.createIntake(words[1], words[2]);
      case "send" -> {
        var messages = List.of(words).subList(2, words.length).stream().map(Driver::parse);
        broker.send(words[1], messages.toList());
      }
      case "listen" -> {
        listened.add(words[1]);
        listen(words[1]);
      }
      case "reconnect" -> reconnect();
      default -> throw new IllegalArgumentException(words[0]);
    }
  }

  /** A broker may open its port while its queues are recovering. The suite limits the wait. */
  private void reconnect() throws Exception {
    while (true) {
      broker.close();
      try {
        broker = connect.call();
        for (String name : listened) {
          listen(name);
        }
        return;
      } catch (Exception notReady) {
        System.out.println("The client reconnects again after " + notReady);
        Thread.sleep(RETRY_PAUSE_MS);
      }
    }
  }

  /** So that an order that never ends can say where it waits. */
  private static void reportWaitsOf(Thread thread) {
    var task =
        new TimerTask() {
          @Override
          public void run() {
            var calls = new StringJoiner(" < ");
            for (StackTraceElement call : thread.getStackTrace()) {
              calls.add(call.getFileName() + ":" + call.getMethodName());
            }
            report("it waits in " + calls);
          }
        };
    new Timer(true).schedule(task, REPORT_EVERY_MS, REPORT_EVERY_MS);
  }

  private static void report(String state) {
    System.out.println("state\t" + state.replaceAll("\\s", " "));
  }

  private void listen(String name) throws Exception {
    broker.listen(name, message -> System.out.println("got\t" + name + "\t" + format(message)));
  }

  /** The delay, the body, and then names and values in turn, with commas between. */
  private static Message parse(String word) {
    String[] parts = word.split(",", -1);
    var decoder = Base64.getDecoder();
    Map<String, String> headers = new LinkedHashMap<>();
    for (int at = 2; at < parts.length; at += 2) {
      var name = new String(decoder.decode(parts[at]), UTF_8);
      headers.put(name, new String(decoder.decode(parts[at + 1]), UTF_8));
    }
    Long delayMs = parts[0].isEmpty() ? null : Long.valueOf(parts[0]);
    return new Message(decoder.decode(parts[1]), headers, delayMs);
  }

  /** The same, with the time of arrival in place of the delay. */
  private static String format(Message message) {
    var encoder = Base64.getEncoder();
    var word = new StringBuilder().append(System.currentTimeMillis());
    word.append(',').append(encoder.encodeToString(message.body()));
    for (var header : message.headers().entrySet()) {
      word.append(',').append(encoder.encodeToString(header.getKey().getBytes(UTF_8)));
      word.append(',').append(encoder.encodeToString(header.getValue().getBytes(UTF_8)));
    }
    return word.toString();
  }
}
