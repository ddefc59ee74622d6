package io.laterq.client;

import java.math.BigInteger;
import java.time.DateTimeException;
import java.time.Duration;
import java.time.Instant;
import java.time.format.DateTimeFormatter;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import java.util.function.Supplier;

/** Growing pauses between the tries of one call. */
final class Retry {
  private static final Duration FIRST = Duration.ofMillis(50);
  private static final Duration LONGEST = Duration.ofSeconds(2);
  private static final Duration LONGEST_ASKED = Duration.ofHours(1);

  private Duration pause = FIRST;

  /** Repeats a call that is safe to repeat, until it succeeds, is refused or the time is over. */
  static <T> T within(Duration limit, Predicate<LaterqException> mayPass, Supplier<T> call) {
    long began = System.nanoTime();
    Retry retry = new Retry();
    while (true) {
      try {
        return call.get();
      } catch (LaterqException failure) {
        Duration left = limit.minusNanos(System.nanoTime() - began);
        if (!mayPass.test(failure) || left.compareTo(failure.retryAfter()) < 0) {
          throw failure;
        }
        retry.sleep(failure, left);
      }
    }
  }

  /** Reads a {@code Retry-After}, which is seconds or a date. Anything else asks for no wait. */
  static Duration asked(String header) {
    if (header.matches("\\d+")) {
      BigInteger most = BigInteger.valueOf(LONGEST_ASKED.toSeconds());
      return Duration.ofSeconds(new BigInteger(header).min(most).longValue());
    }
    try {
      Instant date = DateTimeFormatter.RFC_1123_DATE_TIME.parse(header, Instant::from);
      Duration wait = Duration.between(Instant.now(), date);
      return Durations.min(Durations.max(wait, Duration.ZERO), LONGEST_ASKED);
    } catch (DateTimeException e) {
      return Duration.ZERO;
    }
  }

  /** Randomized, so that clients that failed together do not return together. */
  Duration next(LaterqException failure) {
    long nanos = pause.toNanos();
    pause = Durations.min(pause.multipliedBy(2), LONGEST);
    Duration random = Duration.ofNanos(ThreadLocalRandom.current().nextLong(nanos / 2, nanos));
    return failure.retryAfter().plus(random);
  }

  void sleep(LaterqException failure, Duration atMost) {
    try {
      TimeUnit.NANOSECONDS.sleep(Durations.min(next(failure), atMost).toNanos());
    } catch (InterruptedException e) {
      throw LaterqException.interrupted(e);
    }
  }
}
