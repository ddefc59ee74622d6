import com.alibaba.fastjson.JSONObject;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/**
 * Sends one message in a transaction, which ends as {@code outcome} says. With {@code silent}, the
 * producer tells that only when it is asked. A send that fails is rolled back.
 */
final class Transactions implements TransactionListener {
  private static final Map<String, TransactionMQProducer> STARTED = new HashMap<>();

  /** The application's database, by the message's body. */
  private static final Map<String, LocalTransactionState> ENDED = new ConcurrentHashMap<>();

  private Transactions() {}

  static Map<String, ?> run(JSONObject command) throws Exception {
    var message = Producers.message(command.getString("topic"), command.getJSONObject("message"));
    // A try that found no route has left its rollback here.
    ENDED.remove(body(message));
    try {
      producer(command).sendMessageInTransaction(message, command);
    } finally {
      ENDED.putIfAbsent(body(message), LocalTransactionState.ROLLBACK_MESSAGE);
    }
    return Map.of();
  }

  @Override
  public LocalTransactionState executeLocalTransaction(Message message, Object argument) {
    var command = (JSONObject) argument;
    var outcome = LocalTransactionState.valueOf(command.getString("outcome") + "_MESSAGE");
    ENDED.put(body(message), outcome);
    return command.getBooleanValue("silent") ? LocalTransactionState.UNKNOW : outcome;
  }

  @Override
  public LocalTransactionState checkLocalTransaction(MessageExt message) {
    return ENDED.getOrDefault(body(message), LocalTransactionState.UNKNOW);
  }

  private static String body(Message message) {
    return new String(message.getBody(), StandardCharsets.UTF_8);
  }

  private static synchronized TransactionMQProducer producer(JSONObject command)
      throws MQClientException {
    String server = command.getString("server");
    if (!STARTED.containsKey(server)) {
      var producer = new TransactionMQProducer("tellers", Driver.credentials(command));
      Driver.connect(producer, command);
      producer.setTransactionListener(new Transactions());
      producer.setSendMsgTimeout(60_000);
      producer.setHeartbeatBrokerInterval(2_000);
      // A second try would be a second half, as on RocketMQ.
      producer.setRetryTimesWhenSendFailed(0);
      producer.start();
      STARTED.put(server, producer);
    }
    return STARTED.get(server);
  }
}
