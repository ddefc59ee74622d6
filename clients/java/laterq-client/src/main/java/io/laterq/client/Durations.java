package io.laterq.client;

import static java.util.Objects.requireNonNull;

import java.time.Duration;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.regex.Pattern;

/** Checks and arithmetic for durations. */
final class Durations {
  private static final Pattern PART = Pattern.compile("(\\d{1,18})(ms|[dhms])");
  private static final Map<String, TimeUnit> UNITS =
      Map.of(
          "d",
          TimeUnit.DAYS,
          "h",
          TimeUnit.HOURS,
          "m",
          TimeUnit.MINUTES,
          "s",
          TimeUnit.SECONDS,
          "ms",
          TimeUnit.MILLISECONDS);

  private Durations() {}

  static Duration positive(String name, Duration value) {
    if (requireNonNull(value, name).isNegative() || value.isZero()) {
      throw new IllegalArgumentException(name + ": is " + value + "; give a positive duration");
    }
    return value;
  }

  static Duration notNegative(String name, Duration value) {
    if (requireNonNull(value, name).isNegative()) {
      throw new IllegalArgumentException(name + ": is " + value + "; give zero or more");
    }
    return value;
  }

  static Duration min(Duration a, Duration b) {
    return a.compareTo(b) <= 0 ? a : b;
  }

  static Duration max(Duration a, Duration b) {
    return a.compareTo(b) >= 0 ? a : b;
  }

  /** Saturates, where {@link Duration#toNanos} would throw. */
  static long nanos(Duration value) {
    return TimeUnit.NANOSECONDS.convert(value);
  }

  /** Reads one as the server writes it, such as {@code 1h 30m}. */
  static Duration parse(String text) {
    return Duration.ofMillis(
        PART.matcher(text)
            .results()
            .mapToLong(part -> UNITS.get(part.group(2)).toMillis(Long.parseLong(part.group(1))))
            .sum());
  }

  /** As the API spells it; rounded up, so that nothing is early. */
  static String text(Duration value) {
    // The conversion cuts towards zero.
    Duration rounded = value.isNegative() ? value : value.plusNanos(999_999);
    return TimeUnit.MILLISECONDS.convert(rounded) + "ms";
  }
}
