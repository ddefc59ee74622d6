//! The values that Lua and SQL take from Rust, so that each is written down once.
//!
//! A script names one as Rust does, such as `rust.LEASE_ENDED` or `rust.DeadReason.Expired`, and gets
//! a literal instead before it is sent to the server.

use std::collections::HashMap;
use std::fmt::{Debug, Display};

use laterq_core::*;

use crate::settle::SettleKind;

const MARK: &str = "rust.";

/// Literals by name.
pub struct Constants(HashMap<String, String>);

impl Constants {
    /// Core's constants, with each [`Code`] as its word.
    pub fn with_words() -> Self {
        Self::of_core(true)
    }

    /// Core's constants, with each [`Code`] as its number.
    pub fn with_numbers() -> Self {
        Self::of_core(false)
    }

    pub fn number(mut self, name: &str, value: impl Display) -> Self {
        self.0.insert(name.to_owned(), value.to_string());
        self
    }

    /// Lua and SQL quote alike as long as nothing has to be escaped.
    pub fn text(self, name: &str, text: impl Display) -> Self {
        let text = text.to_string();
        assert!(!text.contains(['\'', '\\', '\n']), "{name} would have to be escaped");
        self.number(name, format!("'{text}'"))
    }

    /// Adds each value of `T` as `TYPE.VALUE`.
    pub fn code<T: Code + Debug>(self, name: &str, as_word: bool) -> Self {
        T::ALL.iter().fold(self, |constants, value| {
            let name = format!("{name}.{value:?}");
            match as_word {
                true => constants.text(&name, value.word()),
                false => constants.number(&name, value.number()),
            }
        })
    }

    /// Panics at an unknown name, which is a mistake in laterq's own script.
    pub fn fill(&self, script: &str) -> String {
        let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || "_.".contains(letter);
        let mut parts = script.split(MARK);
        let mut filled = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (name, rest) = part.split_at(part.find(|it| !is_in_name(it)).unwrap_or(part.len()));
            if filled.ends_with(is_in_name) {
                filled.extend([MARK, part]);
            } else {
                let literal = self.0.get(name).unwrap_or_else(|| panic!("no {MARK}{name}"));
                filled.extend([literal, rest]);
            }
        }
        filled
    }

    fn of_core(as_words: bool) -> Self {
        let (limits, topic) = (Limits::default(), TopicSettings::default());
        Self(HashMap::new())
            .code::<BodyKind>("BodyKind", false)
            .code::<ChangeOutcome>("ChangeOutcome", as_words)
            .code::<DeadReason>("DeadReason", as_words)
            .code::<DeliveryState>("DeliveryState", as_words)
            .code::<IfExists>("IfExists", as_words)
            .code::<MessageState>("MessageState", as_words)
            .code::<PublishOutcome>("PublishOutcome", as_words)
            .code::<SettleKind>("SettleKind", as_words)
            .number("CLOCK_SLACK_MS", CLOCK_SLACK_MS)
            .number("DAY_MS", DAY_MS)
            .number("EARLIEST_DUE_AT", EARLIEST_DUE_AT)
            .text("EXTRAS_HEADER_NAME", char::from(EXTRAS_HEADER_NAME))
            .text("EXTRAS_HEADER_VALUE", char::from(EXTRAS_HEADER_VALUE))
            .number("EXTRAS_LONG", EXTRAS_LONG)
            .number("EXTRAS_SHORT", EXTRAS_SHORT)
            .number("FULL_GROUP_PAUSE_MS", FULL_GROUP_PAUSE_MS)
            .text("IF_EXISTS_NEEDS_KEY", IF_EXISTS_NEEDS_KEY)
            .text("LEASE_ENDED", LEASE_ENDED)
            .number("Limits.body_bytes", limits.body_bytes)
            .number("Limits.delay_ms", limits.delay_ms)
            .number("Limits.header_bytes", limits.header_bytes)
            .number("Limits.headers", limits.headers)
            .number("Limits.key_bytes", limits.key_bytes)
            .number("Limits.tag_bytes", limits.tag_bytes)
            .number("MAX_LEASES_PER_GROUP", MAX_LEASES_PER_GROUP)
            .number("MAX_NAME_LENGTH", MAX_NAME_LENGTH)
            .number("MINUTE_MS", MINUTE_MS)
            .number("RATE_SAVED_SECONDS", RATE_SAVED_SECONDS)
            .number("REPLY_BYTES", REPLY_BYTES)
            .number("TopicSettings.dedup_window_ms", topic.dedup_window_ms)
            .number("TopicSettings.retention_ms", topic.retention_ms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_become_literals_and_other_words_stay() {
        let script = "f(rust.DeadReason.Expired, rust.LEASE_ENDED) -- trust.\nrust.OWN";
        let filled = |constants: Constants| constants.number("OWN", 7).fill(script);
        assert_eq!(filled(Constants::with_words()), "f('expired', 'the lease ended') -- trust.\n7");
        assert_eq!(filled(Constants::with_numbers()), "f(2, 'the lease ended') -- trust.\n7");
    }

    #[test]
    #[should_panic(expected = "no rust.LEASE_END")]
    fn an_unknown_name_is_not_left_in() {
        Constants::with_words().fill("rust.LEASE_END");
    }
}
