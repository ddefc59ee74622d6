package io.laterq.client;

/** The work that a {@link Worker} does for each message. Delivery is at least once. */
@FunctionalInterface
public interface Handler {
  /**
   * Returning acks the message.
   *
   * @throws SnoozeException to get it again later, with no attempt spent
   * @throws RejectException to make it a dead letter at once
   * @throws Exception of any other kind to have it retried after the group's backoff
   */
  void handle(Delivery delivery) throws Exception;
}
