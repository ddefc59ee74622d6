package manual;

import static org.awaitility.Awaitility.await;

import java.time.Duration;
import java.util.concurrent.Callable;
import org.springframework.context.ApplicationContext;
import org.springframework.test.util.ReflectionTestUtils;

/** What tests look at that gives no signal. */
final class Observations {
  private Observations() {}

  /** With a limit of its own, since a test's timeout cannot interrupt Awaitility. */
  static void eventually(Callable<Boolean> condition) {
    await()
        .pollDelay(Duration.ZERO)
        .pollInterval(Duration.ofMillis(20))
        .atMost(Duration.ofSeconds(60))
        .until(condition);
  }

  /** By reflection, since the interface is in another package in each Spring Boot. */
  static String health(ApplicationContext context) {
    Object health =
        ReflectionTestUtils.invokeMethod(context.getBean("laterqHealthIndicator"), "health");
    return String.valueOf(health);
  }
}
