//! `AMQ_SCHEDULED_CRON`, which looks like Unix cron and counts its steps differently.

use laterq_core::{Result, excerpt};

use super::field::{DAY, Field, HOUR, MINUTE, Values, list, split_step};
use super::refusal::{Parsed, check_length, refusal, wrong_field_count};

const MONTH: Field = Field::new("month", 1, 12);
const WEEKDAY: Field = Field::new("weekday", 0, 6);
const SHORT_MONTHS: [(i16, i16); 6] = [(2, 28), (2, 29), (4, 30), (6, 30), (9, 30), (11, 30)];

/// The expression of [`Dialect::Unix`](crate::schedules::Dialect) that ticks when ActiveMQ's scheduler would.
pub fn from_activemq(expression: &str) -> Result<String> {
    check_length(expression)?;
    translate(expression)
        .map_err(|cause| refusal(expression, &format!("is not valid for ActiveMQ: {cause}")))
}

fn translate(expression: &str) -> Parsed<String> {
    let texts: Vec<_> = expression.split_whitespace().collect();
    let fields = [MINUTE, HOUR, DAY, MONTH, WEEKDAY];
    if texts.len() != fields.len() {
        let cause = wrong_field_count(expression);
        return Err(format!("{cause}; write minute, hour, day, month and weekday"));
    }
    let read = texts.into_iter().zip(fields).map(|(text, field)| values(text, field));
    let all = read.collect::<Parsed<Vec<_>>>()?;
    check_days(&all[2], &all[3], &all[4])?;
    let written: Vec<_> = all.iter().zip(fields).map(|(it, field)| write(it, field)).collect();
    Ok(written.join(" "))
}

/// A step keeps the multiples of it, among all that stands before it.
fn values(text: &str, field: Field) -> Parsed<Values> {
    let (entries, step) = split_step(text)?;
    let listed = list(entries, |entry| {
        let (first, last) = entry.split_once('-').unwrap_or((entry, entry));
        Ok(match entry {
            "*" | "?" => (field.least..=field.most).collect(),
            _ => (field.value(first)?..=field.value(last)?).collect(),
        })
    })?;
    let is_multiple = |value: &i16| (*value as usize).is_multiple_of(step.unwrap_or(1));
    let kept: Values = listed.all().iter().copied().filter(is_multiple).collect();
    if kept.all().is_empty() {
        return Err(format!(
            "{} names no {}; a range runs upwards, and a step keeps only its multiples",
            excerpt(text),
            field.name
        ));
    }
    Ok(kept)
}

/// ActiveMQ looks for a day by adding to the date twice, and takes wherever that ends.
fn check_days(days: &Values, months: &Values, weekdays: &Values) -> Parsed<()> {
    if !is_all(days, DAY) && !is_all(weekdays, WEEKDAY) {
        return Err("its own ticks are erratic with both a day and a weekday; \
                    make one of them `*`"
            .to_owned());
    }
    let first = days.all()[0];
    for (month, length) in SHORT_MONTHS {
        let Some(&next) = days.starting_at(length).first() else { continue };
        let spills_over = first > length && !is_all(months, MONTH);
        let skips_a_day = first < next - length && months.contains(month + 1);
        if months.contains(month) && (spills_over || skips_a_day) {
            return Err(format!(
                "its own ticks are erratic when month {month} has no day {next}; \
                 leave out one of the two"
            ));
        }
    }
    Ok(())
}

fn is_all(values: &Values, field: Field) -> bool {
    values.all().len() == field.count() as usize
}

fn write(values: &Values, field: Field) -> String {
    if is_all(values, field) {
        return "*".to_owned();
    }
    let runs = values.all().chunk_by(|one, next| one + 1 == *next).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}
