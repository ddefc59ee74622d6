//! What a PUT or a PATCH makes of the present settings, and on which condition.

use http::header::{HeaderMap, IF_MATCH, IF_NONE_MATCH};
use indexmap::IndexMap;
use laterq_core::{Error, Result};
use laterq_engine::Condition;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};

use crate::json;

/// The fields whose own fields a patch can name. Any other is replaced whole, as a body must be.
const OBJECTS: [&str; 4] = ["webhook", "webhook.headers", "message", "message.headers"];

/// Reads the condition of a request that changes settings.
pub fn condition(headers: &HeaderMap) -> Result<Condition> {
    let list = |name| -> Vec<_> {
        let values = headers.get_all(name).iter().map(|value| value.to_str().unwrap_or_default());
        values.flat_map(|value| value.split(',')).map(|etag| etag.trim().to_owned()).collect()
    };
    match (&*list(IF_MATCH), &*list(IF_NONE_MATCH)) {
        ([], []) => Ok(Condition::Always),
        ([], [any]) if any == "*" => Ok(Condition::Absent),
        ([any], []) if any == "*" => Ok(Condition::Exists),
        // A proxy that compresses a reply marks its ETag as weak.
        (etags, []) => Ok(Condition::OneOf(
            etags.iter().map(|it| it.trim_start_matches("W/").into()).collect(),
        )),
        _ => Err(Error::invalid("If-None-Match: a change takes only `*`, and no If-Match with it")),
    }
}

/// Applies a JSON Merge Patch. What it does not name stays, byte for byte.
pub(crate) fn patched<T: Serialize + DeserializeOwned>(
    settings: &T,
    patch: &str,
    read_only: &'static [&'static str],
) -> Result<T> {
    let settings = to_raw_value(settings).map_err(invalid)?;
    json::object(merge("", Some(&settings), json::object(patch, &[])?)?.get(), read_only)
}

/// Refuses a patch that names what is no setting of `T`.
pub(crate) fn check_names<T: DeserializeOwned>(
    patch: &str,
    read_only: &'static [&'static str],
) -> Result<()> {
    let mut fields: Fields = json::object(patch, &[])?;
    fields.values_mut().for_each(|value| *value = RawValue::NULL.to_owned());
    json::object::<T>(to_raw_value(&fields).map_err(invalid)?.get(), read_only).map(drop)
}

type Fields = IndexMap<String, Box<RawValue>>;

fn merge(path: &str, target: Option<&RawValue>, patch: Fields) -> Result<Box<RawValue>> {
    let mut fields: Fields = json::object(target.map_or("{}", RawValue::get), &[])?;
    for (name, value) in patch {
        let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
        if path.starts_with("webhook.headers.") {
            // HTTP does not tell names apart by case.
            fields.retain(|known, _| *known == name || !known.eq_ignore_ascii_case(&name));
        }
        let is_entry = path.starts_with("message.") || path.starts_with("webhook.headers.");
        if value.get() == "null" && is_entry {
            fields.shift_remove(&name);
        } else if OBJECTS.contains(&&*path) && value.get().starts_with('{') {
            let inner = fields.get(&name).map(Box::as_ref);
            let merged = merge(&path, inner, json::object(value.get(), &[])?)?;
            fields.insert(name, merged);
        } else {
            // A null setting takes its default. It is kept, so that a misspelt name is refused.
            fields.insert(name, value);
        }
    }
    to_raw_value(&fields).map_err(invalid)
}

fn invalid(cause: serde_json::Error) -> Error {
    Error::invalid(format!("request: {cause}"))
}
