import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.time.ZoneId;
import java.time.ZonedDateTime;
import java.util.Date;
import java.util.StringJoiner;
import java.util.TimeZone;
import org.apache.activemq.broker.scheduler.CronParser;

/**
 * Asks the real schedulers for ticks. Each line of the input file holds a scheduler, a zone, a time
 * to start from, a count and an expression, between tabs. Each line of output holds the ticks in
 * epoch milliseconds, or the word "refused".
 */
final class Schedulers {
  private Schedulers() {}

  /** Gives the tick after a time, or null. */
  private interface Ticks {
    Long after(long time) throws Exception;
  }

  public static void main(String[] args) throws IOException {
    for (String line : Files.readAllLines(Path.of(args[0]))) {
      System.out.println(answer(line.split("\t")));
    }
  }

  private static String answer(String[] question) {
    var answer = new StringJoiner(" ");
    try {
      Ticks ticks = parse(question[0], ZoneId.of(question[1]), question[4]);
      Long tick = ticks.after(Long.parseLong(question[2]));
      for (int left = Integer.parseInt(question[3]); left > 0 && tick != null; left--) {
        answer.add(tick.toString());
        tick = ticks.after(tick);
      }
    } catch (Exception refusal) {
      return "refused";
    }
    return answer.toString();
  }

  private static Ticks parse(String scheduler, ZoneId zone, String expression) throws Exception {
    return switch (scheduler) {
      case "spring" -> spring(zone, expression);
      case "quartz" -> quartz(zone, expression);
      default -> activemq(zone, expression);
    };
  }

  private static Ticks spring(ZoneId zone, String expression) {
    var cron = org.springframework.scheduling.support.CronExpression.parse(expression);
    return time -> {
      ZonedDateTime next = cron.next(Instant.ofEpochMilli(time).atZone(zone));
      return next == null ? null : next.toInstant().toEpochMilli();
    };
  }

  private static Ticks quartz(ZoneId zone, String expression) throws Exception {
    var cron = new org.quartz.CronExpression(expression);
    cron.setTimeZone(TimeZone.getTimeZone(zone));
    return time -> {
      Date next = cron.getTimeAfter(new Date(time));
      return next == null ? null : next.getTime();
    };
  }

  private static Ticks activemq(ZoneId zone, String expression) throws Exception {
    TimeZone.setDefault(TimeZone.getTimeZone(zone));
    CronParser.validate(expression);
    return time -> CronParser.getNextScheduledTime(expression, time);
  }
}
