import java.util.Map;
import java.util.StringJoiner;
import java.util.TreeMap;

/** The CPU time from now on of this process, and of the NAME=PID words in LOAD_PROCESSES. */
final class Cpu {
  private final Map<String, ProcessHandle> processes = new TreeMap<>();
  private final Map<String, Long> nanosBefore = new TreeMap<>();

  Cpu() {
    processes.put("clients", ProcessHandle.current());
    for (String word : System.getenv().getOrDefault("LOAD_PROCESSES", "").split(" ")) {
      String[] parts = word.split("=");
      if (parts.length == 2) {
        processes.put(parts[0], ProcessHandle.of(Long.parseLong(parts[1])).orElseThrow());
      }
    }
    processes.forEach((name, process) -> nanosBefore.put(name, nanos(process)));
  }

  /** As a JSON object. */
  String microsPer(int messages) {
    var json = new StringJoiner(", ", "{", "}");
    processes.forEach(
        (name, process) -> {
          double micros = (nanos(process) - nanosBefore.get(name)) / 1e3;
          json.add("\"" + name + "\": " + micros / messages);
        });
    return json.toString();
  }

  private static long nanos(ProcessHandle process) {
    return process.info().totalCpuDuration().orElseThrow().toNanos();
  }
}
