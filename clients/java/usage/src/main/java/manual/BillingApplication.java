package manual;

import org.springframework.boot.autoconfigure.SpringBootApplication;

/** The application of docs/guides/spring-boot.md. */
@SpringBootApplication
public class BillingApplication {}
