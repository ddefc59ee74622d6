package io.laterq.client;

import static java.util.Objects.requireNonNull;

import java.time.Duration;
import java.util.concurrent.TimeUnit;

/** Checks and arithmetic for durations. */
final class Durations {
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

  /** As the API spells it; rounded up, so that nothing is early. */
  static String text(Duration value) {
    return TimeUnit.MILLISECONDS.convert(value.plusNanos(999_999)) + "ms";
  }
}
