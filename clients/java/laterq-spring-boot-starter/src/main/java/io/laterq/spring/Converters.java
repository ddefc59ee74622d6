package io.laterq.spring;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.laterq.client.Message;
import io.laterq.client.RejectException;
import io.laterq.client.StoredMessage;
import java.lang.reflect.Type;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import tools.jackson.core.JacksonException;
import tools.jackson.databind.json.JsonMapper;

/** The default {@link LaterqBodyConverter}: the first of these that applies. */
final class Converters {
  private Converters() {}

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(JsonMapper.class)
  @ConditionalOnMissingBean(LaterqBodyConverter.class)
  static class Jackson3 {
    @Bean
    LaterqBodyConverter laterqBodyConverter(ObjectProvider<JsonMapper> mappers) {
      JsonMapper mapper =
          mappers.getIfUnique(() -> JsonMapper.builder().findAndAddModules().build());
      return new LaterqBodyConverter() {
        @Override
        public Message toMessage(Object body) {
          return Message.json(mapper.writeValueAsString(body));
        }

        @Override
        public Object fromMessage(StoredMessage message, Type type) {
          try {
            String json =
                holdsJson(message) ? message.text() : mapper.writeValueAsString(message.text());
            return mapper.readValue(json, mapper.constructType(type));
          } catch (JacksonException e) {
            throw misfit(type, e.getOriginalMessage(), e);
          }
        }
      };
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(ObjectMapper.class)
  @ConditionalOnMissingBean(LaterqBodyConverter.class)
  static class Jackson2 {
    @Bean
    LaterqBodyConverter laterqBodyConverter(ObjectProvider<ObjectMapper> mappers) {
      ObjectMapper mapper = mappers.getIfUnique(() -> new ObjectMapper().findAndRegisterModules());
      return new LaterqBodyConverter() {
        @Override
        public Message toMessage(Object body) {
          try {
            return Message.json(mapper.writeValueAsString(body));
          } catch (JsonProcessingException e) {
            throw new IllegalArgumentException(
                "body: cannot be written as JSON: " + e.getOriginalMessage(), e);
          }
        }

        @Override
        public Object fromMessage(StoredMessage message, Type type) {
          try {
            String json =
                holdsJson(message) ? message.text() : mapper.writeValueAsString(message.text());
            return mapper.readValue(json, mapper.constructType(type));
          } catch (JsonProcessingException e) {
            throw misfit(type, e.getOriginalMessage(), e);
          }
        }
      };
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnMissingBean(LaterqBodyConverter.class)
  static class WithoutJackson {
    private static final String FIX =
        " needs spring-boot-starter-json or a LaterqBodyConverter bean";

    @Bean
    LaterqBodyConverter laterqBodyConverter() {
      return new LaterqBodyConverter() {
        @Override
        public Message toMessage(Object body) {
          throw new IllegalStateException("a body of " + body.getClass().getName() + FIX);
        }

        @Override
        public Object fromMessage(StoredMessage message, Type type) {
          throw new IllegalStateException("a body of " + type.getTypeName() + FIX);
        }
      };
    }
  }

  /**
   * A JSON string, such as a UUID or an enum, arrives as text without its quotes. Text that opens
   * an object or an array is JSON that a producer sent as text.
   */
  private static boolean holdsJson(StoredMessage message) {
    if (message.bodyKind() != StoredMessage.BodyKind.TEXT) {
      return true;
    }
    String text = message.text().stripLeading();
    return text.startsWith("{") || text.startsWith("[");
  }

  private static RejectException misfit(Type type, String why, Exception cause) {
    return new RejectException("the body is not a " + type.getTypeName() + ": " + why, cause);
  }
}
