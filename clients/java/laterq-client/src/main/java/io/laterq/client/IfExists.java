package io.laterq.client;

/** What a send does when a scheduled message has the same key and tag. */
public enum IfExists {
  /** Adds another. This is the default. */
  ADD,
  /** Keeps the old one, and stores nothing. */
  KEEP,
  /** Replaces all such messages. */
  REPLACE
}
