//! How fields are read where serde's own way would lose something or refuse unhelpfully.

use std::fmt::{self, Formatter};
use std::marker::PhantomData;

use laterq_core::{MOST_ENTRIES, MOST_HEADERS};
use serde::de::{Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// A field that is present, even if it is `null`.
pub(crate) fn present<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Box<RawValue>>, D::Error> {
    Box::deserialize(deserializer).map(Some)
}

/// A duration or a time. A number passes as text, so that its parser can say what to write instead.
pub(crate) fn text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<Text>::deserialize(deserializer)?.map(|text| text.0))
}

pub(crate) fn texts<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Vec<String>>, D::Error> {
    let texts = Option::<List<Text>>::deserialize(deserializer)?;
    Ok(texts.map(|texts| texts.0.into_iter().map(|text| text.0).collect()))
}

pub(crate) fn list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    List::deserialize(deserializer).map(|list| list.0)
}

pub(crate) fn optional_list<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Vec<String>>, D::Error> {
    Ok(Option::<List<String>>::deserialize(deserializer)?.map(|list| list.0))
}

/// Any number of milliseconds: a fraction is rounded up, and a huge one saturates.
pub(crate) fn millis<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<i64>, D::Error> {
    let number = Option::<serde_json::Number>::deserialize(deserializer)?;
    Ok(number.and_then(|number| number.as_i64().or_else(|| Some(number.as_f64()?.ceil() as i64))))
}

/// A value that holds secrets. Serde would quote one that has the wrong type or place.
pub(crate) fn unquoted<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    T::deserialize(deserializer).map_err(|error| {
        let cause = error.to_string();
        match cause.rsplit_once(", expected ").filter(|_| cause.starts_with("invalid ")) {
            Some((_, expected)) => D::Error::custom(format_args!("expected {expected}")),
            None => error,
        }
    })
}

/// A string that is parsed without being copied.
pub(crate) fn parsed<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    parse: fn(&str) -> Result<T, jiff::Error>,
) -> Result<T, D::Error> {
    struct Parser<T>(fn(&str) -> Result<T, jiff::Error>);

    impl<T> Visitor<'_> for Parser<T> {
        type Value = T;

        fn expecting(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
            formatter.write_str("a string")
        }

        fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
            self.0(text).map_err(E::custom)
        }
    }

    deserializer.deserialize_str(Parser(parse))
}

/// Headers: a JSON object whose order is kept. Like a [`List`], it is cut past any limit.
pub(crate) mod pairs {
    use super::*;

    type Pairs = Vec<(String, String)>;

    pub fn serialize<S: serde::Serializer>(
        pairs: &[(String, String)],
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_map(pairs.iter().map(|(name, value)| (name, value)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Pairs, D::Error> {
        deserializer.deserialize_any(PairsVisitor)
    }

    struct PairsVisitor;

    impl<'de> Visitor<'de> for PairsVisitor {
        type Value = Pairs;

        fn expecting(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
            formatter.write_str("an object whose values are strings")
        }

        fn visit_unit<E: Error>(self) -> Result<Pairs, E> {
            Ok(Vec::new())
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Pairs, A::Error> {
            let pairs = std::iter::from_fn(|| map.next_entry().transpose());
            let pairs: Pairs = pairs.take(MOST_HEADERS + 1).collect::<Result<_, _>>()?;
            while pairs.len() > MOST_HEADERS
                && map.next_entry::<IgnoredAny, IgnoredAny>()?.is_some()
            {}
            Ok(pairs)
        }
    }
}

/// [`pairs`] where leaving them out differs from giving none. A `null` gives none.
pub(crate) mod optional_pairs {
    type Pairs = Option<Vec<(String, String)>>;

    pub fn serialize<S: serde::Serializer>(
        pairs: &Pairs,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        super::pairs::serialize(pairs.as_deref().unwrap_or_default(), serializer)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Pairs, D::Error> {
        super::pairs::deserialize(deserializer).map(Some)
    }
}

/// An array of which only enough is kept to be refused by any server: millions of tiny entries
/// would take many times the memory of their request.
struct List<T>(Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(ListVisitor(PhantomData)).map(Self)
    }
}

struct ListVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ListVisitor<T> {
    type Value = Vec<T>;

    fn expecting(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<Vec<T>, A::Error> {
        let entries = std::iter::from_fn(|| array.next_element().transpose());
        let entries: Vec<T> = entries.take(MOST_ENTRIES + 1).collect::<Result<_, _>>()?;
        while entries.len() > MOST_ENTRIES && array.next_element::<IgnoredAny>()?.is_some() {}
        Ok(entries)
    }
}

struct Text(String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextVisitor).map(Self)
    }
}

struct TextVisitor;

impl Visitor<'_> for TextVisitor {
    type Value = String;

    fn expecting(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<String, E> {
        Ok(text.to_owned())
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<String, E> {
        Ok(number.to_string())
    }
}
