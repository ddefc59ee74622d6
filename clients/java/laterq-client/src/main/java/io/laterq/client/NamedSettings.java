package io.laterq.client;

import java.time.Duration;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Some of a group's settings, and how to make them hold without touching any other. */
record NamedSettings(Transport transport, String path, Request named) {
  private static final int MOST_TRIES = 100;
  private static final Map<String, Object> DEFAULTS =
      Map.ofEntries(
          Map.entry("tags", Json.NULL),
          Map.entry("lease", Duration.ofSeconds(30)),
          Map.entry("max_attempts", 8),
          Map.entry(
              "backoff",
              Stream.of("1s", "5s", "30s", "2m", "10m", "30m", "1h")
                  .map(Durations::parse)
                  .toList()),
          Map.entry("jitter", 0.1),
          Map.entry("ordered", false),
          Map.entry("rate", Json.NULL),
          Map.entry("tenant_concurrency", Json.NULL),
          Map.entry("tenant_rate", Json.NULL),
          Map.entry("timeout", Json.NULL),
          Map.entry("webhook", Json.NULL));

  /** Whether a group is as a receive creates it. */
  static boolean areDefaults(Fields stored) {
    return DEFAULTS.entrySet().stream()
        .allMatch(it -> isSame(it.getValue(), stored.values().get(it.getKey())));
  }

  /** Empty for all tags. */
  List<String> tags() {
    return named.fields().get("tags") instanceof List<?> tags
        ? tags.stream().map(String.class::cast).toList()
        : List.of();
  }

  NamedSettings onlyTags() {
    return new NamedSettings(transport, path, Request.EMPTY).withTags(tags());
  }

  NamedSettings withTags(Collection<String> more) {
    List<String> all = Stream.concat(more.stream(), tags().stream()).distinct().toList();
    return all.isEmpty() ? this : new NamedSettings(transport, path, named.with("tags", all));
  }

  /**
   * Whether a consumer may go on though this kept it from reading the group. It keeps to its tags
   * by itself, but not to an order.
   */
  boolean canDoWithout(LaterqException failure) {
    return "forbidden".equals(failure.code())
        && !Boolean.TRUE.equals(named.fields().get("ordered"));
  }

  /** Empty if there is no such group. */
  Optional<Fields> read() {
    try {
      return Optional.of(transport.get(path));
    } catch (LaterqException e) {
      if ("not_found".equals(e.code())) {
        return Optional.empty();
      }
      throw e;
    }
  }

  /** Writes only if the {@code stored} group differs, and gives the group as it then is. */
  Fields applyTo(Optional<Fields> stored) {
    for (int tries = 1; ; tries++) {
      try {
        return stored
            .map(this::patch)
            .orElseGet(() -> transport.put(path, named, Condition.absent()));
      } catch (LaterqException e) {
        if (!"stale".equals(e.code()) || tries == MOST_TRIES) {
          throw e;
        }
        stored = read();
      }
    }
  }

  private Fields patch(Fields stored) {
    // Another consumer of the group may want the tags that it has.
    boolean adds = !tags().isEmpty() && stored.has("tags");
    Request wanted = adds ? withTags(stored.texts("tags")).named : named;
    Map<String, Object> changes = new LinkedHashMap<>(wanted.without("start").fields());
    changes.entrySet().removeIf(it -> isSame(it.getValue(), stored.values().get(it.getKey())));
    if (changes.isEmpty()) {
      return stored;
    }
    Condition unchanged =
        changes.containsKey("tags") ? Condition.matches(stored.text("etag")) : Condition.NONE;
    return transport.patch(path, new Request(changes), unchanged);
  }

  private static boolean isSame(Object wanted, Object stored) {
    if (wanted instanceof List<?> mine && stored instanceof List<?> theirs) {
      return mine.size() == theirs.size()
          && IntStream.range(0, mine.size()).allMatch(i -> isSame(mine.get(i), theirs.get(i)));
    }
    if (wanted instanceof Duration duration && stored instanceof String text) {
      return Durations.parse(Durations.text(duration)).equals(Durations.parse(text));
    }
    if (wanted instanceof Number mine && stored instanceof Number theirs) {
      return mine.doubleValue() == theirs.doubleValue();
    }
    return wanted.equals(stored == null ? Json.NULL : stored);
  }
}
