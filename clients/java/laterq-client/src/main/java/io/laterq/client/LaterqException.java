package io.laterq.client;

import java.time.Duration;

/** A call that the server refused, or that got no usable answer. */
public final class LaterqException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  private final int status;
  private final String code;
  private final boolean retryable;
  private final Duration retryAfter;

  private LaterqException(
      String message, Throwable cause, int status, String code, boolean retryable, Duration after) {
    super(message, cause);
    this.status = status;
    this.code = code;
    this.retryable = retryable;
    this.retryAfter = after;
  }

  /** The HTTP status of a failure, or 0 if no usable answer came. */
  public int status() {
    return status;
  }

  /** The server's code, such as {@code not_found}, or null if laterq gave none. */
  public String code() {
    return code;
  }

  /**
   * Whether the same call may succeed later. Unless the status is 429, it may have been applied.
   */
  public boolean isRetryable() {
    return retryable;
  }

  /**
   * How long the answer's {@code Retry-After} asks to wait: up to an hour, and zero without one.
   */
  public Duration retryAfter() {
    return retryAfter;
  }

  /** Only laterq's own word counts: a proxy may answer 404 while the server behind it restarts. */
  boolean isRefusal() {
    return code != null && status < 500 && status != 409 && status != 429;
  }

  /** Whether a call on receipts may yet succeed, as when a token is refused for a moment. */
  boolean mayPass() {
    return code == null || (status != 400 && status != 404 && status != 413);
  }

  static LaterqException answered(int status, String code, String detail, Duration retryAfter) {
    boolean retryable = status == 429 || (status >= 502 && status <= 504) || status == 507;
    return new LaterqException(detail, null, status, code, retryable, retryAfter);
  }

  static LaterqException unanswered(String message, Throwable cause, boolean retryable) {
    return new LaterqException(message, cause, 0, null, retryable, Duration.ZERO);
  }

  static LaterqException unexpected(String what, Throwable cause) {
    return unanswered("the answer is not laterq's (" + what + "); check the URL", cause, false);
  }

  /** Also restores the thread's flag. */
  static LaterqException interrupted(InterruptedException cause) {
    Thread.currentThread().interrupt();
    return unanswered("interrupted; the call may still take effect", cause, false);
  }

  /** The same failure with the calling thread's stack. */
  LaterqException here() {
    return new LaterqException(getMessage(), getCause(), status, code, retryable, retryAfter);
  }
}
