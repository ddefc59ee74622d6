import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.proxy.config.ConfigurationManager;
import org.apache.rocketmq.proxy.grpc.interceptor.ContextInterceptor;
import org.apache.rocketmq.proxy.grpc.interceptor.GlobalExceptionInterceptor;
import org.apache.rocketmq.proxy.grpc.interceptor.HeaderInterceptor;
import org.apache.rocketmq.proxy.grpc.v2.GrpcMessagingApplication;
import org.apache.rocketmq.proxy.processor.DefaultMessagingProcessor;
import org.apache.rocketmq.remoting.protocol.subscription.SubscriptionGroupConfig;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;

/**
 * RocketMQ's gRPC proxy, with the topics and groups of the scenarios. Its own launcher would listen
 * on every interface.
 */
final class RealProxy {
  private static final List<String> TOPICS =
      List.of("fields", "invisible", "filters", "dead", "%DLQ%dead", "slow");
  private static final List<String> TYPED_TOPICS = List.of("delay", "transaction", "fifo");
  private static final List<String> GROUPS =
      List.of("fields", "invisible", "by-tag", "by-sql", "dead", "undertaker", "slow");

  private RealProxy() {}

  public static void main(String[] args) throws Exception {
    ConfigurationManager.initEnv();
    ConfigurationManager.intConfig();
    var config = ConfigurationManager.getProxyConfig();
    create(config.getNamesrvAddr());
    var processor = DefaultMessagingProcessor.createForClusterMode();
    var application = GrpcMessagingApplication.create(processor);
    processor.start();
    application.start();
    NettyServerBuilder.forAddress(new InetSocketAddress("127.0.0.1", config.getGrpcServerPort()))
        .addService(application)
        .intercept(new GlobalExceptionInterceptor())
        .intercept(new ContextInterceptor())
        .intercept(new HeaderInterceptor())
        .build()
        .start()
        .awaitTermination();
  }

  private static void create(String nameServer) throws Exception {
    var admin = new DefaultMQAdminExt(60_000);
    admin.setNamesrvAddr(nameServer);
    admin.start();
    while (admin.examineBrokerClusterInfo().getBrokerAddrTable().isEmpty()) {
      Thread.sleep(200);
    }
    var brokers = admin.examineBrokerClusterInfo().getBrokerAddrTable().values();
    String broker = brokers.iterator().next().selectBrokerAddr();
    for (List<String> names : List.of(TOPICS, TYPED_TOPICS)) {
      for (String name : names) {
        var topic = new TopicConfig(name, 4, 4);
        String type = names == TOPICS ? "NORMAL" : name.toUpperCase();
        topic.setAttributes(Map.of("+message.type", type));
        admin.createAndUpdateTopicConfig(broker, topic);
      }
    }
    for (List<String> names : List.of(GROUPS, TYPED_TOPICS)) {
      for (String name : names) {
        var group = new SubscriptionGroupConfig();
        group.setGroupName(name);
        group.setConsumeMessageOrderly(name.equals("fifo"));
        group.setRetryMaxTimes(name.equals("dead") ? 1 : 16);
        admin.createAndUpdateSubscriptionGroupConfig(broker, group);
      }
    }
    admin.shutdown();
  }
}
