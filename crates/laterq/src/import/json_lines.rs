//! JSON Lines: one publish request a line.

use std::collections::BTreeMap;
use std::io::{BufRead, Read};

use laterq_api::Publish;
use laterq_core::excerpt;
use serde_json::value::RawValue;

use super::encoding::Encoding;
use super::row::{BadRow, MAX_ROW_BYTES, ReadError, Row, Rows, set_json_body};
use super::times::{TIME_FIELDS, has_time};

pub struct JsonRows<R> {
    input: R,
    encoding: Encoding,
    line: u64,
    bytes: Vec<u8>,
}

impl<R> JsonRows<R> {
    pub fn new(input: R, encoding: Encoding) -> Self {
        Self { input, encoding, line: 0, bytes: Vec::new() }
    }
}

impl<R: BufRead> Rows for JsonRows<R> {
    fn next_row(&mut self) -> Result<Option<Row>, ReadError> {
        loop {
            self.line += 1;
            self.bytes.clear();
            let line = self.line;
            let mut bounded = self.input.by_ref().take(MAX_ROW_BYTES as u64 + 1);
            match bounded.read_until(b'\n', &mut self.bytes)? {
                0 => return Ok(None),
                read if read > MAX_ROW_BYTES => return Err(BadRow::too_long(line).into()),
                _ => {}
            }
            let text = self.encoding.text(&self.bytes, line)?.trim();
            if text.starts_with('[') {
                let problem =
                    "this is a JSON array; write one object a line, as `jq -c '.[]'` does";
                return Err(BadRow::new(line, problem).into());
            }
            if !text.is_empty() {
                let bad = |problem| ReadError::Row(BadRow::new(line, problem));
                return Ok(Some(Row { line, message: message(text).map_err(bad)? }));
            }
        }
    }
}

fn message(text: &str) -> Result<Publish, String> {
    if !text.starts_with('{') {
        return Err(format!("{} is not a JSON object; write one message a line", excerpt(text)));
    }
    let message = serde_json::from_str(text).or_else(|_| message_or_problem(text))?;
    if !has_time(&message) {
        check_no_time_is_null(text)?;
    }
    Ok(message)
}

/// Data tools write a blank cell as `null`.
fn check_no_time_is_null(text: &str) -> Result<(), String> {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(text).unwrap_or_default();
    let Some(field) = TIME_FIELDS.into_iter().find(|&field| fields.contains_key(field)) else {
        return Ok(());
    };
    Err(format!(
        "{field}: is null, which is ambiguous; give the row a time, \
         add \"delay\": \"0s\" to deliver it at once, or delete the row"
    ))
}

/// The slow way, which knows `body_json` and can name the field at fault.
fn message_or_problem(text: &str) -> Result<Publish, String> {
    let mut fields: BTreeMap<String, &RawValue> =
        serde_json::from_str(text).map_err(|error| syntax_problem(text, &error))?;
    let Some(body_json) = fields.remove("body_json") else { return publish(text) };
    let mut message = publish(&serde_json::to_string(&fields).map_err(|error| error.to_string())?)?;
    let json: Option<String> = serde_json::from_str(body_json.get())
        .map_err(|_| "body_json: must be a string that holds JSON; a value goes in `body`")?;
    json.map_or(Ok(()), |json| set_json_body(&mut message, &json))?;
    Ok(message)
}

fn publish(text: &str) -> Result<Publish, String> {
    let mut json = serde_json::Deserializer::from_str(text);
    serde_path_to_error::deserialize(&mut json)
        .map_err(|error| format!("{}: {}", error.path(), cause(error.inner())))
}

fn syntax_problem(text: &str, error: &serde_json::Error) -> String {
    let fix = if text.contains('\r') {
        "end each line with LF or CRLF, not CR alone"
    } else if text.ends_with(',') {
        "remove the comma at the end of the line"
    } else {
        "write one whole object a line"
    };
    format!("not JSON: {} at column {}; {fix}", cause(error), error.column())
}

/// Without the parser's position, whose line is always 1.
fn cause(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause);
    cause.chars().take(400).collect()
}
