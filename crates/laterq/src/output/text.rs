//! Values as people read them.

use std::fmt::Write;

use laterq_core::{DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, format_duration};
use serde_json::value::RawValue;

/// Spells out every character that a terminal would obey instead of showing.
pub fn harmless(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || reorders_or_breaks_lines(character) {
            let _ = write!(shown, "{}", character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// A body as text: without quotes, as JSON, or as `base64:` and the bytes.
pub fn body(json: Option<&RawValue>, base64: Option<&str>) -> String {
    match (json.map(RawValue::get), base64) {
        (Some(json), _) => serde_json::from_str(json).unwrap_or_else(|_| json.to_owned()),
        (None, Some(base64)) => format!("base64:{base64}"),
        (None, None) => String::new(),
    }
}

/// The start of a text that may be too long for a table's cell.
pub fn shortened(text: &str) -> String {
    match text.char_indices().nth(48) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// `1 message`, `12,000 messages`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

pub fn number(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// The two largest units of a span: `2h 5m`, `1s 500ms`.
pub fn rough_span(millis: i64) -> String {
    let unit_ms = match millis {
        ..MINUTE_MS => 1,
        MINUTE_MS..HOUR_MS => SECOND_MS,
        _ if millis < 2 * DAY_MS => MINUTE_MS,
        _ => HOUR_MS,
    };
    format_duration(millis - millis % unit_ms)
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

/// A row of `fields` for each of a message's order key, tenant and priority that is set.
pub fn flow(
    order_key: &Option<String>,
    tenant: &Option<String>,
    priority: Option<u8>,
) -> impl Iterator<Item = (&'static str, String)> {
    let priority = priority.map(|priority| priority.to_string());
    let rows =
        [("order key", order_key.clone()), ("tenant", tenant.clone()), ("priority", priority)];
    rows.into_iter().filter_map(|(name, value)| Some((name, value?)))
}

/// A row of `fields` for each header.
pub fn headers(headers: &[(String, String)]) -> impl Iterator<Item = (&'static str, String)> {
    headers.iter().map(|(name, value)| ("header", format!("{name}={value}")))
}

fn reorders_or_breaks_lines(character: char) -> bool {
    matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out_and_other_text_stays() {
        let shown = harmless("订单 \"é\"\n\x1b[31m\u{9b}\u{202e}");
        assert_eq!(shown, r#"订单 "é"\n\u{1b}[31m\u{9b}\u{202e}"#);
    }

    #[test]
    fn spans_keep_their_two_largest_units() {
        let shown = [0, 999, 1_500, 3_600_000, 7_505_000].map(rough_span);
        assert_eq!(shown, ["0s", "999ms", "1s 500ms", "1h", "2h 5m"]);
    }
}
