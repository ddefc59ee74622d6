package io.laterq.test;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * A real laterq on a free port, a temporary folder and a test clock. Close it to end the process.
 *
 * <p>The program is the one that the system property {@code laterq.binary} or the variable {@code
 * LATERQ_BINARY} names, or else {@code laterq} on the path.
 */
public final class TestBroker implements AutoCloseable {
  private static final Pattern LISTENING = Pattern.compile("laterq listening on (\\S+)\\R");
  private static final Duration PATIENCE = Duration.ofSeconds(60);

  private final Path folder;
  private final List<String> flags;
  private Process process;
  private final String url;

  private TestBroker(List<String> flags) throws IOException {
    this.flags = flags;
    folder = Files.createTempDirectory("laterq-");
    try {
      process = launch("127.0.0.1:0");
    } catch (IOException e) {
      deleteFolder();
      throw e;
    }
    try {
      url = awaitUrl();
    } catch (IOException | RuntimeException e) {
      close();
      throw e;
    }
  }

  /** Starts a broker with any further flags of {@code laterq serve}, and waits until it serves. */
  public static TestBroker start(String... flags) {
    try {
      return new TestBroker(List.of(flags));
    } catch (IOException e) {
      throw new UncheckedIOException(
          "cannot start laterq; put it on the path, or name it in LATERQ_BINARY: " + e.getMessage(),
          e);
    }
  }

  /** Such as {@code http://127.0.0.1:40123}. */
  public String url() {
    return url;
  }

  /** Ends the process as {@code kill -9} does, and keeps its data. */
  public void kill() {
    process.destroyForcibly().onExit().join();
  }

  /** Kills the process if it runs, and starts it again with the same data, URL and clock. */
  public void restart() {
    kill();
    try {
      process = launch(URI.create(url).getAuthority());
      awaitUrl();
    } catch (IOException e) {
      throw new UncheckedIOException("cannot start laterq again", e);
    }
  }

  /** Ends the process and deletes its data. */
  @Override
  public void close() {
    kill();
    deleteFolder();
  }

  private Process launch(String address) throws IOException {
    String binary =
        System.getProperty(
            "laterq.binary", System.getenv().getOrDefault("LATERQ_BINARY", "laterq"));
    List<String> command = new ArrayList<>(List.of(binary, "serve", "--test-clock"));
    command.addAll(List.of("--data", folder.resolve("data").toString()));
    if (!flags.contains("--listen")) {
      command.addAll(List.of("--listen", address));
    }
    command.addAll(flags);
    ProcessBuilder builder = new ProcessBuilder(command);
    // The developer's own settings could point the test at a real store.
    builder.environment().keySet().removeIf(name -> name.startsWith("LATERQ_"));
    return builder.redirectErrorStream(true).redirectOutput(log().toFile()).start();
  }

  private String awaitUrl() throws IOException {
    long deadline = System.nanoTime() + PATIENCE.toNanos();
    while (true) {
      boolean hopeless = !process.isAlive() || System.nanoTime() - deadline > 0;
      String printed = new String(Files.readAllBytes(log()), UTF_8);
      Matcher listening = LISTENING.matcher(printed);
      if (listening.find()) {
        return listening.group(1);
      }
      if (hopeless) {
        throw new IllegalStateException("laterq did not start:\n" + printed);
      }
      try {
        Thread.sleep(10);
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
        throw new IllegalStateException("interrupted while laterq was starting", e);
      }
    }
  }

  private Path log() {
    return folder.resolve("log");
  }

  private void deleteFolder() {
    if (Files.notExists(folder)) {
      return;
    }
    try (Stream<Path> paths = Files.walk(folder)) {
      for (Path path : paths.sorted(Comparator.reverseOrder()).toList()) {
        Files.delete(path);
      }
    } catch (IOException e) {
      throw new UncheckedIOException("cannot delete " + folder, e);
    }
  }
}
