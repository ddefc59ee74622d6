package io.laterq.client;

import java.util.List;

/**
 * A topic's counts.
 *
 * @param scheduled how many messages are not yet due
 */
public record TopicInfo(String name, long scheduled, List<GroupInfo> groups) {
  static TopicInfo from(Fields reply) {
    return new TopicInfo(
        reply.text("name"), reply.number("scheduled"), reply.objects("groups", GroupInfo::from));
  }
}
