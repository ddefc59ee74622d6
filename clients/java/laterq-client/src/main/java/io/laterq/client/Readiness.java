package io.laterq.client;

import java.time.Instant;

/**
 * The answer of a server that can serve.
 *
 * @param durability what a confirmation means; {@code synced} is on disk
 * @param status {@code ready}, or {@code degraded} while there is a refusal
 * @param refusal why the server refuses new messages, or null; consumers go on
 * @param dataLoss the latest time since its start that it found confirmed data missing, or null
 */
public record Readiness(
    String version,
    String store,
    String durability,
    String status,
    String refusal,
    DataLoss dataLoss) {
  /** Confirmed data that the store has lost. */
  public record DataLoss(Instant noticedAt, String detail) {}

  static Readiness from(Fields reply) {
    Fields loss = reply.has("data_loss") ? Fields.of(reply.values().get("data_loss")) : null;
    return new Readiness(
        reply.text("version"),
        reply.text("store"),
        reply.text("durability"),
        reply.text("status"),
        reply.textOrNull("refusal"),
        loss == null ? null : new DataLoss(loss.time("noticed_at"), loss.text("detail")));
  }
}
