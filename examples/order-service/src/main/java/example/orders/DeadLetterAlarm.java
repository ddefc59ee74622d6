package example.orders;

import io.laterq.client.DeadLetter;
import io.laterq.client.Group;
import io.laterq.spring.LaterqListeners;
import java.util.HashSet;
import java.util.Set;
import org.springframework.scheduling.annotation.Scheduled;
import org.springframework.stereotype.Component;

/** Asks the broker, since the last attempt may also have ended in a crash of this service. */
@Component
class DeadLetterAlarm {
  private final LaterqListeners listeners;
  private final Notifier notifier;
  private Set<String> known = Set.of();

  DeadLetterAlarm(LaterqListeners listeners, Notifier notifier) {
    this.listeners = listeners;
    this.notifier = notifier;
  }

  @Scheduled(initialDelayString = "10s", fixedDelayString = "10s")
  synchronized void check() {
    Set<String> dead = new HashSet<>();
    for (DeadLetter letter : listeners.groups().stream().flatMap(Group::deadLetters).toList()) {
      String death = letter.id() + letter.diedAt();
      dead.add(death);
      if (!known.contains(death)) {
        notifier.alarm(letter);
      }
    }
    known = dead;
  }
}
