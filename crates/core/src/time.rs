//! Durations and times as users write and read them.
//!
//! Each parser takes the name of the field it reads, for its refusals.

use jiff::fmt::temporal::{DateTimePrinter, Pieces};
use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{Span, SpanRelativeTo, Timestamp};

use crate::{Error, Millis, Result, excerpt};

pub const SECOND_MS: i64 = 1_000;
pub const MINUTE_MS: i64 = 60 * SECOND_MS;
pub const HOUR_MS: i64 = 60 * MINUTE_MS;
pub const DAY_MS: i64 = 24 * HOUR_MS;

/// RFC 3339 has four digits for the year; this range keeps a day's room for any offset.
const WRITABLE: std::ops::RangeInclusive<Millis> = -62_167_219_200_000..=253_402_128_000_000;

/// Reads `1500ms`, `1h 30m`, `2 hours` or `PT30M` as milliseconds, rounded up. It may be negative.
pub fn parse_duration(field: &str, text: &str) -> Result<i64> {
    let text = text.trim();
    if let Some(millis) = whole_units(text) {
        return Ok(millis);
    }
    let refuse = |cause: &str| Error::invalid(format!("{field}: {} {cause}", excerpt(text)));
    let span: Span = text.parse().map_err(|_| {
        if text.len() <= 20 && text.parse::<f64>().is_ok_and(f64::is_finite) {
            return refuse(&format!("has no unit; write \"{text}s\" or \"{text}ms\""));
        }
        refuse("is not a duration; write it like \"1500ms\", \"30m\", \"1h 30m\" or \"7d\"")
    })?;
    if span.get_years() != 0 || span.get_months() != 0 {
        return Err(refuse(
            "counts months or years, whose length varies; write days, such as \"30d\" or \"365d\"",
        ));
    }
    let duration = span
        .to_duration(SpanRelativeTo::days_are_24_hours())
        .map_err(|_| refuse("is too long; write a shorter duration"))?;
    Ok(round_up(duration.as_nanos()))
}

/// Writes a duration so that [`parse_duration`] reads it back: `30s`, `1h 30m`, `24h`, `7d`.
pub fn format_duration(millis: i64) -> String {
    let mut rest = millis.unsigned_abs();
    let units = [(DAY_MS, "d"), (HOUR_MS, "h"), (MINUTE_MS, "m"), (SECOND_MS, "s"), (1, "ms")];
    let in_hours = rest < 2 * DAY_MS as u64;
    let mut parts = Vec::new();
    for &(unit_ms, unit) in &units[usize::from(in_hours)..] {
        let count = rest / unit_ms as u64;
        rest %= unit_ms as u64;
        if count > 0 {
            parts.push(format!("{count}{unit}"));
        }
    }
    match millis {
        0 => "0s".to_owned(),
        ..0 => format!("-{}", parts.join(" ")),
        _ => parts.join(" "),
    }
}

/// Reads an RFC 3339 time, rounded up to a millisecond.
///
/// A time without an offset needs a `zone`. In a daylight-saving gap it then shifts forward, and in
/// an overlap the earlier instant counts.
pub fn parse_time(field: &str, text: &str, zone: Option<&TimeZone>) -> Result<Millis> {
    let text = text.trim();
    let refuse = |cause: &str| Error::invalid(format!("{field}: {} {cause}", excerpt(text)));
    if text.parse::<f64>().is_ok_and(f64::is_finite) {
        return Err(refuse(
            "is a number, not a time; write it like \"2027-01-05T10:30:00Z\" \
             (a due time in epoch milliseconds goes in `due_at_ms`)",
        ));
    }
    let pieces = Pieces::parse(text)
        .map_err(|_| refuse("is not a valid time; write it like \"2027-01-05T10:30:00Z\""))?;
    let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let instant = match (pieces.to_numeric_offset(), zone) {
        (Some(offset), _) => offset.to_timestamp(local),
        (None, Some(zone)) if pieces.time_zone_annotation().is_none() => {
            zone.to_ambiguous_timestamp(local).compatible()
        }
        (None, _) => {
            return Err(refuse(
                "has no offset; end it with one, such as \"Z\" or \"+08:00\", \
                 or give a due time its `time_zone`",
            ));
        }
    };
    let millis = instant.ok().map(|instant| round_up(instant.as_nanosecond()));
    millis
        .filter(|millis| WRITABLE.contains(millis))
        .ok_or_else(|| refuse("is out of range; write a year from 0000 to 9998"))
}

/// Looks up an IANA name, such as `Asia/Shanghai`.
///
/// The rules are those built into laterq. The host's may be older, and differ between nodes.
pub fn parse_time_zone(field: &str, name: &str) -> Result<TimeZone> {
    TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        Error::invalid(format!(
            "{field}: {} is not a time zone; write an IANA name, such as \"Asia/Shanghai\"",
            excerpt(name)
        ))
    })
}

/// Writes a time as replies do: `2027-01-05T10:30:00.000Z`.
pub fn format_time(at: Millis) -> String {
    TimeText::new(at).as_str().to_owned()
}

/// The instant of `at`, or the nearest one that RFC 3339 can write.
pub fn timestamp(at: Millis) -> Timestamp {
    Timestamp::from_millisecond(at.clamp(*WRITABLE.start(), *WRITABLE.end())).unwrap_or_default()
}

/// [`format_time`] without an allocation.
pub struct TimeText([u8; 24]);

impl TimeText {
    pub fn new(at: Millis) -> Self {
        const PRINTER: DateTimePrinter = DateTimePrinter::new().precision(Some(3));
        let mut text = [b' '; 24];
        let printed = PRINTER.print_timestamp(&timestamp(at), jiff::fmt::StdIoWrite(&mut text[..]));
        debug_assert!(printed.is_ok(), "every writable time takes 24 bytes");
        Self(text)
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// The usual spelling, one count and one unit, which a publish should not pay a `Span` for.
fn whole_units(text: &str) -> Option<i64> {
    let (count, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let unit_ms = match unit {
        "ms" => 1,
        "s" => SECOND_MS,
        "m" => MINUTE_MS,
        "h" => HOUR_MS,
        "d" => DAY_MS,
        _ => return None,
    };
    count.parse::<i64>().ok()?.checked_mul(unit_ms)
}

/// Every span and instant of jiff fits an `i64` of milliseconds.
fn round_up(nanos: i128) -> i64 {
    (nanos + 999_999).div_euclid(1_000_000) as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_in_every_spelling() {
        for (text, millis) in [
            ("1500ms", 1_500),
            ("30m", 30 * MINUTE_MS),
            ("1h 30m", 90 * MINUTE_MS),
            ("1.5h", 90 * MINUTE_MS),
            ("7d", 7 * DAY_MS),
            ("1w", 7 * DAY_MS),
            ("2 hours", 2 * HOUR_MS),
            ("PT30M", 30 * MINUTE_MS),
            ("P1D", DAY_MS),
            ("-5s", -5_000),
            ("1us", 1),
            ("4294967297ms", (1 << 32) + 1),
        ] {
            assert_eq!(parse_duration("delay", text), Ok(millis), "{text}");
        }
    }

    #[test]
    fn a_refused_duration_says_what_to_write() {
        for (text, fix) in [
            ("5000", "\"5000ms\""),
            ("1 month", "\"30d\""),
            ("P1Y", "\"365d\""),
            ("soon", "\"30m\""),
            ("", "\"30m\""),
            ("99999999999999999999d", "\"30m\""),
        ] {
            let detail = parse_duration("delay", text).unwrap_err().detail;
            assert!(detail.starts_with("delay: ") && detail.contains(fix), "{detail}");
        }
    }

    #[test]
    fn written_durations_read_back() {
        for text in ["0s", "250ms", "30s", "1h 30m", "24h", "36h", "7d", "2d 1ms", "-1m 1s"] {
            assert_eq!(format_duration(parse_duration("delay", text).unwrap()), text);
        }
    }

    fn utc(text: &str, zone: Option<&str>) -> Result<String> {
        let zone = zone.map(|name| parse_time_zone("time_zone", name)).transpose()?;
        parse_time("due_at", text, zone.as_ref()).map(format_time)
    }

    #[test]
    fn times_are_rounded_up_and_written_in_utc() {
        for (text, written) in [
            ("2027-01-05T18:30:00+08:00", "2027-01-05T10:30:00.000Z"),
            ("2027-01-05 10:30:00.000001Z", "2027-01-05T10:30:00.001Z"),
            ("1969-12-31T23:59:59.9981Z", "1969-12-31T23:59:59.999Z"),
            ("0001-01-01T00:00:00Z", "0001-01-01T00:00:00.000Z"),
        ] {
            assert_eq!(utc(text, None).unwrap(), written);
        }
        assert_eq!(format_time(i64::MIN), "0000-01-01T00:00:00.000Z");
        assert!(format_time(i64::MAX).starts_with("9999-12-"));
    }

    #[test]
    fn a_gap_shifts_forward_and_an_overlap_takes_the_earlier_instant() {
        let zone = Some("America/New_York");
        assert_eq!(utc("2027-03-14 02:30", zone).unwrap(), "2027-03-14T07:30:00.000Z");
        assert_eq!(utc("2027-11-07 01:30", zone).unwrap(), "2027-11-07T05:30:00.000Z");
        assert_eq!(utc("2027-11-07T01:30:00Z", zone).unwrap(), "2027-11-07T01:30:00.000Z");
    }

    #[test]
    fn zone_rules_are_the_bundled_ones() {
        // Zone files from before 2026 have Vancouver an hour further from UTC in winter.
        let zone = Some("America/Vancouver");
        assert_eq!(utc("2027-01-15 09:00", zone).unwrap(), "2027-01-15T16:00:00.000Z");
        assert!(parse_time_zone("time_zone", "localtime").is_err());
    }

    #[test]
    fn a_refused_time_says_why() {
        for (text, zone, cause) in [
            ("2027-03-01 09:00", None, "`time_zone`"),
            ("1798200000000", None, "`due_at_ms`"),
            ("2027-02-30T00:00:00Z", None, "not a valid time"),
            ("-000001-01-01T00:00:00Z", None, "out of range"),
            ("2027-03-01 09:00", Some("Mars/Olympus"), "IANA"),
        ] {
            let detail = utc(text, zone).unwrap_err().detail;
            assert!(detail.contains(cause), "{detail}");
        }
    }
}
