//! Parsing requests in one pass. Only a failure is parsed again, to find the field it lies in.

use std::fmt::{self, Display, Formatter};
use std::marker::PhantomData;

use laterq_core::{Error, Result};
use serde::de::value::MapAccessDeserializer;
use serde::de::{
    DeserializeOwned, DeserializeSeed, IgnoredAny, IntoDeserializer, MapAccess, SeqAccess, Visitor,
};
use serde::{Deserialize, Deserializer};
use serde_path_to_error::{Path, Track};

/// Serde quotes the user's text in its errors, at any length.
const MAX_CAUSE_CHARS: usize = 400;

/// Serde's names for the types of fields, and what they are in JSON.
const RUST_TYPES: [(&str, &str); 7] = [
    ("expected u8", "expected a whole number from 0 to 9"),
    ("expected i64", "expected a whole number"),
    ("expected u32", "expected a count"),
    ("expected u64", "expected a count"),
    ("expected usize", "expected a count"),
    ("expected f64", "expected a number"),
    ("expected a sequence", "expected an array"),
];

/// Reads an object, skipping the fields named in `ignored`.
pub(crate) fn object<T: DeserializeOwned>(
    text: &str,
    ignored: &'static [&'static str],
) -> Result<T> {
    parse(text, || Object { ignored, target: PhantomData })
}

/// Reads an array of objects. Once those so far are sure to be refused, it keeps no more.
pub(crate) fn objects<T: DeserializeOwned>(
    text: &str,
    is_refused: &impl Fn(&[T]) -> bool,
) -> Result<Vec<T>> {
    parse(text, || Objects { is_refused })
}

/// Words a serde error as `field: cause`; `whole` stands for the field if there is none.
pub(crate) fn refusal(whole: &str, path: &Path, cause: impl Display) -> Error {
    let field = path.to_string();
    let field = if matches!(&*field, "." | "?") { whole } else { field.trim_end_matches(".?") };
    let cause = RUST_TYPES
        .iter()
        .fold(cause.to_string(), |cause, (rust, plain)| cause.replace(rust, plain));
    let cut = if cause.chars().count() > MAX_CAUSE_CHARS { "..." } else { "" };
    let detail = format!("{field:.100}: {cause:.MAX_CAUSE_CHARS$}{cut}");
    Error::invalid(detail.replace(char::is_control, "?"))
}

fn parse<'de, S: DeserializeSeed<'de>>(text: &'de str, seed: impl Fn() -> S) -> Result<S::Value> {
    let mut json = serde_json::Deserializer::from_str(text);
    seed().deserialize(&mut json).and_then(|value| json.end().map(|()| value)).map_err(|cause| {
        let (mut json, mut track) = (serde_json::Deserializer::from_str(text), Track::new());
        _ = seed().deserialize(serde_path_to_error::Deserializer::new(&mut json, &mut track));
        match cause.is_data() {
            true => refusal("request", &track.path(), cause),
            false => refusal("request", &track.path(), format!("{cause}; send valid JSON")),
        }
    })
}

/// A derived struct would also take an array, as its fields in order.
struct Object<T> {
    ignored: &'static [&'static str],
    target: PhantomData<T>,
}

impl<'de, T: Deserialize<'de>> DeserializeSeed<'de> for Object<T> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Object<T> {
    type Value = T;

    fn expecting(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        match self.ignored {
            [] => T::deserialize(MapAccessDeserializer::new(map)),
            ignored => T::deserialize(MapAccessDeserializer::new(Ignoring { map, ignored })),
        }
    }
}

struct Ignoring<A> {
    map: A,
    ignored: &'static [&'static str],
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Ignoring<A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, A::Error> {
        while let Some(field) = self.map.next_key::<String>()? {
            if !self.ignored.contains(&field.as_str()) {
                return seed.deserialize(field.into_deserializer()).map(Some);
            }
            self.map.next_value::<IgnoredAny>()?;
        }
        Ok(None)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.map.next_value_seed(seed)
    }
}

struct Objects<'a, T> {
    is_refused: &'a dyn Fn(&[T]) -> bool,
}

impl<'de, T: Deserialize<'de>> DeserializeSeed<'de> for Objects<'_, T> {
    type Value = Vec<T>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Vec<T>, D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Objects<'_, T> {
    type Value = Vec<T>;

    fn expecting(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_str("an array of JSON objects")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<Vec<T>, A::Error> {
        let mut objects = Vec::with_capacity(128);
        while let Some(object) =
            array.next_element_seed(Object { ignored: &[], target: PhantomData })?
        {
            objects.push(object);
            if (self.is_refused)(&objects) {
                while array.next_element::<IgnoredAny>()?.is_some() {}
                break;
            }
        }
        Ok(objects)
    }
}
