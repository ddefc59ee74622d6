//! Reading an entry: a stream's fields, or a list's JSON object.

use std::collections::BTreeMap;

use laterq_api::decode_body;
use laterq_core::{Millis, excerpt};
use laterq_relay::{Arrival, fingerprint, header};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::envelope::{BODY, Envelope};
use crate::options::{Form, Intake};
use crate::redisson;

/// An id that is smaller counts something else than milliseconds. This is in 2001.
const LEAST_TIME: Millis = 1_000_000_000_000;
/// A script passes the fields on, and takes some thousands of arguments at most.
const MOST_FIELDS: usize = 1_000;

/// `fields` are names and values in turn.
pub(crate) fn arrival(id: &str, fields: &[Vec<u8>], intake: &Intake) -> Result<Arrival, String> {
    let mut arrival = match (intake.form, fields) {
        (Form::Stream, _) => from_fields(fields, intake.needs_body)?,
        (Form::List, [_, element]) => from_json(element)?,
        (Form::Redisson, [_, entry, _, score]) => redisson::arrival(entry, score)?,
        _ => return Err("entry: was not staged by laterq; write to the intake instead".into()),
    };
    let added_at = id.split('-').next().and_then(|millis| millis.parse::<Millis>().ok());
    // The id's time is rounded down.
    arrival.sent_at = added_at.filter(|&at| at >= LEAST_TIME).map(|at| at.saturating_add(1));
    // A stream that is made again can repeat an id, and one that is counted soon does.
    arrival.id = arrival.sent_at.map(|_| format!("{id}:{:016x}", fingerprint(fields)));
    Ok(arrival)
}

fn from_fields(fields: &[Vec<u8>], needs_body: bool) -> Result<Arrival, String> {
    if fields.len() > 2 * MOST_FIELDS {
        return Err(format!("fields: are more than {MOST_FIELDS}; move some into the body"));
    }
    let (mut body, mut kept, mut headers) = (None, Vec::new(), Vec::new());
    for [name, value] in fields.as_chunks().0 {
        let text_name = str::from_utf8(name).unwrap_or_default();
        if text_name == BODY {
            body = Some(value);
            continue;
        }
        match str::from_utf8(value) {
            Ok(text) => headers.push((text_name.to_owned(), text.to_owned())),
            Err(_) if header::is_own(text_name) => {
                return Err(format!("{}: is not text; send it as UTF-8", excerpt(text_name)));
            }
            Err(_) => {}
        }
        if !header::is_own(text_name) {
            kept.extend([&name[..], value]);
        }
    }
    if needs_body && body.is_none() && headers.iter().all(|(name, _)| name != header::CANCEL) {
        return Err("body: is missing, and the target takes nothing else; add that field".into());
    }
    let envelope = Envelope { has_body: body.is_some(), fields: kept }.encode().into();
    Ok(Arrival { headers, envelope, ..Arrival::new(body.cloned().unwrap_or_default()) })
}

fn from_json(element: &[u8]) -> Result<Arrival, String> {
    let mut fields: BTreeMap<String, Box<RawValue>> = serde_json::from_slice(element).map_err(
        |_| r#"element: is not a JSON object; write {"body": ..., "laterq_delay": "30m"}"#,
    )?;
    let base64 = fields.remove("body_base64").map(|json| text("body_base64", json.get()));
    let body = decode_body(fields.remove(BODY), base64.transpose()?.flatten().as_deref());
    let mut arrival = Arrival { body: body.map_err(|error| error.detail)?, ..Arrival::default() };

    let headers = fields.remove("headers").map(|json| serde_json::from_str(json.get()));
    let headers: Option<Option<BTreeMap<String, Box<RawValue>>>> =
        headers.transpose().map_err(|_| "headers: is not an object; map names to text")?;
    if let Some(name) = fields.keys().find(|name| !header::is_own(name)) {
        return Err(format!(
            "{}: is not known; an element has `body` or `body_base64`, `headers`, and fields such \
             as `laterq_delay`",
            excerpt(name)
        ));
    }
    for (name, json) in headers.flatten().into_iter().flatten().chain(fields) {
        if let Some(value) = text(&name, json.get())? {
            arrival.headers.push((name, value));
        }
    }
    Ok(arrival)
}

/// `None` for `null`.
fn text(name: &str, json: &str) -> Result<Option<String>, String> {
    match serde_json::from_str(json) {
        Ok(Value::Null) => Ok(None),
        Ok(Value::String(text)) => Ok(Some(text)),
        Ok(Value::Number(_) | Value::Bool(_)) => Ok(Some(json.to_owned())),
        _ => Err(format!("{}: is not text; write a string", excerpt(name))),
    }
}
