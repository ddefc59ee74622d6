import org.apache.rocketmq.broker.BrokerStartup;
import org.apache.rocketmq.namesrv.NamesrvStartup;

/** A name server and a broker in one JVM. */
final class Both {
  private Both() {}

  public static void main(String[] args) {
    NamesrvStartup.main0(new String[] {"-c", "namesrv.conf"});
    BrokerStartup.main(new String[] {"-c", "broker.conf"});
  }
}
