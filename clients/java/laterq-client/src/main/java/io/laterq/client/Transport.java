package io.laterq.client;

import static java.util.Objects.requireNonNull;

import java.io.IOException;
import java.net.ConnectException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpConnectTimeoutException;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.security.cert.CertificateException;
import java.time.Duration;
import java.util.HashMap;
import java.util.Iterator;
import java.util.Map;
import java.util.Objects;
import java.util.function.Function;
import java.util.function.UnaryOperator;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import javax.net.ssl.SSLContext;

/** Single HTTP exchanges with the server. Nothing that may have arrived is repeated here. */
final class Transport {
  /** The limit for a call that goes through a whole backlog. */
  static final Duration LONGEST_SCAN = Duration.ofDays(1);

  private static final Pattern NAME = Pattern.compile("(?!\\.+$)[A-Za-z0-9._-]{1,200}");
  private static final Duration CONNECT_TIMEOUT = Duration.ofSeconds(5);
  private static final Duration SHORTEST_SEND_TIMEOUT = Duration.ofSeconds(2);

  final Duration timeout;
  final Duration sendTimeout;
  private final Nodes nodes;
  private final String token;
  private final HttpClient http;

  Transport(String url, String token, SSLContext sslContext, Duration timeout, Duration retryFor) {
    this.nodes = new Nodes(url);
    this.token = token == null ? "" : token;
    this.timeout = timeout;
    // A node that hangs must leave a send the time to try the next.
    Duration share = Durations.max(retryFor.dividedBy(3), SHORTEST_SEND_TIMEOUT);
    sendTimeout =
        nodes.inTurn().size() == 1 || retryFor.isZero() ? timeout : Durations.min(timeout, share);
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
    return get(path, timeout);
  }

  Fields get(String path, Duration limit) {
    return withEtag(exchange("GET", path, null, Condition.NONE, limit));
  }

  Fields post(String path, Request request) {
    return post(path, request, timeout);
  }

  Fields post(String path, Request request, Duration limit) {
    return withEtag(exchange("POST", path, Json.write(request), Condition.NONE, limit));
  }

  Fields put(String path, Request request, Condition condition) {
    return withEtag(exchange("PUT", path, Json.write(request), condition, timeout));
  }

  Fields patch(String path, Request request, Condition condition) {
    return withEtag(exchange("PATCH", path, Json.write(request), condition, timeout));
  }

  void delete(String path, Condition condition) {
    Json.read(exchange("DELETE", path, null, condition, timeout).body());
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
    return Json.read(exchange(method, path, body, Condition.NONE, limit).body());
  }

  private HttpResponse<byte[]> exchange(
      String method, String path, byte[] body, Condition condition, Duration limit) {
    for (Iterator<String> bases = nodes.inTurn().iterator(); ; ) {
      String base = bases.next();
      try {
        return exchange(base, method, path, body, condition, limit);
      } catch (LaterqException e) {
        if ((e.code() == null || e.status() >= 500) && !Thread.currentThread().isInterrupted()) {
          nodes.leave(base);
        }
        boolean neverArrived =
            e.getCause() instanceof ConnectException
                || e.getCause() instanceof HttpConnectTimeoutException;
        if (!neverArrived || !bases.hasNext()) {
          throw e;
        }
      }
    }
  }

  private HttpResponse<byte[]> exchange(
      String base, String method, String path, byte[] body, Condition condition, Duration limit) {
    HttpRequest.Builder request = HttpRequest.newBuilder(URI.create(base + path)).timeout(limit);
    condition.headers.forEach(request::header);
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
      throw refusal(base, response);
    }
    return response;
  }

  private static Fields withEtag(HttpResponse<byte[]> response) {
    Map<Object, Object> values = new HashMap<>(Fields.of(Json.read(response.body())).values());
    response.headers().firstValue("ETag").ifPresent(etag -> values.put("etag", etag));
    return new Fields(values);
  }

  private static LaterqException refusal(String base, HttpResponse<byte[]> response) {
    int status = response.statusCode();
    Duration retryAfter =
        response.headers().firstValue("Retry-After").map(Retry::asked).orElse(Duration.ZERO);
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
}
