import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.time.Duration;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import org.redisson.Redisson;
import org.redisson.api.RedissonClient;
import org.redisson.api.StreamMessageId;
import org.redisson.api.stream.StreamAddArgs;
import org.redisson.api.stream.StreamReadArgs;
import org.redisson.client.codec.ByteArrayCodec;
import org.redisson.client.codec.Codec;
import org.redisson.client.codec.StringCodec;
import org.redisson.codec.CompositeCodec;
import org.redisson.config.Config;

/** Redis through Redisson. A list that an RDelayedQueue feeds is named like the intake. */
final class RedissonBroker implements Broker {
  private static final Codec FIELDS =
      new CompositeCodec(StringCodec.INSTANCE, ByteArrayCodec.INSTANCE, ByteArrayCodec.INSTANCE);

  /** Outlasts a reconnection. */
  private static final Map<String, StreamMessageId> LAST_READ = new ConcurrentHashMap<>();

  private final RedissonClient redisson;
  private volatile boolean closed;

  private RedissonBroker(String url) {
    var config = new Config().setNettyThreads(2).setThreads(2);
    var server = config.useSingleServer().setAddress(url).setTimeout(60_000);
    server.setConnectionMinimumIdleSize(1).setConnectionPoolSize(128).setPingConnectionInterval(0);
    redisson = Redisson.create(config);
  }

  public static void main(String[] args) {
    Driver.serve(() -> new RedissonBroker(args[0]));
  }

  @Override
  public void createTarget(String name) {}

  @Override
  public void send(String intake, List<Message> messages) {
    String[] place = intake.split(":", 2);
    switch (place[0]) {
      case "stream" -> append(place[1], messages);
      case "list" -> messages.forEach(it -> push(place[1], it));
      default -> messages.forEach(it -> offer(place[1], it));
    }
  }

  @Override
  public void listen(String name, Consumer<Message> receiver) {
    String[] place = name.split(":", 2);
    Consumer<String> ofText =
        it -> receiver.accept(new Message(it.getBytes(UTF_8), Map.of(), null));
    switch (place[0]) {
      case "stream" -> repeat(() -> read(place[1], receiver));
      case "channel" ->
          redisson
              .getTopic(place[1], StringCodec.INSTANCE)
              .addListener(String.class, (channel, text) -> ofText.accept(text));
      case "list" -> {
        var queue = redisson.<String>getBlockingQueue(place[1], StringCodec.INSTANCE);
        repeat(() -> ofText.accept(queue.take()));
      }
      default -> {
        var queue = redisson.<String>getBlockingQueue(place[1]);
        repeat(() -> ofText.accept(queue.take()));
      }
    }
  }

  @Override
  public void close() {
    closed = true;
    redisson.shutdown(0, 0, MILLISECONDS);
  }

  private void append(String stream, List<Message> messages) {
    var batch = redisson.createBatch();
    for (Message message : messages) {
      Map<String, byte[]> fields = new LinkedHashMap<>();
      message.headers().forEach((name, value) -> fields.put(name, value.getBytes(UTF_8)));
      if (message.delayMs() != null) {
        fields.put("laterq_delay_ms", message.delayMs().toString().getBytes(UTF_8));
      }
      fields.put("body", message.body());
      batch.<String, byte[]>getStream(stream, FIELDS).addAsync(StreamAddArgs.entries(fields));
    }
    batch.execute();
  }

  private void push(String list, Message message) {
    redisson.<byte[]>getQueue(list, ByteArrayCodec.INSTANCE).add(message.body());
  }

  /** In Redisson's default codec. Without its mover, only the bridge can deliver the message. */
  @SuppressWarnings("deprecation")
  private void offer(String queue, Message message) {
    var delayed = redisson.getDelayedQueue(redisson.<String>getBlockingQueue(queue));
    delayed.offer(new String(message.body(), UTF_8), message.delayMs(), MILLISECONDS);
    delayed.destroy();
  }

  private void read(String stream, Consumer<Message> receiver) {
    var after = LAST_READ.getOrDefault(stream, new StreamMessageId(0, 0));
    var request = StreamReadArgs.greaterThan(after).timeout(Duration.ofSeconds(5));
    var entries = redisson.<String, byte[]>getStream(stream, FIELDS).read(request);
    if (entries == null || closed) {
      return;
    }
    entries.forEach(
        (id, fields) -> {
          Map<String, String> headers = new HashMap<>();
          fields.forEach((name, value) -> headers.put(name, new String(value, UTF_8)));
          headers.remove("body");
          receiver.accept(new Message(fields.get("body"), headers, null));
          LAST_READ.put(stream, id);
        });
  }

  private void repeat(Step step) {
    Runnable loop =
        () -> {
          try {
            while (!closed) {
              step.run();
            }
          } catch (InterruptedException | RuntimeException failure) {
            // Expected if Redis was killed; the suite then reconnects.
            System.err.println("a listener ended: " + failure.getClass().getSimpleName());
          }
        };
    new Thread(loop).start();
  }

  private interface Step {
    void run() throws InterruptedException;
  }
}
