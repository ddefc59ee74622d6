package io.laterq.client;

/**
 * One tenant's part in a group's counts.
 *
 * @param name null for the messages that have no tenant
 */
public record Tenant(String name, long ready, long leased) {
  static Tenant from(Fields entry) {
    return new Tenant(entry.textOrNull("tenant"), entry.number("ready"), entry.number("leased"));
  }
}
