package io.laterq.client;

import java.util.List;

/**
 * A topic's counts.
 *
 * @param scheduled how many messages are not yet due
 * @param etag for {@link Condition#matches}
 * @param moving null unless {@code laterq move} has closed the topic
 */
public record TopicInfo(
    String name, long scheduled, List<GroupInfo> groups, String etag, Moving moving) {
  /** The topic's part in a move. On the old server it stays {@code LEAVING} afterwards. */
  public enum Moving {
    LEAVING,
    ARRIVING,
    /** A word from a later server. */
    OTHER
  }

  static TopicInfo from(Fields reply) {
    return new TopicInfo(
        reply.text("name"),
        reply.number("scheduled"),
        reply.objects("groups", GroupInfo::from),
        reply.textOrNull("etag"),
        reply.has("moving") ? reply.word("moving", Moving.OTHER) : null);
  }
}
