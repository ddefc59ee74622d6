import java.io.File;
import java.io.PrintStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import org.apache.activemq.broker.BrokerService;
import org.apache.activemq.broker.scheduler.JobScheduler;

/**
 * Runs ActiveMQ with its scheduler, in the current folder. Arguments: STOMP_PORT CONTROL_PORT.
 *
 * <p>The control port stands in for JMX. It reads one letter, removes all jobs if that is {@code
 * r}, and answers with the number of jobs.
 */
public final class Scheduler {
  private Scheduler() {}

  /** Serves until it is killed. */
  public static void main(String[] args) throws Exception {
    System.setProperty("org.slf4j.simpleLogger.defaultLogLevel", "warn");
    BrokerService broker = new BrokerService();
    broker.setDataDirectoryFile(new File("data"));
    broker.setSchedulerSupport(true);
    broker.setUseJmx(false);
    broker.setAdvisorySupport(false);
    broker.addConnector("stomp://127.0.0.1:" + args[0] + "?transport.tcpNoDelay=true");
    broker.start();
    JobScheduler jobs = broker.getJobSchedulerStore().getJobScheduler("JMS");
    int port = Integer.parseInt(args[1]);
    try (ServerSocket control = new ServerSocket(port, 0, InetAddress.getByName("127.0.0.1"))) {
      while (true) {
        try (Socket client = control.accept()) {
          answer(client, jobs);
        }
      }
    }
  }

  private static void answer(Socket client, JobScheduler jobs) throws Exception {
    int letter = client.getInputStream().read();
    if (letter == 'r') {
      jobs.removeAllJobs();
    }
    if (letter >= 0) {
      new PrintStream(client.getOutputStream(), true, StandardCharsets.UTF_8)
          .print(jobs.getAllJobs().size());
    }
  }
}
