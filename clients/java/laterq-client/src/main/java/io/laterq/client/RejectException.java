package io.laterq.client;

/** Thrown by a {@link Handler} for a message that no retry can help. It becomes a dead letter. */
public final class RejectException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  public RejectException(String reason) {
    super(reason);
  }

  public RejectException(String reason, Throwable cause) {
    super(reason, cause);
  }
}
