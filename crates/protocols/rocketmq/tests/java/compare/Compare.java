import java.util.LinkedHashMap;
import java.util.List;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/**
 * Runs every scenario, and prints what each application saw. Each argument is a broker, as
 * {@code LABEL,ADDRESS,ADDRESS}. Producers use the first, and consumers the second.
 */
final class Compare {
  /** Each client has dozens of threads, so all at once would starve the servers. */
  private static final int AT_ONCE = 6;

  private interface Scenario {
    void run(Site site) throws Exception;
  }

  private Compare() {}

  public static void main(String[] brokers) throws InterruptedException {
    var scenarios = new LinkedHashMap<String, Scenario>();
    // Those that wait longest go first.
    scenarios.put("pop", Pushing::pop);
    scenarios.put("transactions", Sending::inTransactions);
    scenarios.put("sends", Sending::everyKind);
    scenarios.put("recall", Sending::recalled);
    scenarios.put("namespace", Sending::inNamespace);
    scenarios.put("request", Sending::requestAndReply);
    scenarios.put("traces", Sending::traced);
    scenarios.put("order", Pushing::orderByQueue);
    scenarios.put("stall", Pushing::oneQueueStalls);
    scenarios.put("broadcast", Pushing::broadcast);
    scenarios.put("dead", Pushing::deadLetters);
    scenarios.put("selector", Pushing::sqlSelector);
    scenarios.put("filters", Pulling::filters);
    scenarios.put("assign", Pulling::assignAndSeek);
    scenarios.put("subscribe", Pulling::subscribeAndSeek);
    scenarios.put("offsets", OwnOffsets::saved);
    scenarios.put("balanced", OwnOffsets::balanced);
    scenarios.put("litecast", OwnOffsets::broadcast);
    scenarios.put("query", Pulling::lookUp);
    var pool = Executors.newFixedThreadPool(AT_ONCE);
    scenarios.forEach(
        (name, scenario) -> {
          for (String broker : brokers) {
            String[] parts = broker.split(",");
            pool.execute(() -> run(scenario, new Site(parts[0], name, parts[1], parts[2])));
          }
        });
    pool.shutdown();
    pool.awaitTermination(10, TimeUnit.MINUTES);
    Runtime.getRuntime().halt(0);
  }

  private static void run(Scenario scenario, Site site) {
    try {
      scenario.run(site);
    } catch (Exception failure) {
      site.see("FAILED", failure + " " + failure.getCause() + List.of(failure.getStackTrace()));
    }
    new Thread(site::close).start();
  }
}
