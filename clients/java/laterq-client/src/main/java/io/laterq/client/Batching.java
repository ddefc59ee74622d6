package io.laterq.client;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * A kind of call that can share a request, and how each caller gets its own answer from the reply.
 * Calls share one if their kinds are equal.
 *
 * @param <E> what each call adds to the request
 * @param <A> what each caller gets
 */
interface Batching<E, A> {
  /** One try. It gives an answer for each entry. */
  List<A> post(Transport transport, List<E> entries);

  /** About how many bytes the entry takes. */
  default int size(E entry) {
    return entry.toString().length();
  }

  default Duration retryFor() {
    return Duration.ZERO;
  }

  /** Keeps equal entries apart, where the server would answer them as one. */
  default boolean distinct() {
    return false;
  }

  /** If no timeout ends a call in the queue, the failure of an earlier request has to. */
  default boolean waitsWithoutLimit() {
    return false;
  }

  record Sends(String path, Duration retryFor) implements Batching<Outgoing, Sent> {
    @Override
    public List<Sent> post(Transport transport, List<Outgoing> messages) {
      return messages.size() == 1
          ? List.of(messages.get(0).publish(transport, path))
          : Outgoing.publish(transport, path, messages);
    }

    @Override
    public int size(Outgoing message) {
      return message.json().length;
    }

    @Override
    public boolean waitsWithoutLimit() {
      return true;
    }
  }

  /** Each answer says whether none of the key's messages was due. */
  record KeyCancels(String path, Request options, Duration retryFor)
      implements Batching<String, Boolean> {
    @Override
    public List<Boolean> post(Transport transport, List<String> keys) {
      Fields reply = transport.post(path, options.with("keys", keys), transport.sendTimeout);
      Changes report = Changes.from(reply, "cancelled");
      if (keys.size() == 1) {
        return List.of(report.tooLate() == 0);
      }
      List<String> late =
          report.messages().stream()
              .filter(change -> change.outcome() == Changes.Outcome.TOO_LATE)
              .map(Changes.Change::key)
              .toList();
      if (late.size() < report.tooLate()) {
        // The list was cut short, and only shorter ones can tell whose messages were due.
        List<Boolean> inTime = new ArrayList<>(post(transport, keys.subList(0, keys.size() / 2)));
        inTime.addAll(post(transport, keys.subList(keys.size() / 2, keys.size())));
        return inTime;
      }
      Set<String> lateKeys = new HashSet<>(late);
      return keys.stream().map(key -> !lateKeys.contains(key)).toList();
    }
  }

  /** Cancels or reschedules. An id has one match at most, so the report lists them all. */
  record ChangesById(String path, Request options, String count)
      implements Batching<String, Changes> {
    @Override
    public List<Changes> post(Transport transport, List<String> ids) {
      Changes report = Changes.from(transport.post(path, options.with("ids", ids)), count);
      Map<String, Changes> own = new HashMap<>();
      report.messages().forEach(change -> own.put(change.id(), Changes.of(change)));
      return ids.stream().map(id -> own.getOrDefault(id, Changes.NONE)).toList();
    }

    @Override
    public boolean distinct() {
      return true;
    }
  }

  record Acks(String path) implements Batching<String, Settled> {
    @Override
    public List<Settled> post(Transport transport, List<String> receipts) {
      Fields reply = transport.post(path, Request.EMPTY.with("receipts", receipts));
      Set<String> stale = new HashSet<>(Settled.from(reply).stale());
      return receipts.stream()
          .map(it -> stale.contains(it) ? new Settled(0, List.of(it)) : new Settled(1, List.of()))
          .toList();
    }

    @Override
    public boolean distinct() {
      return true;
    }
  }
}
