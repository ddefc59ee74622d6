package io.laterq.client;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import java.net.URLEncoder;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/** The fields of a request. Each change gives a copy. */
record Request(Map<String, Object> fields) {
  static final Request EMPTY = new Request(Map.of());

  Request with(String name, Object value) {
    Map<String, Object> copy = new LinkedHashMap<>(fields);
    copy.put(name, requireNonNull(value, name));
    return new Request(copy);
  }

  Request without(String... names) {
    Map<String, Object> copy = new LinkedHashMap<>(fields);
    copy.keySet().removeAll(List.of(names));
    return new Request(copy);
  }

  /** The fields as the query of a URL. */
  String query() {
    return fields.entrySet().stream()
        .map(field -> field.getKey() + "=" + URLEncoder.encode(field.getValue().toString(), UTF_8))
        .collect(Collectors.joining("&", "?", ""));
  }
}
