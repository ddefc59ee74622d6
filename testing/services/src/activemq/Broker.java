import java.io.File;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import org.apache.activemq.broker.BrokerFilter;
import org.apache.activemq.broker.BrokerPlugin;
import org.apache.activemq.broker.BrokerService;
import org.apache.activemq.broker.ProducerBrokerExchange;
import org.apache.activemq.command.Message;
import org.apache.activemq.security.SimpleAuthenticationPlugin;
import org.apache.activemq.store.kahadb.KahaDBPersistenceAdapter;

/** Runs ActiveMQ in the current folder. Arguments: PORT [TLS_PORT USER PASSWORD]. */
public final class Broker {
  private Broker() {}

  /** Serves until it is killed. */
  public static void main(String[] args) throws Exception {
    System.setProperty("org.slf4j.simpleLogger.defaultLogLevel", "warn");
    KahaDBPersistenceAdapter store = new KahaDBPersistenceAdapter();
    store.setDirectory(new File("data"));
    BrokerService broker = new BrokerService();
    broker.setPersistenceAdapter(store);
    broker.setUseJmx(false);
    broker.setAdvisorySupport(false);
    if (args.length > 1) {
      secure(broker, args[1], args[2], args[3]);
    }
    broker.start();
    // The port opens last, so that a connection to it shows that the broker is ready.
    broker.startTransportConnector(broker.addConnector("auto://127.0.0.1:" + args[0]));
    broker.waitUntilStopped();
  }

  private static void secure(BrokerService broker, String port, String user, String password)
      throws Exception {
    System.setProperty("javax.net.ssl.keyStore", "identity.p12");
    System.setProperty("javax.net.ssl.keyStorePassword", password);
    broker.addConnector("stomp+ssl://127.0.0.1:" + port);
    SimpleAuthenticationPlugin login = new SimpleAuthenticationPlugin();
    login.setUserPasswords(new HashMap<>(Map.of(user, password)));
    login.setUserGroups(Map.of(user, Set.of()));
    broker.setPlugins(new BrokerPlugin[] {login, Forbidding::new});
  }

  private static final class Forbidding extends BrokerFilter {
    Forbidding(org.apache.activemq.broker.Broker next) {
      super(next);
    }

    @Override
    public void send(ProducerBrokerExchange exchange, Message message) throws Exception {
      if (message.getDestination().getPhysicalName().startsWith("forbidden.")) {
        throw new SecurityException("not authorized to write to " + message.getDestination());
      }
      super.send(exchange, message);
    }
  }
}
