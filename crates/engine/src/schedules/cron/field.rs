//! The numbers in one field of an expression.

use laterq_core::excerpt;

use super::refusal::Parsed;

/// Ascending, without repeats.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Values(Vec<i16>);

impl Values {
    pub fn contains(&self, value: impl Into<i16>) -> bool {
        self.0.binary_search(&value.into()).is_ok()
    }

    /// Those from `least` on.
    pub fn starting_at(&self, least: impl Into<i16>) -> &[i16] {
        let least = least.into();
        &self.0[self.0.partition_point(|&value| value < least)..]
    }

    pub fn all(&self) -> &[i16] {
        &self.0
    }
}

impl FromIterator<i16> for Values {
    fn from_iter<I: IntoIterator<Item = i16>>(values: I) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_unstable();
        values.dedup();
        Self(values)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Field {
    pub name: &'static str,
    pub least: i16,
    pub most: i16,
    /// The words for the values from 1 on.
    pub words: &'static [&'static str],
}

pub(super) const SECOND: Field = Field::new("second", 0, 59);
pub(super) const MINUTE: Field = Field::new("minute", 0, 59);
pub(super) const HOUR: Field = Field::new("hour", 0, 23);
pub(super) const DAY: Field = Field::new("day", 1, 31);
pub(super) const MONTH: Field = Field {
    words: &["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"],
    ..Field::new("month", 1, 12)
};
/// What follows `#`.
pub(super) const WEEK: Field = Field::new("week", 1, 5);
const STEP: Field = Field::new("step", 1, i16::MAX);

impl Field {
    pub const fn new(name: &'static str, least: i16, most: i16) -> Self {
        Self { name, least, most, words: &[] }
    }

    /// Reads a number, or one of the field's words.
    pub fn value(&self, text: &str) -> Parsed<i16> {
        let Self { name, least, most, words } = *self;
        let word = (1..).zip(words).find(|(_, word)| word.eq_ignore_ascii_case(text));
        let number = text.parse().ok().filter(|_| !text.starts_with(['+', '-']));
        let value = word.map(|(value, _)| value).or(number);
        value
            .filter(|value| (least..=most).contains(value))
            .ok_or_else(|| format!("the {name} {} is not from {least} to {most}", excerpt(text)))
    }

    pub fn count(&self) -> i16 {
        self.most - self.least + 1
    }
}

/// Takes `RANGE/STEP` apart.
pub(super) fn split_step(entry: &str) -> Parsed<(&str, Option<usize>)> {
    match entry.split_once('/') {
        Some((range, step)) => Ok((range, Some(STEP.value(step)? as usize))),
        None => Ok((entry, None)),
    }
}

/// Joins what `read` makes of each entry between commas.
pub(super) fn list(text: &str, read: impl Fn(&str) -> Parsed<Vec<i16>>) -> Parsed<Values> {
    Ok(text.split(',').map(read).collect::<Parsed<Vec<_>>>()?.into_iter().flatten().collect())
}
