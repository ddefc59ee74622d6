package shop;

import java.util.HashSet;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.apache.rocketmq.spring.annotation.ConsumeMode;
import org.apache.rocketmq.spring.annotation.MessageModel;
import org.apache.rocketmq.spring.annotation.RocketMQMessageListener;
import org.apache.rocketmq.spring.annotation.RocketMQTransactionListener;
import org.apache.rocketmq.spring.annotation.SelectorType;
import org.apache.rocketmq.spring.core.RocketMQListener;
import org.apache.rocketmq.spring.core.RocketMQLocalRequestCallback;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionListener;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionState;
import org.apache.rocketmq.spring.core.RocketMQReplyListener;
import org.apache.rocketmq.spring.core.RocketMQTemplate;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.messaging.Message;
import org.springframework.messaging.support.MessageBuilder;
import org.springframework.stereotype.Component;

/** A Spring Boot application that knows only RocketMQ. It prints what its listeners get. */
@SpringBootApplication
public class Shop {
  private static final BlockingQueue<String> SEEN = new LinkedBlockingQueue<>();
  private static final CountDownLatch HEARD = new CountDownLatch(1);

  /** The payload, which travels as JSON. */
  public static class Order {
    public String number;
  }

  @SuppressWarnings("deprecation")
  public static void main(String[] args) throws InterruptedException {
    var context = SpringApplication.run(Shop.class, args);
    var template = context.getBean(RocketMQTemplate.class);
    // No setting of the starter gives a busy machine more than 3 s to answer with a route.
    var client = template.getProducer().getDefaultMQProducerImpl().getMqClientFactory();
    client.getClientConfig().setMqClientApiTimeout(30_000);
    template.convertAndSend("orders:other", order("filtered"));
    template.syncSend(
        "orders:timeout", MessageBuilder.withPayload(order("level")).build(), 60_000, 1);
    template.syncSendDelayTimeMills("orders:timeout", order("millis"), 300);
    template.syncSend(
        "orders:timeout", List.of(MessageBuilder.withPayload(order("batch")).build()));
    for (int step = 0; step < 20; step++) {
      template.syncSendOrderly("steps", "step " + step, "A-1001");
    }
    for (String outcome : List.of("ROLLBACK", "COMMIT")) {
      var payment = MessageBuilder.withPayload(outcome).build();
      template.sendMessageInTransaction("payments:card", payment, outcome);
    }
    template.syncSend("shelf", order("picked"));
    template.sendAndReceive("prices", "tea", new Asker(), 120_000);
    // A new broadcasting consumer starts at the end, whenever it gets there.
    for (int tries = 0; tries < 240 && !HEARD.await(500, TimeUnit.MILLISECONDS); tries++) {
      template.syncSend("news", "for all");
    }
    template.receive(Order.class, 120_000).forEach(order -> SEEN.add("order " + order.number));
    var seen = new HashSet<String>();
    while (seen.size() < 27) {
      String line = SEEN.poll(2, TimeUnit.MINUTES);
      if (line == null) {
        break;
      }
      seen.add(line);
      System.out.println("seen: " + line);
    }
    System.exit(SpringApplication.exit(context));
  }

  private static Order order(String number) {
    var order = new Order();
    order.number = number;
    return order;
  }

  @Component
  @RocketMQMessageListener(
      topic = "orders",
      consumerGroup = "closer",
      selectorExpression = "timeout")
  static class Closer implements RocketMQListener<Order> {
    @Override
    public void onMessage(Order order) {
      SEEN.add("order " + order.number);
    }
  }

  @Component
  @RocketMQMessageListener(
      topic = "steps",
      consumerGroup = "stepper",
      consumeMode = ConsumeMode.ORDERLY)
  static class Stepper implements RocketMQListener<String> {
    @Override
    public void onMessage(String step) {
      SEEN.add(step);
    }
  }

  @Component
  @RocketMQMessageListener(
      topic = "news",
      consumerGroup = "hearer",
      messageModel = MessageModel.BROADCASTING)
  static class Hearer implements RocketMQListener<String> {
    @Override
    public synchronized void onMessage(String news) {
      if (HEARD.getCount() > 0) {
        SEEN.add("order " + news);
        HEARD.countDown();
      }
    }
  }

  @RocketMQTransactionListener
  @SuppressWarnings("rawtypes")
  static class Teller implements RocketMQLocalTransactionListener {
    @Override
    public RocketMQLocalTransactionState executeLocalTransaction(Message message, Object outcome) {
      return RocketMQLocalTransactionState.valueOf((String) outcome);
    }

    @Override
    public RocketMQLocalTransactionState checkLocalTransaction(Message message) {
      return RocketMQLocalTransactionState.UNKNOWN;
    }
  }

  @Component
  @RocketMQMessageListener(
      topic = "payments",
      consumerGroup = "books",
      selectorType = SelectorType.SQL92,
      selectorExpression = "TAGS = 'card'")
  static class Books implements RocketMQListener<String> {
    @Override
    public void onMessage(String outcome) {
      SEEN.add("order paid by " + outcome);
    }
  }

  @Component
  @RocketMQMessageListener(topic = "prices", consumerGroup = "pricer", replyTimeout = 60_000)
  static class Pricer implements RocketMQReplyListener<String, String> {
    @Override
    public String onMessage(String product) {
      return product + " costs 3";
    }
  }

  static class Asker implements RocketMQLocalRequestCallback<String> {
    @Override
    public void onSuccess(String reply) {
      SEEN.add("order of " + reply);
    }

    @Override
    public void onException(Throwable failure) {
      SEEN.add("order failed: " + failure);
    }
  }
}
