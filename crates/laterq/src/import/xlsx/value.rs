//! A sheet's typed value as the text that a CSV cell would hold.

use calamine::{DataRef, ExcelDateTime};
use laterq_core::{DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS};

use crate::import::cells::Doubt;

/// Spreadsheets keep 15 digits of a number, and make the rest zeros.
const FIRST_ROUNDED: f64 = 1e15;
/// From here on, the stored number itself skips whole values.
const FIRST_INEXACT: f64 = (1_u64 << 53) as f64;
/// The days that both the 1900 and the 1904 calendar can show.
const DAYS: std::ops::Range<f64> = 0.0..2_957_004.0;

/// `format` is the cell's number format, such as `0.00` or `yyyy-mm-dd`.
pub fn read(value: &DataRef<'_>, format: &str) -> (String, Option<Doubt>) {
    match value {
        DataRef::Empty => (String::new(), None),
        DataRef::String(text) => (text.clone(), None),
        DataRef::SharedString(text) => ((*text).to_owned(), None),
        DataRef::Bool(truth) => (truth.to_string().to_uppercase(), None),
        DataRef::Int(whole) => number(*whole as f64, format),
        DataRef::Float(value) => number(*value, format),
        DataRef::DateTime(time) if !DAYS.contains(&time.as_f64()) => {
            (time.as_f64().to_string(), Some(Doubt::NoSuchDate))
        }
        DataRef::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
            (clock((time.as_f64() * DAY_MS as f64).round() as i64), Some(Doubt::Formatted))
        }
        DataRef::DateTime(time) => date(&date_and_time(time), format),
        DataRef::DateTimeIso(text) => date(&text.replace('T', " "), format),
        DataRef::DurationIso(text) => (text.clone(), Some(Doubt::Formatted)),
        DataRef::Error(error) => (error.to_string(), Some(Doubt::Error)),
    }
}

pub fn is_zero(value: &DataRef<'_>) -> bool {
    match value {
        DataRef::Float(value) => *value == 0.0,
        DataRef::DateTime(time) => time.as_f64() == 0.0,
        _ => false,
    }
}

fn number(value: f64, format: &str) -> (String, Option<Doubt>) {
    let size = value.abs();
    let kept = if size < FIRST_ROUNDED {
        // As the spreadsheet shows it: 0.1 + 0.2 is 0.3.
        format!("{value:.14e}").parse().unwrap_or(value)
    } else if size < FIRST_INEXACT && size % 10.0 != 0.0 {
        // A library wrote it, as a spreadsheet would have made the 16th digit 0.
        value
    } else {
        return (value.to_string(), Some(Doubt::Rounded));
    };
    let pattern = pattern(format);
    if pattern.bytes().all(|byte| byte == b'0') && kept.fract() == 0.0 {
        // `000000` is how a column of numbers keeps its leading zeros.
        return (format!("{:0>1$}", kept.to_string(), pattern.len().min(255)), None);
    }
    let is_plain = pattern == "general" || pattern.chars().all(|it| "0#?,.e+@".contains(it));
    (kept.to_string(), (!is_plain).then_some(Doubt::Formatted))
}

/// Midnight is a time of day only in a cell that shows it. Otherwise, none was entered.
fn date(text: &str, format: &str) -> (String, Option<Doubt>) {
    let day = text.strip_suffix(" 00:00:00").filter(|_| !pattern(format).contains('h'));
    (day.unwrap_or(text).to_owned(), Some(Doubt::Formatted))
}

fn date_and_time(time: &ExcelDateTime) -> String {
    let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
    let seconds = (i64::from(hour) * 60 + i64::from(minute)) * 60 + i64::from(second);
    format!("{year:04}-{month:02}-{day:02} {}", clock(seconds * SECOND_MS + i64::from(milli)))
}

/// `09:30:00`, which reads both as a time of day and as a duration.
fn clock(millis: i64) -> String {
    let (hours, minutes) = (millis / HOUR_MS, millis % HOUR_MS / MINUTE_MS);
    let text = format!("{hours:02}:{minutes:02}:{:02}", millis % MINUTE_MS / SECOND_MS);
    match millis % SECOND_MS {
        0 => text,
        rest => format!("{text}.{rest:03}"),
    }
}

/// A format's part for positive values, in lower case, without padding, colours or locales.
/// A `"` stands for each piece of literal text.
fn pattern(format: &str) -> String {
    let mut letters = format.chars();
    let mut pattern = String::new();
    while let Some(letter) = letters.next() {
        let end = match letter {
            ';' => break,
            '[' => letters.find(|&it| it == ']'),
            '"' => letters.find(|&it| it == '"'),
            '\\' | '_' | '*' => letters.next(),
            _ => None,
        };
        match (letter, end) {
            ('[' | '_' | '*', _) | ('\\', Some(' ')) => {}
            ('"' | '\\', _) => pattern.push('"'),
            _ => pattern.push(letter.to_ascii_lowercase()),
        }
    }
    pattern.trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_has_every_digit_or_is_doubted() {
        for (value, format, text, doubt) in [
            (202_701_011_234_567.0, "0.00E+00", "202701011234567", None),
            (2_027_010_112_345_678.0, "General", "2027010112345678", None),
            (2_027_010_112_345_670.0, "0", "2027010112345670", Some(Doubt::Rounded)),
            (2.027_010_112_345_67e17, "", "202701011234567000", Some(Doubt::Rounded)),
            (0.1 + 0.2, "", "0.3", None),
            (1500.0, "#,##0.00", "1500", None),
            (7.0, "000_);[Red]\\(0\\)", "007", None),
            (7.0, "\"SO-\"000", "7", Some(Doubt::Formatted)),
        ] {
            assert_eq!(number(value, format), (text.to_owned(), doubt), "{value} as {format}");
        }
    }

    #[test]
    fn midnight_is_kept_only_if_the_format_has_hours() {
        let read = |format| date("2027-03-01 00:00:00", format).0;
        assert_eq!(read("yyyy/m/d\\ H:mm;@"), "2027-03-01 00:00:00");
        assert_eq!(read("[$-zh-CN]d\"th\" mmmm yyyy"), "2027-03-01");
    }
}
