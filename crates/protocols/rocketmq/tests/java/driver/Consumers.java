import com.alibaba.fastjson.JSONObject;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.common.UtilAll;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageExt;

/**
 * The commands of a consumer. Its listener fails a message as often as the property {@code fail}
 * says, and holds on to one with the property {@code hold} until it is released.
 */
final class Consumers {
  private static final Map<Integer, CompletableFuture<Running>> STARTS = new ConcurrentHashMap<>();

  private record Running(DefaultMQPushConsumer consumer, CompletableFuture<Void> released) {}

  private Consumers() {}

  static Map<String, ?> start(JSONObject command) throws Exception {
    var consumer =
        new DefaultMQPushConsumer(
            command.getString("group"),
            Driver.credentials(command),
            new AllocateMessageQueueAveragely());
    Driver.connect(consumer, command);
    consumer.setMaxReconsumeTimes((Integer) command.getOrDefault("maxReconsumeTimes", -1));
    consumer.setAwaitTerminationMillisWhenShutdown(60_000);
    consumer.setSuspendCurrentQueueTimeMillis(10);
    if (command.containsKey("from")) {
      consumer.setConsumeFromWhere(ConsumeFromWhere.valueOf(command.getString("from")));
    }
    if (command.containsKey("timestamp")) {
      consumer.setConsumeTimestamp(UtilAll.timeMillisToHumanString3(command.getLong("timestamp")));
    }
    if (command.getBooleanValue("broadcast")) {
      // The two clients have its type in different packages.
      Driver.call(consumer, "setMessageModel", broadcasting(consumer.getMessageModel()));
    }
    String topic = command.getString("topic");
    if (command.containsKey("sql")) {
      consumer.subscribe(topic, MessageSelector.bySql(command.getString("sql")));
    } else {
      consumer.subscribe(topic, (String) command.getOrDefault("tags", "*"));
    }
    var running = new Running(consumer, new CompletableFuture<>());
    if (command.getBooleanValue("orderly")) {
      MessageListenerOrderly listener =
          (messages, context) ->
              handle(command, running, messages.get(0))
                  ? ConsumeOrderlyStatus.SUCCESS
                  : ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT;
      consumer.registerMessageListener(listener);
    } else {
      MessageListenerConcurrently listener =
          (messages, context) -> {
            context.setDelayLevelWhenNextConsume(command.getIntValue("retryLevel"));
            return handle(command, running, messages.get(0))
                ? ConsumeConcurrentlyStatus.CONSUME_SUCCESS
                : ConsumeConcurrentlyStatus.RECONSUME_LATER;
          };
      consumer.registerMessageListener(listener);
    }
    var client =
        MQClientManager.getInstance()
            .getOrCreateMQClientInstance(consumer, Driver.credentials(command));
    // It sends back orderly messages. After a timeout, the listener would get them once more.
    client.getDefaultMQProducer().setSendMsgTimeout(60_000);
    try {
      consumer.start();
    } finally {
      startOf(command.getInteger("id")).complete(running);
    }
    if (command.containsKey("sql")) {
      // A start checks the filter only if it has found the route in time.
      while (client.findBrokerAddrByTopic(topic) == null) {
        client.updateTopicRouteInfoFromNameServer(topic);
      }
      client.checkClientInBroker();
    }
    return Map.of();
  }

  static Map<String, ?> release(JSONObject command) {
    startOf(command.getInteger("consumer")).join().released().complete(null);
    return Map.of();
  }

  static Map<String, ?> stop(JSONObject command) {
    startOf(command.getInteger("consumer")).join().consumer().shutdown();
    return Map.of();
  }

  /** Takes {@code count} messages with a lite pull consumer, and commits them. */
  static Map<String, ?> poll(JSONObject command) throws Exception {
    var consumer =
        new DefaultLitePullConsumer(command.getString("group"), Driver.credentials(command));
    Driver.connect(consumer, command);
    consumer.setAutoCommit(false);
    consumer.subscribe(command.getString("topic"), "*");
    consumer.start();
    var bodies = new ArrayList<String>();
    while (bodies.size() < command.getIntValue("count")) {
      consumer.poll().forEach(message -> bodies.add(text(message)));
    }
    Driver.call(consumer, "commitSync");
    return Map.of("bodies", bodies);
  }

  /** Each command has its own thread, so another can overtake the start. */
  private static CompletableFuture<Running> startOf(int id) {
    return STARTS.computeIfAbsent(id, any -> new CompletableFuture<>());
  }

  private static <T extends Enum<T>> T broadcasting(T model) {
    return Enum.valueOf(model.getDeclaringClass(), "BROADCASTING");
  }

  private static boolean handle(JSONObject command, Running running, MessageExt message) {
    if (command.containsKey("forwardTo")) {
      Producers.forward(command, message);
    }
    var event = new HashMap<String, Object>();
    event.put("body", text(message));
    event.put("order", System.nanoTime());
    if (!command.getBooleanValue("brief")) {
      event.put("receivedAt", System.currentTimeMillis());
      event.put("topic", message.getTopic());
      event.put("msgId", message.getMsgId());
      event.put("flag", message.getFlag());
      event.put("bornAt", message.getBornTimestamp());
      event.put("bornHost", message.getBornHostString());
      event.put("storedAt", message.getStoreTimestamp());
      event.put("reconsumeTimes", message.getReconsumeTimes());
      event.put("properties", new HashMap<>(message.getProperties()));
    }
    Driver.emit(command, Map.of("message", event));
    if (message.getUserProperty("hold") != null && !command.getBooleanValue("neverHold")) {
      running.released().join();
    }
    String failures = message.getUserProperty("fail");
    return failures == null || message.getReconsumeTimes() >= Integer.parseInt(failures);
  }

  private static String text(MessageExt message) {
    return new String(message.getBody(), StandardCharsets.UTF_8);
  }
}
