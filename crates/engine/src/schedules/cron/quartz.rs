//! Quartz's `CronExpression`: six or seven fields, of which one day field is `?`.

use laterq_core::excerpt;

use super::days::Days;
use super::field::{DAY, Field, HOUR, MINUTE, MONTH, SECOND, Values, WEEK, list, split_step};
use super::pattern::{ClockChange, Pattern};
use super::refusal::{Parsed, wrong_field_count};

const WEEKDAY: Field = Field {
    words: &["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"],
    ..Field::new("weekday", 1, 7)
};
const YEAR: Field = Field::new("year", 1970, 2199);
const BEFORE_LAST: Field = Field::new("offset from the last day", 0, 30);

pub(super) fn parse(expression: &str) -> Parsed<Pattern> {
    let expression = expression.to_ascii_uppercase();
    let fields: Vec<_> = expression.split_whitespace().collect();
    let [seconds, minutes, hours, days, months, weekdays, ref rest @ ..] = fields[..] else {
        return Err(wrong_field_count(&expression));
    };
    let years = match rest {
        [] | ["*"] => None,
        [years] => Some(values(years, YEAR)?),
        _ => return Err(wrong_field_count(&expression)),
    };
    let (seconds, minutes) = (values(seconds, SECOND)?, values(minutes, MINUTE)?);
    let hours = values(hours, HOUR)?;
    let is_once_a_day = [&seconds, &minutes, &hours].iter().all(|it| it.all().len() == 1);
    let days = match (days, weekdays) {
        ("?", text) if text != "?" => vec![weekdays_of(text)?],
        (text, "?") if text != "?" => days_of(text, is_once_a_day)?,
        _ => return Err("exactly one of the day and the weekday must be `?`".to_owned()),
    };
    Ok(Pattern {
        seconds,
        minutes,
        hours,
        days: Box::new(move |date| days.iter().any(|it| it.include(date))),
        months: values(months, MONTH)?,
        years,
        clock_change: ClockChange::LastOccurrence,
    })
}

fn days_of(text: &str, is_once_a_day: bool) -> Parsed<Vec<Days>> {
    let days = text.split(',').map(day).collect::<Parsed<Vec<_>>>()?;
    // Quartz loses track once `W` has moved a day.
    if text.contains('W') && (days.len() > 1 || !(is_once_a_day || text == "LW")) {
        return Err("Quartz's own ticks for `W` are erratic in a list, or at several times of \
                    the day"
            .to_owned());
    }
    // Quartz picks the earlier of the two as if each month had 31 days.
    let follows_closely = |by: i16| {
        let has =
            |day: i16| days.iter().any(|it| matches!(it, Days::OfMonth(it) if it.contains(day)));
        has(29 - by) || has(30 - by)
    };
    if days.iter().any(|it| matches!(*it, Days::BeforeLast(by @ 1..) if follows_closely(by))) {
        return Err(
            "Quartz's own ticks are erratic where a listed day closely follows an `L-` in \
                    short months"
                .to_owned(),
        );
    }
    Ok(days)
}

fn day(entry: &str) -> Parsed<Days> {
    let (named, is_weekday) = entry.strip_suffix('W').map_or((entry, false), |it| (it, true));
    let before_last = match named {
        "L" => Some(0),
        _ => named.strip_prefix("L-").map(|by| BEFORE_LAST.value(by)).transpose()?,
    };
    Ok(match (before_last, is_weekday) {
        (Some(by), false) => Days::BeforeLast(by),
        (Some(by), true) => Days::WeekdayNearBeforeLast(by),
        (None, true) => Days::WeekdayNear(DAY.value(named)?),
        (None, false) => Days::OfMonth(values(named, DAY)?),
    })
}

fn weekdays_of(text: &str) -> Parsed<Days> {
    let text = if text == "L" { "SAT" } else { text };
    if text.contains(['L', '#']) && text.contains(',') {
        return Err("a weekday with `L` or `#` must stand alone".to_owned());
    }
    Ok(if let Some(weekday) = text.strip_suffix('L') {
        Days::Last { weekday: WEEKDAY.value(weekday)? - 1 }
    } else if let Some((weekday, week)) = text.split_once('#') {
        Days::InWeek { weekday: WEEKDAY.value(weekday)? - 1, week: WEEK.value(week)? }
    } else {
        Days::OfWeek(values(text, WEEKDAY)?.all().iter().map(|weekday| weekday - 1).collect())
    })
}

fn values(text: &str, field: Field) -> Parsed<Values> {
    list(text, |entry| range(entry, field))
}

fn range(entry: &str, field: Field) -> Parsed<Vec<i16>> {
    let is_word = |text: &str| text.starts_with(|first: char| first.is_ascii_alphabetic());
    let (range, step) = split_step(entry)?;
    // Quartz reads no further than the words.
    let step = step.filter(|_| !is_word(range));
    let (first, last) = match (range.split_once('-'), step) {
        (Some((first, last)), _) if is_word(first) != is_word(last) => {
            return Err(format!("the range {} mixes a name and a number", excerpt(range)));
        }
        (Some((first, last)), _) => (field.value(first)?, field.value(last)?),
        (None, Some(step)) if step > field.most as usize => {
            return Err(format!("a step of the {} is at most {}", field.name, field.most));
        }
        (None, Some(_)) if range.is_empty() => (field.least, field.most),
        (None, _) if range == "*" => (field.least, field.most),
        (None, Some(_)) => (field.value(range)?, field.most),
        (None, None) => (field.value(range)?, field.value(range)?),
    };
    if first > last && field.name == YEAR.name {
        return Err(format!("the range {} runs backwards", excerpt(range)));
    }
    // A range such as FRI-MON goes on past the field's end.
    let offsets = (0..=(last - first).rem_euclid(field.count())).step_by(step.unwrap_or(1));
    Ok(offsets.map(|by| field.least + (first - field.least + by) % field.count()).collect())
}
