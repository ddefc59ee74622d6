package io.laterq.client;

import static java.util.Objects.requireNonNull;

import java.io.IOException;
import java.net.URI;
import java.net.URISyntaxException;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.security.cert.CertificateException;
import java.time.Duration;
import java.util.Objects;
import java.util.function.Function;
import java.util.function.UnaryOperator;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import javax.net.ssl.SSLContext;

/** Single HTTP exchanges with the server. Nothing here is repeated. */
final class Transport {
  private static final Pattern NAME = Pattern.compile("(?!\\.+$)[A-Za-z0-9._-]{1,200}");
  private static final Duration CONNECT_TIMEOUT = Duration.ofSeconds(10);

  final Duration timeout;
  private final String base;
  private final String token;
  private final HttpClient http;

  Transport(String url, String token, SSLContext sslContext, Duration timeout) {
    this.base = checkedBase(url);
    this.token = token == null ? "" : token;
    this.timeout = timeout;
    if (!this.token.matches("[!-~]*")) {
      throw new IllegalArgumentException("token: must be visible ASCII without spaces or newlines");
    }
    HttpClient.Builder builder =
        HttpClient.newBuilder()
            .version(HttpClient.Version.HTTP_1_1)
            .connectTimeout(CONNECT_TIMEOUT);
    http = (sslContext == null ? builder : builder.sslContext(sslContext)).build();
  }

  /** Checks a name before it goes into a path, where a wrong one could reach another route. */
  static String segment(String kind, String name) {
    if (!NAME.matcher(requireNonNull(name, kind)).matches()) {
      throw new IllegalArgumentException(
          kind
              + ": \""
              + name
              + "\" is not a name; use 1 to 200 of A-Z a-z 0-9 . _ -, not only dots");
    }
    return name;
  }

  Fields get(String path) {
    return Fields.of(call("GET", path, null, timeout));
  }

  Fields post(String path, Request request) {
    return post(path, request, timeout);
  }

  Fields post(String path, Request request, Duration limit) {
    return Fields.of(call("POST", path, Json.write(request), limit));
  }

  Fields put(String path, Request request) {
    return Fields.of(call("PUT", path, Json.write(request), timeout));
  }

  void delete(String path) {
    call("DELETE", path, null, timeout);
  }

  /** Reads the first page at once, and each later one when the stream reaches it. */
  <T> Stream<T> messages(String path, Request filter, Function<Fields, T> reader) {
    UnaryOperator<Fields> next =
        page ->
            page.has("next") ? get(path + filter.with("cursor", page.text("next")).query()) : null;
    return Stream.iterate(get(path + filter.query()), Objects::nonNull, next)
        .flatMap(page -> page.objects("messages", reader).stream());
  }

  Object call(String method, String path, byte[] body, Duration limit) {
    HttpRequest.Builder request = HttpRequest.newBuilder(URI.create(base + path)).timeout(limit);
    if (!token.isEmpty()) {
      request.header("Authorization", "Bearer " + token);
    }
    if (body == null) {
      request.method(method, HttpRequest.BodyPublishers.noBody());
    } else {
      request.header("Content-Type", "application/json");
      request.method(method, HttpRequest.BodyPublishers.ofByteArray(body));
    }
    HttpResponse<byte[]> response;
    try {
      response = http.send(request.build(), TimedBody.within(limit));
    } catch (IOException e) {
      throw LaterqException.unanswered("no answer from " + base + ": " + e, e, !isUntrusted(e));
    } catch (InterruptedException e) {
      throw LaterqException.interrupted(e);
    }
    if (response.statusCode() / 100 != 2) {
      throw refusal(response);
    }
    return Json.read(response.body());
  }

  private LaterqException refusal(HttpResponse<byte[]> response) {
    int status = response.statusCode();
    Duration retryAfter =
        response
            .headers()
            .firstValue("Retry-After")
            .filter(seconds -> seconds.matches("\\d{1,6}"))
            .map(seconds -> Duration.ofSeconds(Long.parseLong(seconds)))
            .orElse(Duration.ZERO);
    try {
      Fields problem = Fields.of(Json.read(response.body()));
      return LaterqException.answered(
          status, problem.text("code"), problem.text("detail"), retryAfter);
    } catch (LaterqException foreign) {
      String detail =
          base + " answered " + status + ", and not as laterq does; check the URL or proxy";
      return LaterqException.answered(status, null, detail, retryAfter);
    }
  }

  private static boolean isUntrusted(Throwable failure) {
    return failure != null
        && (failure instanceof CertificateException || isUntrusted(failure.getCause()));
  }

  private static String checkedBase(String url) {
    // The URL is not repeated in the error, since it may hold a password.
    String mend = "; write it like http://127.0.0.1:7460";
    URI uri;
    try {
      uri = new URI(url);
    } catch (URISyntaxException e) {
      throw new IllegalArgumentException("url: " + e.getReason() + mend);
    }
    if (!url.matches("(?i)https?://.*") || uri.getHost() == null || uri.getPort() > 65_535) {
      throw new IllegalArgumentException(
          "url: needs http or https, a host name and a valid port" + mend);
    }
    if (uri.getUserInfo() != null || uri.getQuery() != null || uri.getFragment() != null) {
      throw new IllegalArgumentException("url: may have no user, query or fragment" + mend);
    }
    return url.replaceAll("/+$", "");
  }
}
