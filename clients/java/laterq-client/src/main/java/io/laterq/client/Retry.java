package io.laterq.client;

import java.time.Duration;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;

/** Growing pauses between the tries of one call. */
final class Retry {
  private static final Duration FIRST = Duration.ofMillis(50);
  private static final Duration LONGEST = Duration.ofSeconds(2);

  private Duration pause = FIRST;

  /** Repeats a call that is safe to repeat, until it succeeds, is refused or the time is over. */
  static <T> T within(Duration limit, Supplier<T> call) {
    long began = System.nanoTime();
    Retry retry = new Retry();
    while (true) {
      try {
        return call.get();
      } catch (LaterqException failure) {
        Duration left = limit.minusNanos(System.nanoTime() - began);
        if (!failure.isRetryable() || left.isNegative()) {
          throw failure;
        }
        retry.sleep(failure, left);
      }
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
