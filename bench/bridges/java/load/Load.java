import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.function.Consumer;

/** Sends delayed messages as fast as they are confirmed, and accounts for each that arrives. */
final class Load {
  private static final int MESSAGES = setting("LOAD_MESSAGES");
  private static final int WARM_UP = MESSAGES / 10;
  private static final int BODY_BYTES = setting("LOAD_BODY_BYTES");
  private static final int DELAY_MS = setting("LOAD_DELAY_MS");
  private static final int SPREAD_MS = setting("LOAD_SPREAD_MS");

  /** After this long without an arrival, what is missing counts as lost. */
  private static final long SILENCE_MS = 30_000L + DELAY_MS + SPREAD_MS;

  /** How long repeats are waited for at the end. */
  private static final long LINGER_MS = 1_000;

  private final BitSet arrived = new BitSet();
  private final long[] lateness = new long[WARM_UP + MESSAGES];
  private final Random random = new Random(1);
  private int count;
  private int early;
  private int repeated;
  private long lastArrival;

  /** A broker's client. */
  interface Ends {
    /** Passes on the body of each delivery from now on, from other threads. */
    void listen(Consumer<byte[]> receiver) throws Exception;

    /** Need not wait for the confirmation. */
    void send(int number, byte[] body, long delayMs) throws Exception;

    /** Returns once all are confirmed. */
    void flush() throws Exception;
  }

  private Load() {}

  /** Prints the figures as a line of JSON, and ends the program. */
  static void run(Callable<Ends> connect) {
    try {
      Ends ends = connect.call();
      var load = new Load();
      ends.listen(load::receive);
      load.exchange(ends, 0, WARM_UP);
      var cpu = new Cpu();
      long began = System.currentTimeMillis();
      load.exchange(ends, WARM_UP, WARM_UP + MESSAGES);
      String cpuFigures = cpu.microsPer(MESSAGES);
      Thread.sleep(LINGER_MS);
      System.out.println(load.figures(began, cpuFigures));
      Runtime.getRuntime().halt(0);
    } catch (Exception failure) {
      failure.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
  }

  private void exchange(Ends ends, int from, int until) throws Exception {
    for (int number = from; number < until; number++) {
      long delayMs = DELAY_MS + random.nextInt(SPREAD_MS + 1);
      var body = ByteBuffer.allocate(BODY_BYTES).putInt(number);
      ends.send(number, body.putLong(System.currentTimeMillis() + delayMs).array(), delayMs);
    }
    ends.flush();
    long flushed = System.currentTimeMillis();
    synchronized (this) {
      while (count < until
          && System.currentTimeMillis() - Math.max(flushed, lastArrival) < SILENCE_MS) {
        wait(100);
      }
    }
  }

  private synchronized void receive(byte[] bytes) {
    var body = ByteBuffer.wrap(bytes);
    int number = body.getInt();
    if (arrived.get(number)) {
      repeated++;
      return;
    }
    arrived.set(number);
    count++;
    lastArrival = System.currentTimeMillis();
    lateness[number] = lastArrival - body.getLong();
    early += lateness[number] < 0 ? 1 : 0;
  }

  private synchronized String figures(long began, String cpu) {
    long[] late = Arrays.copyOfRange(lateness, WARM_UP, lateness.length);
    Arrays.sort(late);
    long busyMs = Math.max(1, lastArrival - began - DELAY_MS - SPREAD_MS);
    return String.format(
        "{\"per_second\": %d, \"late_p50_ms\": %d, \"late_p99_ms\": %d,"
            + " \"lost\": %d, \"early\": %d, \"repeated\": %d, \"cpu_us\": %s}",
        Math.max(0, count - WARM_UP) * 1000L / busyMs,
        Math.max(0, late[late.length / 2]),
        Math.max(0, late[(int) (late.length * 0.99)]),
        lateness.length - count,
        early,
        repeated,
        cpu);
  }

  private static int setting(String name) {
    return Integer.parseInt(System.getenv(name));
  }
}
