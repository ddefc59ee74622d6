package io.laterq.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonFactoryBuilder;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParseException;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.StreamReadConstraints;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/** JSON to and from maps and lists. A message's body passes as it was written. */
final class Json {
  // The server sets the limits. With Jackson's, one odd body would fail every receive it is in.
  private static final JsonFactory FACTORY =
      new JsonFactoryBuilder()
          .disable(JsonFactory.Feature.CANONICALIZE_FIELD_NAMES)
          .streamReadConstraints(
              StreamReadConstraints.builder()
                  .maxStringLength(Integer.MAX_VALUE)
                  .maxNameLength(Integer.MAX_VALUE)
                  .maxNumberLength(Integer.MAX_VALUE)
                  .maxNestingDepth(Integer.MAX_VALUE)
                  .build())
          .build();

  static final Raw NULL = new Raw("null");

  private static final int MAX_REPLY_DEPTH = 64;

  private Json() {}

  /** A JSON value as text. */
  record Raw(String text) {
    /** Refuses all but one whole value, which could otherwise reach into the request around it. */
    static Raw checked(String text) {
      try (JsonParser parser = FACTORY.createParser(text)) {
        if (parser.nextToken() == null || parser.skipChildren().nextToken() != null) {
          throw new JsonParseException(parser, "expected exactly one value");
        }
        return new Raw(text);
      } catch (IOException e) {
        throw new IllegalArgumentException(
            "body: is not JSON; fix it, or use Message.text: " + e.getMessage(), e);
      }
    }
  }

  static byte[] write(Object value) {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (JsonGenerator generator = FACTORY.createGenerator(bytes)) {
      write(generator, value);
    } catch (IOException e) {
      throw new IllegalArgumentException("cannot be written as JSON: " + e.getMessage(), e);
    }
    return bytes.toByteArray();
  }

  static Object read(byte[] reply) {
    String text = new String(reply, UTF_8);
    try (JsonParser parser = FACTORY.createParser(text.toCharArray())) {
      return parser.nextToken() == null ? null : read(parser, text);
    } catch (IOException e) {
      throw LaterqException.unexpected("it is not JSON", e);
    }
  }

  private static void write(JsonGenerator out, Object value) throws IOException {
    if (value instanceof Request request) {
      write(out, request.fields());
    } else if (value instanceof Map<?, ?> map) {
      out.writeStartObject();
      for (Map.Entry<?, ?> field : map.entrySet()) {
        out.writeFieldName(field.getKey().toString());
        write(out, field.getValue());
      }
      out.writeEndObject();
    } else if (value instanceof Collection<?> items) {
      out.writeStartArray();
      for (Object item : items) {
        write(out, item);
      }
      out.writeEndArray();
    } else if (value instanceof Raw raw) {
      out.writeRawValue(raw.text());
    } else if (value instanceof Duration duration) {
      out.writeString(Durations.text(duration));
    } else if (value instanceof Instant time) {
      out.writeString(time.toString());
    } else if (value instanceof Enum<?> word) {
      out.writeString(word.name().toLowerCase(Locale.ROOT));
    } else {
      // Without a codec this takes strings, numbers, booleans, and bytes as Base64.
      out.writeObject(value);
    }
  }

  private static Object read(JsonParser in, String source) throws IOException {
    if (in.getParsingContext().getNestingDepth() > MAX_REPLY_DEPTH) {
      throw new JsonParseException(in, "nested too deeply");
    }
    return switch (in.currentToken()) {
      case START_OBJECT -> {
        Map<String, Object> fields = new LinkedHashMap<>();
        for (String name = in.nextFieldName(); name != null; name = in.nextFieldName()) {
          boolean raw = in.nextToken() != JsonToken.VALUE_STRING && name.equals("body");
          fields.put(name, raw ? readRaw(in, source) : read(in, source));
        }
        yield fields;
      }
      case START_ARRAY -> {
        List<Object> items = new ArrayList<>();
        while (in.nextToken() != JsonToken.END_ARRAY) {
          items.add(read(in, source));
        }
        yield items;
      }
      case VALUE_STRING -> in.getText();
      case VALUE_NUMBER_INT, VALUE_NUMBER_FLOAT -> in.getNumberValue();
      case VALUE_TRUE, VALUE_FALSE -> in.getBooleanValue();
      default -> null;
    };
  }

  private static Raw readRaw(JsonParser in, String source) throws IOException {
    if (in.currentToken().isScalarValue()) {
      return new Raw(in.getText());
    }
    int start = (int) in.currentTokenLocation().getCharOffset();
    return new Raw(
        source.substring(start, (int) in.skipChildren().currentLocation().getCharOffset()));
  }
}
