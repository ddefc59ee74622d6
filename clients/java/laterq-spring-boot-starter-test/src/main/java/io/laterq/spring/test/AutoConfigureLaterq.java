package io.laterq.spring.test;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Inherited;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.springframework.context.annotation.Import;

/**
 * Gives a Spring Boot test a real laterq of its own, in place of {@code laterq.url}, and a {@link
 * LaterqTestClock}. The broker lives as long as the application context. {@link
 * io.laterq.test.TestBroker} says which program is run.
 */
@Documented
@Inherited
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.TYPE)
@Import(TestBrokerConfiguration.class)
public @interface AutoConfigureLaterq {}
