package io.laterq.spring;

import io.laterq.client.Message;
import io.laterq.client.RejectException;
import io.laterq.client.StoredMessage;
import java.lang.reflect.Type;

/**
 * Turns objects into bodies and back; a {@code String} or {@code byte[]} passes it by. The default
 * one writes JSON with the application's Jackson mapper. A bean of this type replaces it.
 */
public interface LaterqBodyConverter {
  /** A message with just this body. */
  Message toMessage(Object body);

  /**
   * The body as a listener's parameter type.
   *
   * @throws RejectException if the body does not fit; any other exception has the message retried
   */
  Object fromMessage(StoredMessage message, Type type);
}
