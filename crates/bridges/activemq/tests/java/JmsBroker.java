import static java.nio.charset.StandardCharsets.UTF_8;

import jakarta.jms.BytesMessage;
import jakarta.jms.Connection;
import jakarta.jms.DeliveryMode;
import jakarta.jms.JMSException;
import jakarta.jms.JMSRuntimeException;
import jakarta.jms.MapMessage;
import jakarta.jms.Session;
import jakarta.jms.TextMessage;
import java.io.IOException;
import java.net.URI;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ScheduledMessage;
import org.apache.activemq.command.ActiveMQMessage;

/**
 * ActiveMQ's JMS client, over OpenWire. Made-up headers under {@code jms.} stand for a message's
 * kind and its JMS headers. A body is text if it can be, unless {@code jms.kind} says otherwise.
 */
final class JmsBroker implements Broker {
  /** Before a property's name, it passes by the client's checks, as other clients do. */
  private static final String UNCHECKED = "unchecked.";

  private final Connection connection;
  private final Session sending;

  private JmsBroker(URI url) throws JMSException {
    String[] login = url.getUserInfo() == null ? new String[2] : url.getUserInfo().split(":", 2);
    var factory = new ActiveMQConnectionFactory("tcp://" + url.getHost() + ":" + url.getPort());
    factory.setWatchTopicAdvisories(false);
    connection = factory.createConnection(login[0], login[1]);
    sending = connection.createSession(true, Session.SESSION_TRANSACTED);
    connection.start();
  }

  /** Takes the broker's STOMP URL, whose port speaks OpenWire too. */
  public static void main(String[] args) {
    System.setProperty("org.slf4j.simpleLogger.defaultLogLevel", "error");
    Driver.serve(() -> new JmsBroker(URI.create(args[0])));
  }

  @Override
  public void createTarget(String name) {}

  @Override
  public void send(String intake, List<Message> messages) throws Exception {
    try (var producer = sending.createProducer(sending.createQueue(intake))) {
      for (Message message : messages) {
        var priority = Integer.parseInt(message.headers().getOrDefault("jms.priority", "4"));
        var timeToLive = Long.parseLong(message.headers().getOrDefault("jms.timeToLive", "0"));
        producer.send(toJms(message), DeliveryMode.PERSISTENT, priority, timeToLive);
        Thread.sleep(Long.parseLong(message.headers().getOrDefault("jms.commitAfter", "0")));
      }
      sending.commit();
    }
  }

  @Override
  public void listen(String name, Consumer<Message> receiver) throws JMSException {
    var session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
    var topic = name.replaceFirst("^/topic/", "");
    var place = topic.equals(name) ? session.createQueue(name) : session.createTopic(topic);
    session.createConsumer(place).setMessageListener(jms -> receiver.accept(fromJms(jms)));
  }

  @Override
  public void close() {
    try {
      connection.close();
    } catch (JMSException brokerHasDied) {
      System.err.println("The JMS connection was gone: " + brokerHasDied.getMessage());
    }
  }

  private jakarta.jms.Message toJms(Message message) throws JMSException, IOException {
    var jms = withBody(message.body(), message.headers().get("jms.kind"));
    if (message.delayMs() != null) {
      jms.setLongProperty(ScheduledMessage.AMQ_SCHEDULED_DELAY, message.delayMs());
    }
    for (var header : message.headers().entrySet()) {
      String name = header.getKey();
      String value = header.getValue();
      switch (name) {
        case "jms.kind", "jms.priority", "jms.timeToLive", "jms.commitAfter" -> {}
        case "jms.correlationId" -> jms.setJMSCorrelationID(value);
        case "jms.type" -> jms.setJMSType(value);
        case "jms.replyTo" -> jms.setJMSReplyTo(sending.createQueue(value));
        case ScheduledMessage.AMQ_SCHEDULED_PERIOD ->
            jms.setLongProperty(name, Long.parseLong(value));
        case ScheduledMessage.AMQ_SCHEDULED_REPEAT, "amount" ->
            jms.setIntProperty(name, Integer.parseInt(value));
        default -> {
          if (name.startsWith(UNCHECKED)) {
            ((ActiveMQMessage) jms).setProperty(name.substring(UNCHECKED.length()), value);
          } else {
            jms.setStringProperty(name, value);
          }
        }
      }
    }
    return jms;
  }

  private jakarta.jms.Message withBody(byte[] body, String kind) throws JMSException {
    var text = new String(body, UTF_8);
    boolean canBeText = body.length > 0 && Arrays.equals(text.getBytes(UTF_8), body);
    if ("map".equals(kind)) {
      var map = sending.createMapMessage();
      map.setString("body", text);
      return map;
    }
    if (kind == null ? canBeText : kind.equals("text")) {
      return sending.createTextMessage(text);
    }
    var bytes = sending.createBytesMessage();
    bytes.writeBytes(body);
    return bytes;
  }

  private static Message fromJms(jakarta.jms.Message jms) {
    try {
      Map<String, String> headers = new HashMap<>();
      for (var names = jms.getPropertyNames(); names.hasMoreElements(); ) {
        var name = (String) names.nextElement();
        headers.put(name, jms.getStringProperty(name));
      }
      headers.put("jms.correlationId", jms.getJMSCorrelationID());
      headers.put("jms.type", jms.getJMSType());
      headers.put(
          "jms.replyTo", jms.getJMSReplyTo() == null ? null : jms.getJMSReplyTo().toString());
      headers.put("jms.priority", String.valueOf(jms.getJMSPriority()));
      headers.put("jms.expiration", String.valueOf(jms.getJMSExpiration()));
      headers.put("jms.deliveryMode", String.valueOf(jms.getJMSDeliveryMode()));
      headers.values().removeIf(value -> value == null);
      return new Message(readBody(jms, headers), headers, null);
    } catch (JMSException failure) {
      throw new JMSRuntimeException(failure.getMessage(), null, failure);
    }
  }

  private static byte[] readBody(jakarta.jms.Message jms, Map<String, String> headers)
      throws JMSException {
    if (jms instanceof TextMessage text) {
      headers.put("jms.kind", "text");
      return text.getText().getBytes(UTF_8);
    }
    if (jms instanceof MapMessage map) {
      headers.put("jms.kind", "map");
      return map.getString("body").getBytes(UTF_8);
    }
    headers.put("jms.kind", "bytes");
    var bytes = (BytesMessage) jms;
    var body = new byte[(int) bytes.getBodyLength()];
    bytes.readBytes(body);
    return body;
  }
}
