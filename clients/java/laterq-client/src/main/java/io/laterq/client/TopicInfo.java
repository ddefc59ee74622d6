package io.laterq.client;

import java.util.List;

/**
 * A topic's counts.
 *
 * @param scheduled how many messages are not yet due
 * @param etag for {@link Condition#matches}
 */
public record TopicInfo(String name, long scheduled, List<GroupInfo> groups, String etag) {
  static TopicInfo from(Fields reply) {
    return new TopicInfo(
        reply.text("name"),
        reply.number("scheduled"),
        reply.objects("groups", GroupInfo::from),
        reply.textOrNull("etag"));
  }
}
