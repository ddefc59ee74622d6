package io.laterq.client;

import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.function.Supplier;

/**
 * Gives a worker's group the settings that the worker names, and keeps other tags from its handler.
 *
 * <p>After the start it restores them only on a group that has been lost, as with a server that was
 * replaced. Any consumer's receive creates it anew, so a group with nothing but defaults counts as
 * lost. Any other difference is the wish of an operator, or of a newer release of the application.
 */
final class GroupKeeper {
  private static final Logger LOG = System.getLogger(Worker.class.getName());

  /** A group can be lost with no request failing, so what was seen of it holds only this long. */
  private static final Duration TRUSTED = Duration.ofSeconds(1);

  /** A token that may not read the group is seldom given that role. */
  private static final Duration TRUSTED_UNREAD = Duration.ofMinutes(1);

  private static final Duration SHORTEST_SNOOZE = Duration.ofMillis(100);
  private static final Duration LONGEST_SNOOZE = Duration.ofMinutes(10);

  private final Group group;
  private final NamedSettings settings;
  private final List<String> tags;
  private final Duration lease;
  private volatile boolean inDoubt = true;
  private volatile long checkedNanos;
  private volatile Duration trusted = TRUSTED;

  // Guarded by this.
  private boolean started;
  private boolean mustApply = true;

  /** As last seen; empty for all tags, or if they cannot be read. */
  private List<String> groupTags = List.of();

  GroupKeeper(Group group, GroupSettings settings, Duration lease) {
    this.group = group;
    this.settings = group.named(settings);
    this.tags = this.settings.tags();
    this.lease = lease;
  }

  /** Looks at the group first if a request has failed, or the last look is old. */
  List<Delivery> receive(Supplier<List<Delivery>> receive) {
    if (inDoubt || isOld()) {
      check();
    }
    try {
      return receive.get();
    } catch (LaterqException e) {
      inDoubt = true;
      throw e;
    }
  }

  boolean wants(Delivery delivery) {
    return takes(tags, delivery);
  }

  /** Handles a message of another tag: it is acked only if the group itself would skip it. */
  synchronized void passOver(Delivery delivery) {
    try {
      if (!takes(groupTags, delivery) || isOld()) {
        check();
      }
      if (!takes(groupTags, delivery)) {
        return;
      }
    } catch (LaterqException e) {
      // The next receive checks again, and reports it.
    }
    // Longer as it waits, so that a tag which nobody takes costs little.
    Duration waited = Duration.between(delivery.dueAt(), delivery.leaseUntil()).minus(lease);
    throw new SnoozeException(
        Durations.min(Durations.max(waited.dividedBy(10), SHORTEST_SNOOZE), LONGEST_SNOOZE));
  }

  private boolean isOld() {
    return System.nanoTime() - checkedNanos > trusted.toNanos();
  }

  private synchronized void check() {
    inDoubt = true;
    checkedNanos = System.nanoTime();
    Optional<Fields> stored;
    try {
      stored = settings.read();
    } catch (LaterqException e) {
      if (!settings.canDoWithout(e)) {
        throw e;
      }
      if (!started) {
        LOG.log(Level.WARNING, group + ": goes on with unchecked settings: " + e.getMessage());
      }
      trusted = TRUSTED_UNREAD;
      checked(List.of());
      return;
    }
    trusted = TRUSTED;
    if (started && stored.isEmpty()) {
      // A receive creates a group that is missing, and is refused by one that was deleted.
      List<Delivery> taken = group.receive(1, Duration.ZERO);
      mustApply = true;
      group.snooze(taken.stream().map(Delivery::receipt).toList(), Duration.ZERO);
      stored = settings.read();
    }
    boolean lacksTags = !tags.isEmpty() && stored.filter(it -> it.has("tags")).isEmpty();
    mustApply |= lacksTags || stored.filter(NamedSettings::areDefaults).isPresent();
    NamedSettings due = mustApply ? settings : settings.onlyTags();
    // The other consumers' tags come back too, before a receive can skip their messages.
    Fields now = (lacksTags ? due.withTags(groupTags) : due).applyTo(stored);
    mustApply = false;
    checked(now.has("tags") ? now.texts("tags") : List.of());
  }

  private void checked(List<String> seen) {
    if (!tags.isEmpty() && !tags.containsAll(seen) && !seen.equals(groupTags)) {
      LOG.log(
          Level.WARNING,
          group
              + ": has the tags "
              + seen
              + ", of which this worker takes "
              + tags
              + "; remove any that no consumer takes with `laterq group set --tags`");
    }
    groupTags = seen;
    started = true;
    inDoubt = false;
  }

  private static boolean takes(List<String> tags, Delivery delivery) {
    return tags.isEmpty() || (delivery.tag() != null && tags.contains(delivery.tag()));
  }
}
