import java.util.Map;
import java.util.concurrent.Semaphore;
import java.util.function.Consumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;

/** Arguments: the name server, a folder for logs, and whether to use delay level 1. */
final class RocketLoad implements Load.Ends, SendCallback {
  private static final String TOPIC = "orders";
  private static final int QUEUES = 4;
  private static final int UNCONFIRMED = 1_000;
  private static final int BATCH = 256;

  private final DefaultMQProducer producer = new DefaultMQProducer("shop");
  private final Semaphore room = new Semaphore(UNCONFIRMED);
  private final boolean usesLevel;
  private volatile Throwable failure;

  private RocketLoad(String address, boolean usesLevel) throws Exception {
    this.usesLevel = usesLevel;
    producer.setNamesrvAddr(address);
    producer.setSendMsgTimeout(60_000);
    producer.start();
    createTopic();
  }

  public static void main(String[] args) {
    System.setProperty("user.home", args[1]);
    System.setProperty("rocketmq.serialize.type", "ROCKETMQ");
    Load.run(() -> new RocketLoad(args[0], Boolean.parseBoolean(args[2])));
  }

  @Override
  public void listen(Consumer<byte[]> receiver) throws MQClientException {
    var consumer = new DefaultMQPushConsumer("closer");
    consumer.setNamesrvAddr(producer.getNamesrvAddr());
    consumer.setInstanceName("consumer");
    consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
    consumer.setPullBatchSize(BATCH);
    consumer.setConsumeMessageBatchMaxSize(BATCH);
    consumer.subscribe(TOPIC, "*");
    MessageListenerConcurrently listener =
        (messages, context) -> {
          messages.forEach(message -> receiver.accept(message.getBody()));
          return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        };
    consumer.registerMessageListener(listener);
    consumer.start();
  }

  @Override
  public void send(int number, byte[] body, long delayMs) throws Exception {
    var message = new Message(TOPIC, "timeout", "A-" + number, body);
    if (usesLevel) {
      message.setDelayTimeLevel(1);
    } else {
      message.setDelayTimeMs(delayMs);
    }
    room.acquire();
    producer.send(message, this);
  }

  @Override
  public void flush() throws InterruptedException {
    room.acquire(UNCONFIRMED);
    room.release(UNCONFIRMED);
    if (failure != null) {
      throw new IllegalStateException("a send failed", failure);
    }
  }

  @Override
  public void onSuccess(SendResult result) {
    room.release();
  }

  @Override
  public void onException(Throwable cause) {
    failure = cause;
    room.release();
  }

  /** A broker takes a moment to register with its name server. */
  @SuppressWarnings("deprecation")
  private void createTopic() throws Exception {
    for (int tries = 0; ; tries++) {
      try {
        producer.createTopic("TBW102", TOPIC, QUEUES, Map.of());
        producer.fetchPublishMessageQueues(TOPIC);
        return;
      } catch (MQClientException notYet) {
        if (tries == 300) {
          throw notYet;
        }
        Thread.sleep(200);
      }
    }
  }
}
