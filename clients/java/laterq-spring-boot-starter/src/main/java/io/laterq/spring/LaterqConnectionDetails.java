package io.laterq.spring;

import org.springframework.boot.autoconfigure.service.connection.ConnectionDetails;

/**
 * Where the server is. A bean of this type overrides {@code laterq.url} and {@code laterq.token}.
 */
public interface LaterqConnectionDetails extends ConnectionDetails {
  String getUrl();

  /** Null for none. */
  default String getToken() {
    return null;
  }
}
