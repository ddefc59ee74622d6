import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.JSONObject;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.UUID;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.remoting.RPCHook;

/**
 * Runs the real client, 4.9 or 5.x, for the Rust tests. Each line of input is a command in JSON,
 * and each line of output an event that carries its command's id.
 */
final class Driver {
  private Driver() {}

  public static void main(String[] args) throws IOException {
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      JSONObject command = JSON.parseObject(line);
      new Thread(() -> run(command)).start();
    }
    Runtime.getRuntime().halt(0);
  }

  static void emit(JSONObject command, Map<String, ?> fields) {
    var event = new JSONObject();
    event.putAll(fields);
    event.put("id", command.get("id"));
    System.out.println(event.toJSONString());
  }

  static RPCHook credentials(JSONObject command) {
    String secret = command.getString("secret");
    return secret == null ? null : new AclClientRPCHook(new SessionCredentials("shop", secret));
  }

  /** Gives the client connections of its own, as if it ran in another process. */
  static void connect(ClientConfig client, JSONObject command) {
    client.setNamesrvAddr(command.getString("server"));
    client.setInstanceName(UUID.randomUUID().toString());
    client.setUseTLS(command.getBooleanValue("tls"));
    client.setMqClientApiTimeout(30_000);
  }

  /** Calls a method that only some versions of the client have. */
  static Object call(Object target, String name, Object... arguments) throws Exception {
    for (var method : target.getClass().getMethods()) {
      if (method.getName().equals(name) && method.getParameterCount() == arguments.length) {
        return method.invoke(target, arguments);
      }
    }
    throw new NoSuchMethodException(name);
  }

  private static void run(JSONObject command) {
    try {
      Map<String, ?> outcome =
          switch (command.getString("op")) {
            case "consume" -> Consumers.start(command);
            case "release" -> Consumers.release(command);
            case "stop" -> Consumers.stop(command);
            case "poll" -> Consumers.poll(command);
            case "transact" -> Transactions.run(command);
            default -> Producers.run(command);
          };
      emit(command, outcome);
    } catch (Exception failure) {
      var causes = new StringBuilder();
      for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
        causes.append(cause).append('\n');
      }
      emit(command, Map.of("error", causes.toString()));
    }
  }
}
