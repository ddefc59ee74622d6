//! A row's time. One that could mean two instants, or none, is refused.

use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, TimeZone};
use laterq_api::Publish;
use laterq_core::excerpt;

use super::values::is_digits;

pub const TIME_FIELDS: [&str; 5] = ["due_at", "due_at_ms", "delay", "delay_ms", "delay_level"];

pub fn has_time(message: &Publish) -> bool {
    let Publish { due_at, due_at_ms, delay, delay_ms, delay_level, .. } = message;
    due_at.is_some() || delay.is_some() || due_at_ms.or(*delay_ms).or(*delay_level).is_some()
}

/// Respells `2027/3/1 9:00` and `2027年3月1日 9:00` as `2027-03-01 09:00`, and refuses `01/02/2027`.
/// Any other text is left for the time parser to judge.
pub fn year_first(text: &str) -> Result<String, String> {
    let (date, time) = text.trim().split_once([' ', 'T', '日']).unwrap_or((text.trim(), ""));
    let time = time.trim_start();
    let parts: Vec<_> = date.split(['/', '.', '-', '年', '月']).collect();
    match parts[..] {
        _ if !parts.iter().all(|part| is_digits(part)) => Ok(text.to_owned()),
        [first, _, _] if first.len() <= 2 => Err(format!(
            "due_at: {} is ambiguous: the day or the month may come first; \
             write year-month-day, like \"2027-01-05T10:30:00Z\"",
            excerpt(text)
        )),
        [year, month, day] => {
            let pad = if time.find(':') == Some(1) { "0" } else { "" };
            Ok(format!("{year}-{month:0>2}-{day:0>2} {pad}{time}").trim_end().to_owned())
        }
        _ => Ok(text.to_owned()),
    }
}

/// A publish would take midnight for a date, and pick an instant where the clocks change.
pub fn check_is_one_instant(text: &str, zone: Option<&TimeZone>) -> Result<(), String> {
    let Ok(pieces) = Pieces::parse(text) else { return Ok(()) };
    let refuse = |cause: &str| Err(format!("due_at: {} {cause}", excerpt(text)));
    let Some(time) = pieces.time() else {
        return refuse("has no time of day; add one, such as 00:00 for the start of the day");
    };
    let Some(zone) = zone.filter(|_| pieces.offset().is_none()) else { return Ok(()) };
    match zone.to_ambiguous_timestamp(pieces.date().to_datetime(time)).offset() {
        AmbiguousOffset::Unambiguous { .. } => Ok(()),
        AmbiguousOffset::Gap { .. } => {
            refuse("does not occur in its zone, as the clocks go forward; give a time that does")
        }
        AmbiguousOffset::Fold { before, after } => refuse(&format!(
            "occurs twice in its zone, as the clocks go back; \
             end it with {before} for the first, or {after} for the second"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_is_respelled_only_if_its_year_comes_first() {
        assert_eq!(year_first("2027/3/1 9:05").unwrap(), "2027-03-01 09:05");
        assert_eq!(year_first("2027年3月1日 9:05").unwrap(), "2027-03-01 09:05");
        assert_eq!(year_first("2027.03.01").unwrap(), "2027-03-01");
        assert!(year_first("1.2.27 09:00").is_err());
    }
}
