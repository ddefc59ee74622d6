//! Spring's `CronExpression`: six fields, of which a day must match both day fields.

use laterq_core::excerpt;

use super::days::Days;
use super::field::{DAY, Field, HOUR, MINUTE, MONTH, SECOND, Values, WEEK, list, split_step};
use super::pattern::{ClockChange, Pattern};
use super::refusal::{Parsed, wrong_field_count};
use super::unix;

const WEEKDAY: Field = Field {
    words: &["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"],
    ..Field::new("weekday", 0, 7)
};
/// With more, `W` and `L-` can leave the month.
const MOST_SAFE_DAYS: i16 = 27;

pub(super) fn parse(expression: &str) -> Parsed<Pattern> {
    let clock_change = ClockChange::AsItOccurs;
    if expression.trim_start().starts_with('@') {
        return Ok(Pattern { clock_change, ..unix::parse(expression)? });
    }
    let fields: Vec<_> = expression.split_whitespace().collect();
    let [seconds, minutes, hours, days, months, weekdays] = fields[..] else {
        return Err(wrong_field_count(expression));
    };
    let fields = [entries(days, day)?, entries(&weekdays.to_ascii_uppercase(), weekday)?];
    Ok(Pattern {
        seconds: values(seconds, SECOND)?,
        minutes: values(minutes, MINUTE)?,
        hours: values(hours, HOUR)?,
        days: Box::new(move |date| fields.iter().all(|it| it.iter().any(|it| it.include(date)))),
        months: values(months, MONTH)?,
        years: None,
        clock_change,
    })
}

fn entries(text: &str, read: fn(&str) -> Parsed<Days>) -> Parsed<Vec<Days>> {
    if text == "?" { "*" } else { text }.split(',').map(read).collect()
}

fn day(entry: &str) -> Parsed<Days> {
    let safe = |text| match DAY.value(text)? {
        days @ ..=MOST_SAFE_DAYS => Ok(days),
        _ => Err(format!("Spring's own ticks for {} are erratic in short months", excerpt(entry))),
    };
    Ok(match (entry, entry.strip_prefix("L-"), entry.strip_suffix('W')) {
        ("L", ..) => Days::BeforeLast(0),
        ("LW", ..) => Days::WeekdayNearBeforeLast(0),
        (_, Some(by), _) => Days::BeforeLast(safe(by)?),
        (_, _, Some(aim)) => Days::WeekdayNear(safe(aim)?),
        _ => Days::OfMonth(values(entry, DAY)?),
    })
}

fn weekday(entry: &str) -> Parsed<Days> {
    Ok(if let Some(weekday) = entry.strip_suffix('L') {
        Days::Last { weekday: WEEKDAY.value(weekday)? % 7 }
    } else if let Some((weekday, week)) = entry.split_once('#') {
        Days::InWeek { weekday: WEEKDAY.value(weekday)? % 7, week: WEEK.value(week)? }
    } else {
        Days::OfWeek(range(entry, WEEKDAY)?.into_iter().map(|weekday| weekday % 7).collect())
    })
}

fn values(text: &str, field: Field) -> Parsed<Values> {
    list(text, |entry| range(entry, field))
}

fn range(entry: &str, field: Field) -> Parsed<Vec<i16>> {
    let is_weekday = field.name == WEEKDAY.name;
    let (range, step) = split_step(entry)?;
    let (first, last) = match range.split_once('-') {
        // Spring's week starts on Monday, which matters to a step.
        None if range == "*" => (if is_weekday { 1 } else { field.least }, field.most),
        None if step.is_some() => (field.value(range)?, field.most),
        None => (field.value(range)?, field.value(range)?),
        Some((first, last)) => match (field.value(first)?, field.value(last)?) {
            (7, last @ ..7) if is_weekday => (0, last),
            bounds => bounds,
        },
    };
    if first > last {
        return Err(format!("the range {} runs backwards", excerpt(range)));
    }
    Ok((first..=last).step_by(step.unwrap_or(1)).collect())
}
