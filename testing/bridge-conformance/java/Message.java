import java.util.Map;

/**
 * A message to send, or one that was received.
 *
 * @param delayMs to be spelled as the broker's own users would; null for none
 */
record Message(byte[] body, Map<String, String> headers, Long delayMs) {}
