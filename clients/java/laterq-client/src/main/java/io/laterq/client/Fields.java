package io.laterq.client;

import java.time.DateTimeException;
import java.time.Instant;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.Stream;

/** An object of a reply. A field that is missing or of another type makes the reply unexpected. */
record Fields(Map<?, ?> values) {
  static Fields of(Object value) {
    return new Fields(as(Map.class, value, "an object"));
  }

  static <T> List<T> each(Object array, Function<Fields, T> reader) {
    List<?> items = as(List.class, array, "an array");
    return items.stream().map(Fields::of).map(reader).toList();
  }

  boolean has(String name) {
    return values.get(name) != null;
  }

  String text(String name) {
    return as(String.class, values.get(name), name);
  }

  String textOrNull(String name) {
    return has(name) ? text(name) : null;
  }

  long number(String name) {
    return as(Number.class, values.get(name), name).longValue();
  }

  int intOrZero(String name) {
    return has(name) ? (int) number(name) : 0;
  }

  boolean flag(String name) {
    return as(Boolean.class, values.get(name), name);
  }

  Instant time(String name) {
    return parseTime(text(name));
  }

  /** A word from a later server reads as {@code other}. */
  <E extends Enum<E>> E word(String name, E other) {
    String word = text(name);
    return Stream.of(other.getDeclaringClass().getEnumConstants())
        .filter(known -> known.name().equalsIgnoreCase(word))
        .findFirst()
        .orElse(other);
  }

  <T> List<T> objects(String name, Function<Fields, T> reader) {
    return each(values.get(name), reader);
  }

  List<String> texts(String name) {
    List<?> items = as(List.class, values.get(name), name);
    return items.stream().map(item -> as(String.class, item, name)).toList();
  }

  List<Instant> times(String name) {
    return texts(name).stream().map(Fields::parseTime).toList();
  }

  Map<String, String> textMap(String name) {
    Map<String, String> texts = new LinkedHashMap<>();
    if (has(name)) {
      of(values.get(name))
          .values
          .forEach((key, value) -> texts.put(key.toString(), as(String.class, value, name)));
    }
    return Collections.unmodifiableMap(texts);
  }

  private static Instant parseTime(String text) {
    try {
      return Instant.parse(text);
    } catch (DateTimeException e) {
      throw LaterqException.unexpected("a time cannot be read", e);
    }
  }

  private static <T> T as(Class<T> type, Object value, String what) {
    if (!type.isInstance(value)) {
      throw LaterqException.unexpected("it lacks " + what, null);
    }
    return type.cast(value);
  }
}
