package example.orders;

import io.laterq.client.DeadLetter;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import org.springframework.context.annotation.Primary;

/** Records each notice under its order, and lets a test interfere with a cancellation. */
@Primary
class RecordingNotifier extends Notifier {
  final Map<String, Runnable> duringCancel = new ConcurrentHashMap<>();
  private final Map<String, List<String>> notices = new ConcurrentHashMap<>();

  List<String> about(String orderNo) {
    return notices.computeIfAbsent(orderNo, unknown -> new CopyOnWriteArrayList<>());
  }

  @Override
  void remind(String orderNo) {
    about(orderNo).add("reminder");
  }

  @Override
  void cancelled(String orderNo) {
    about(orderNo).add("cancelled");
    duringCancel.getOrDefault(orderNo, () -> {}).run();
  }

  @Override
  void alarm(DeadLetter letter) {
    about(letter.key()).add("alarm: " + letter.error());
  }
}
