import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.JSONObject;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.selector.SelectMessageQueueByHash;
import org.apache.rocketmq.common.message.Message;

/** The commands of a producer. */
final class Producers {
  private static final Map<String, DefaultMQProducer> STARTED = new HashMap<>();

  private Producers() {}

  static Map<String, ?> run(JSONObject command) throws Exception {
    DefaultMQProducer producer = producer(command);
    String topic = command.getString("topic");
    var messages = new ArrayList<Message>();
    for (JSONObject fields : command.getJSONArray("messages").toJavaList(JSONObject.class)) {
      messages.add(message(topic, fields));
    }
    long sentAt = System.currentTimeMillis();
    var results = new ArrayList<SendResult>();
    switch (command.getString("op")) {
      case "batch" -> results.add(producer.send(messages));
      case "async" -> results.addAll(sendAsync(producer, messages));
      case "recallLater" -> Driver.call(producer, "recallMessage", topic, command.get("handle"));
      case "create" -> Driver.call(producer, "createTopic", createArguments(topic));
      default -> {
        for (Message message : messages) {
          sendOne(command.getString("op"), producer, message, results);
        }
      }
    }
    return Map.of(
        "sentAt", sentAt,
        "statuses", results.stream().map(result -> result.getSendStatus().name()).toList(),
        "msgIds", results.stream().map(SendResult::getMsgId).toList(),
        "offsetMsgIds", results.stream().map(SendResult::getOffsetMsgId).toList(),
        "recallHandles", results.stream().map(Producers::recallHandle).toList());
  }

  /** Sends on a message that a listener has received. */
  static void forward(JSONObject command, Message message) {
    try {
      message.setTopic(command.getString("forwardTo"));
      if (command.containsKey("setDelayTimeSec")) {
        Driver.call(message, "setDelayTimeSec", command.getLong("setDelayTimeSec"));
      }
      producer(command).send(message);
    } catch (Exception failure) {
      throw new IllegalStateException(failure);
    }
  }

  /** Empty if there is none. */
  private static String recallHandle(SendResult result) {
    return JSON.parseObject(JSON.toJSONString(result)).getOrDefault("recallHandle", "").toString();
  }

  private static void sendOne(
      String op, DefaultMQProducer producer, Message message, List<SendResult> results)
      throws Exception {
    switch (op) {
      case "sync" -> results.add(producer.send(message));
      case "oneway" -> producer.sendOneway(message);
      case "orderly" -> {
        String queue = message.getUserProperty("queue");
        int hash = queue == null ? 7 : Integer.parseInt(queue);
        results.add(producer.send(message, new SelectMessageQueueByHash(), hash));
      }
      case "again" -> {
        for (int count = 0; count < 3; count++) {
          results.add(producer.send(message));
        }
        message.setBody("changed".getBytes(StandardCharsets.UTF_8));
        results.add(producer.send(message));
      }
      case "recall" -> {
        results.add(producer.send(message));
        String handle = recallHandle(results.get(results.size() - 1));
        Driver.call(producer, "recallMessage", message.getTopic(), handle);
      }
      case "recallAndSend" -> {
        sendOne("recall", producer, message, results);
        results.add(producer.send(message));
      }
      default -> throw new IllegalArgumentException(op);
    }
  }

  private static List<SendResult> sendAsync(DefaultMQProducer producer, List<Message> messages)
      throws Exception {
    var pending = new ArrayList<CompletableFuture<SendResult>>();
    for (Message message : messages) {
      var result = new CompletableFuture<SendResult>();
      pending.add(result);
      producer.send(
          message,
          new SendCallback() {
            @Override
            public void onSuccess(SendResult sent) {
              result.complete(sent);
            }

            @Override
            public void onException(Throwable failure) {
              result.completeExceptionally(failure);
            }
          });
    }
    return pending.stream().map(CompletableFuture::join).toList();
  }

  /** Version 5 added a parameter for attributes. */
  private static Object[] createArguments(String topic) {
    try {
      DefaultMQProducer.class.getMethod("createTopic", String.class, String.class, int.class);
      return new Object[] {"TBW102", topic, 8};
    } catch (NoSuchMethodException expected) {
      return new Object[] {"TBW102", topic, 8, Map.of()};
    }
  }

  static Message message(String topic, JSONObject fields) throws Exception {
    var message = new Message(topic, fields.getString("body").getBytes(StandardCharsets.UTF_8));
    for (String name : fields.keySet()) {
      switch (name) {
        case "body" -> {}
        case "tag" -> message.setTags(fields.getString(name));
        case "keys" -> message.setKeys(fields.getString(name));
        case "flag" -> message.setFlag(fields.getIntValue(name));
        case "level" -> message.setDelayTimeLevel(fields.getIntValue(name));
        case "setDelayTimeMs", "setDelayTimeSec", "setDeliverTimeMs" ->
            Driver.call(message, name, fields.getLong(name));
        default -> message.putUserProperty(name, fields.getString(name));
      }
    }
    return message;
  }

  private static synchronized DefaultMQProducer producer(JSONObject command)
      throws MQClientException {
    String codec = (String) command.getOrDefault("codec", "ZLIB");
    String name = command.get("server") + codec + command.get("secret") + command.get("tls");
    if (!STARTED.containsKey(name)) {
      System.setProperty("rocketmq.message.compressType", codec);
      var producer = new DefaultMQProducer("producers", Driver.credentials(command));
      Driver.connect(producer, command);
      producer.setSendMsgTimeout(60_000);
      producer.start();
      STARTED.put(name, producer);
    }
    return STARTED.get(name);
  }
}
