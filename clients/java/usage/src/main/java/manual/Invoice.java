package manual;

import java.math.BigDecimal;
import java.time.LocalDate;

record Invoice(String number, BigDecimal amount, LocalDate issued) {}
