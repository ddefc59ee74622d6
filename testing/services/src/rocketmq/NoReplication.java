import org.apache.rocketmq.store.ha.DefaultHAService;

/** Keeps the replication port shut. No setting stops it from listening on every interface. */
public final class NoReplication extends DefaultHAService {
  @Override
  public void start() {}
}
