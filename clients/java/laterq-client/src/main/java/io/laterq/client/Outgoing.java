package io.laterq.client;

import java.io.ByteArrayOutputStream;
import java.util.List;
import java.util.UUID;
import java.util.stream.IntStream;

/**
 * A message that is ready to be sent, and to be sent again.
 *
 * @param repeatMeansCreated whether {@code duplicate} can only answer a try of this very send that
 *     created the message
 */
record Outgoing(byte[] json, boolean repeatMeansCreated) {
  static Outgoing of(Message message) {
    Request request = message.request;
    if (request.fields().containsKey("dedup_id")) {
      return new Outgoing(Json.write(request), false);
    }
    boolean adds = request.fields().getOrDefault("if_exists", IfExists.ADD) == IfExists.ADD;
    return new Outgoing(Json.write(request.with("dedup_id", UUID.randomUUID().toString())), adds);
  }

  /** One try with one message. It goes as an object, so that an error names no index. */
  Sent publish(Transport transport, String path) {
    return explain(Sent.from(Fields.of(transport.call("POST", path, json, transport.sendTimeout))));
  }

  /** One try with an array. */
  static List<Sent> publish(Transport transport, String path, List<Outgoing> messages) {
    ByteArrayOutputStream array = new ByteArrayOutputStream();
    for (Outgoing message : messages) {
      array.write(array.size() == 0 ? '[' : ',');
      array.writeBytes(message.json);
    }
    array.write(']');
    List<Sent> answers =
        Fields.each(
            transport.call("POST", path, array.toByteArray(), transport.sendTimeout), Sent::from);
    if (answers.size() != messages.size()) {
      throw LaterqException.unexpected("it has another number of entries", null);
    }
    return IntStream.range(0, answers.size())
        .mapToObj(i -> messages.get(i).explain(answers.get(i)))
        .toList();
  }

  private Sent explain(Sent sent) {
    boolean created = repeatMeansCreated && sent.outcome() == Sent.Outcome.DUPLICATE;
    return created ? new Sent(sent.id(), sent.dueAt(), Sent.Outcome.CREATED) : sent;
  }
}
