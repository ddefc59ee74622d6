package io.laterq.client;

import java.util.List;

/** A message as a list or a look-up shows it. */
public final class MessageInfo extends StoredMessage {
  /** Where a message is in its topic. */
  public enum State {
    SCHEDULED,
    DUE,
    /** Its body is gone, and reads as the empty text. */
    CANCELLED,
    /** A state from a later server. */
    OTHER
  }

  /** Where a message is in one group. */
  public enum GroupState {
    WAITING,
    LEASED,
    RETRYING,
    DEAD,
    DONE,
    /** A state from a later server. */
    OTHER
  }

  /** How a group came to be done with a message. */
  public enum Outcome {
    ACKED,
    DISCARDED,
    /** By its tags. */
    FILTERED,
    /** By its start or a seek. */
    SKIPPED,
    /** An outcome from a later server. */
    OTHER
  }

  /** One group's progress with the message. Where unknown, the attempt is 0 and the rest null. */
  public record Progress(
      String group, GroupState state, int attempt, String error, Outcome outcome) {}

  private final State state;
  private final List<Progress> groups;
  private final List<Event> history;

  MessageInfo(Fields message) {
    super(message);
    state = message.word("state", State.OTHER);
    groups = message.has("groups") ? message.objects("groups", MessageInfo::progress) : List.of();
    history = message.has("history") ? message.objects("history", Event::from) : List.of();
  }

  public State state() {
    return state;
  }

  /** Filled by {@link Topic#message} only. */
  public List<Progress> groups() {
    return groups;
  }

  /** Oldest first. Filled by {@link Topic#message} only. */
  public List<Event> history() {
    return history;
  }

  private static Progress progress(Fields group) {
    return new Progress(
        group.text("name"),
        group.word("state", GroupState.OTHER),
        group.intOrZero("attempt"),
        group.textOrNull("error"),
        group.has("outcome") ? group.word("outcome", Outcome.OTHER) : null);
  }
}
