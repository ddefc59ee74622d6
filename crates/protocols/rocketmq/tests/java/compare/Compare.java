import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * Runs every scenario side by side, and prints what each application saw. Each argument is a
 * broker, as {@code LABEL,ADDRESS,ADDRESS}. Producers use the first, and consumers the second.
 */
final class Compare {
  private interface Scenario {
    void run(Site site) throws Exception;
  }

  private Compare() {}

  public static void main(String[] brokers) throws InterruptedException {
    var scenarios = new TreeMap<String, Scenario>();
    scenarios.put("sends", Sending::everyKind);
    scenarios.put("recall", Sending::recalled);
    scenarios.put("namespace", Sending::inNamespace);
    scenarios.put("transactions", Sending::inTransactions);
    scenarios.put("request", Sending::requestAndReply);
    scenarios.put("traces", Sending::traced);
    scenarios.put("order", Pushing::orderByQueue);
    scenarios.put("stall", Pushing::oneQueueStalls);
    scenarios.put("broadcast", Pushing::broadcast);
    scenarios.put("dead", Pushing::deadLetters);
    scenarios.put("selector", Pushing::sqlSelector);
    scenarios.put("pop", Pushing::pop);
    scenarios.put("filters", Pulling::filters);
    scenarios.put("assign", Pulling::assignAndSeek);
    scenarios.put("subscribe", Pulling::subscribeAndSeek);
    scenarios.put("offsets", OwnOffsets::saved);
    scenarios.put("balanced", OwnOffsets::balanced);
    scenarios.put("litecast", OwnOffsets::broadcast);
    scenarios.put("query", Pulling::lookUp);
    var threads = new ArrayList<Thread>();
    for (String broker : brokers) {
      List<String> parts = List.of(broker.split(","));
      for (Map.Entry<String, Scenario> named : scenarios.entrySet()) {
        var site = new Site(parts.get(0), named.getKey(), parts.get(1), parts.get(2));
        threads.add(new Thread(() -> run(named.getValue(), site)));
      }
    }
    threads.forEach(Thread::start);
    for (Thread thread : threads) {
      thread.join();
    }
    Runtime.getRuntime().halt(0);
  }

  private static void run(Scenario scenario, Site site) {
    try {
      scenario.run(site);
    } catch (Exception failure) {
      site.see("FAILED", failure + " " + failure.getCause() + List.of(failure.getStackTrace()));
    }
    site.close();
  }
}
