//! Values, and how those of different kinds compare.

use std::cmp::Ordering;

#[derive(Debug, Clone, Copy)]
pub(super) enum Value<'a> {
    Null,
    Bool(bool),
    /// Text that is compared with it has to fit 32 bits too.
    Int(i32),
    Long(i64),
    Float(f64),
    Text(&'a str),
}

/// A text is not the kind of value that it is compared with.
#[derive(Debug)]
pub(super) struct Unreadable;

impl Value<'_> {
    /// Text is not read as a number here.
    pub fn minus(self) -> Self {
        match self {
            Self::Int(number) => Self::Int(number.wrapping_neg()),
            Self::Long(number) => Self::Long(number.wrapping_neg()),
            Self::Float(number) => Self::Float(-number),
            _ => Self::Null,
        }
    }

    pub fn equals(self, other: Self) -> Result<Option<bool>, Unreadable> {
        Ok(match (self, other) {
            (Self::Null, Self::Null) => Some(true),
            (_, Self::Null) => Some(false),
            (Self::Text(left), Self::Text(right)) => Some(left == right),
            _ => self.order(other)?.map(Ordering::is_eq),
        })
    }

    /// `None` if one is missing. Two texts are ordered as numbers.
    pub fn order(self, other: Self) -> Result<Option<Ordering>, Unreadable> {
        let float = |value| match value {
            Self::Int(number) => Some(f64::from(number)),
            Self::Long(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        };
        Ok(Some(match (self, other) {
            (Self::Null, _) | (_, Self::Null) => return Ok(None),
            (Self::Text(left), Self::Text(right)) => fraction(left)?.total_cmp(&fraction(right)?),
            (Self::Bool(_), Self::Text(_)) => return Err(Unreadable),
            (Self::Text(text), _) => return other.read_alike(text)?.order(other),
            (_, Self::Text(text)) => return self.order(self.read_alike(text)?),
            (Self::Bool(left), Self::Bool(right)) => left.cmp(&right),
            (Self::Long(left), Self::Long(right)) => left.cmp(&right),
            _ => float(self).zip(float(other)).map_or(Ordering::Less, |(a, b)| a.total_cmp(&b)),
        }))
    }

    fn read_alike(self, text: &str) -> Result<Self, Unreadable> {
        match self {
            Self::Bool(_) => Ok(Self::Bool(text.eq_ignore_ascii_case("true"))),
            Self::Int(_) => text.parse().map(Self::Int).map_err(|_| Unreadable),
            Self::Long(_) => text.parse().map(Self::Long).map_err(|_| Unreadable),
            _ => fraction(text).map(Self::Float),
        }
    }
}

/// As Java reads one.
fn fraction(text: &str) -> Result<f64, Unreadable> {
    let text = text.trim_matches(|it| it <= ' ');
    let number = match text.trim_start_matches(['+', '-']) {
        "NaN" => return Ok(f64::NAN),
        "Infinity" => text,
        digits if digits.starts_with(char::is_alphabetic) => return Err(Unreadable),
        _ => text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text),
    };
    number.parse().map_err(|_| Unreadable)
}
