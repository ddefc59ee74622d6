package io.laterq.client;

import java.net.URI;
import java.net.URISyntaxException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.Stream;

/** The URLs of nodes that share a store. A client stays with one for as long as it serves. */
final class Nodes {
  private final AtomicReference<List<String>> bases;

  Nodes(String urls) {
    bases =
        new AtomicReference<>(
            Stream.of(urls.split(",", -1)).map(url -> checked(url.strip())).distinct().toList());
  }

  /** All of them, beginning with the one in use. */
  List<String> inTurn() {
    return bases.get();
  }

  /** Moves on to the next, unless another call has done so. */
  void leave(String failed) {
    List<String> before = bases.get();
    if (before.get(0).equals(failed)) {
      List<String> after = new ArrayList<>(before);
      Collections.rotate(after, -1);
      bases.compareAndSet(before, after);
    }
  }

  private static String checked(String url) {
    // The URL is not repeated in the error, since it may hold a password.
    String fix = "; write it like http://127.0.0.1:7460";
    URI uri;
    try {
      uri = new URI(url);
    } catch (URISyntaxException e) {
      throw new IllegalArgumentException("url: " + e.getReason() + fix);
    }
    if (!url.matches("(?i)https?://.*") || uri.getHost() == null || uri.getPort() > 65_535) {
      throw new IllegalArgumentException(
          "url: needs http or https, a host name and a valid port" + fix);
    }
    if (uri.getUserInfo() != null || uri.getQuery() != null || uri.getFragment() != null) {
      throw new IllegalArgumentException("url: may have no user, query or fragment" + fix);
    }
    return url.replaceAll("/+$", "");
  }
}
