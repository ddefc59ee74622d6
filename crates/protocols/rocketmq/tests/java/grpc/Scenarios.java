import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/**
 * Runs every scenario side by side, and prints what each application saw. Each argument is a
 * broker, as {@code LABEL,ADDRESS,ADDRESS,SECRET}. Producers use the first, and consumers the
 * second. With a secret, the clients sign their calls and use TLS.
 */
final class Scenarios {
  private interface Scenario {
    void run(App app) throws Exception;
  }

  private Scenarios() {}

  public static void main(String[] brokers) throws InterruptedException {
    Map<String, Scenario> scenarios =
        Map.of(
            "fields", Producing::fields,
            "delay", Producing::delayAndRecall,
            "transaction", Producing::transactions,
            "invisible", Consuming::invisibleTime,
            "filters", Consuming::filters,
            "fifo", Consuming::fifo,
            "dead", Consuming::deadLetters,
            "slow", Consuming::slowListener);
    var threads = new ArrayList<Thread>();
    for (String broker : brokers) {
      String[] parts = broker.split(",", -1);
      scenarios.forEach(
          (name, scenario) -> {
            var app = new App(parts[0], name, parts[1], parts[2], parts[3]);
            threads.add(new Thread(() -> run(scenario, app)));
          });
    }
    threads.forEach(Thread::start);
    for (Thread thread : threads) {
      thread.join();
    }
    Runtime.getRuntime().halt(0);
  }

  private static void run(Scenario scenario, App app) {
    try {
      scenario.run(app);
    } catch (Exception failure) {
      app.see("FAILED", failure + " " + failure.getCause() + List.of(failure.getStackTrace()));
    }
  }
}
