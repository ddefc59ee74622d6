package io.laterq.client;

/**
 * The answer of a server that can serve.
 *
 * @param durability what a confirmation means; {@code synced} is on disk
 */
public record Readiness(String version, String store, String durability) {
  static Readiness from(Fields reply) {
    return new Readiness(reply.text("version"), reply.text("store"), reply.text("durability"));
  }
}
