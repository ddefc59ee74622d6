import java.util.List;
import java.util.function.Consumer;

/** One broker's own Java client. Calls come from one thread. */
interface Broker {
  /** Makes a place that a bridge will deliver to. It must outlast a restart of the broker. */
  void createTarget(String name) throws Exception;

  /** Makes an intake and its dead-letter place, where the bridge does not. */
  default void createIntake(String name, String deadLetter) throws Exception {}

  /**
   * Returns once the broker has confirmed all. Those with one {@code laterq_key} header, or one
   * {@code laterq_cancel}, which is a key too, must stay in order.
   */
  void send(String intake, List<Message> messages) throws Exception;

  /**
   * Passes on, in order and from another thread, what this or an earlier instance has not yet
   * passed on. A message is acknowledged only afterwards.
   */
  void listen(String name, Consumer<Message> receiver) throws Exception;

  /**
   * Lets go of the connections, without a failure or a long wait if the broker has died.
   * It may be called twice.
   */
  void close() throws Exception;
}
