package io.laterq.spring;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Has a bean's method called for each message of a group. Returning acks the message, and an
 * exception has it retried; see {@link io.laterq.client.Handler} for snoozing and rejecting.
 *
 * <p>The method returns {@code void}, and takes a {@link io.laterq.client.Delivery}, the body, or
 * both. Every attribute may hold <code>${...}</code> placeholders.
 *
 * <p>The attributes from {@link #tags} on are the group's settings. As it starts, a listener
 * changes those that it names if they differ, which needs the role admin, and leaves the others.
 */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.METHOD, ElementType.ANNOTATION_TYPE})
public @interface LaterqListener {
  String topic();

  /** Each group gets every message, and the instances of an application share its work. */
  String group();

  /** How many messages are handled at once, in place of {@code laterq.listener.concurrency}. */
  String concurrency() default "";

  /** Only messages with one of these tags. They are added to any that the group has. */
  String[] tags() default {};

  /** After this many, the first included, a message becomes a dead letter. */
  String maxAttempts() default "";

  /** The waits after failed attempts, such as {@code "1s, 10s, 1m"}; the last repeats. */
  String backoff() default "";

  /** {@code "true"} for one unfinished message per order key, or else key, at a time. */
  String ordered() default "";

  /** Messages per second for the whole group. */
  String rate() default "";

  /** The most messages of one tenant that all instances together handle at once. */
  String tenantConcurrency() default "";

  /** Messages per second for each tenant. */
  String tenantRate() default "";

  /** The longest that one attempt may last, such as {@code "5m"}. Past it, it has failed. */
  String timeout() default "";
}
