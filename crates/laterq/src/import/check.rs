//! The first pass: every row is judged by the server's own rules before anything is sent.

use anyhow::{Context, Result};
use laterq_api::Publish;
use laterq_core::{Limits, Millis, Now, format_time, parse_time, parse_time_zone};

use super::repeat::{Fingerprint, ID_BYTES, RowIds};
use super::row::{BadRow, ReadError, Row};
use super::source::Source;
use super::spool::{Spool, SpoolWriter};
use super::times::{check_is_one_instant, year_first};
use crate::exit::{Exit, in_command_words};
use crate::output::text::harmless;

const MAX_REPORTED: usize = 10;
const SPOOLING: &str = "cannot keep the checked rows in the temporary folder (TMPDIR)";

pub struct Rules {
    pub limits: Limits,
    pub now: Now,
    pub time_zone: Option<jiff::tz::TimeZone>,
}

pub struct Checked {
    pub spool: Spool,
    pub count: u64,
    pub due_at_once: u64,
    pub ids: RowIds,
}

impl Rules {
    pub fn check_all(&self, mut source: Source, from_line: u64) -> Result<Checked> {
        let name = source.name.clone();
        let mut rows = source.rows().map_err(|error| refusal(&name, &[error]))?;
        let mut spool = SpoolWriter::new().context(SPOOLING)?;
        let (mut count, mut due_at_once, mut problems) = (0, 0, Vec::new());
        let (mut fingerprint, mut skipped) = (Fingerprint::default(), 0);
        while problems.len() <= MAX_REPORTED {
            match rows.next_row().and_then(|row| row.map(|row| self.check(row)).transpose()) {
                Ok(None) => break,
                Ok(Some(_)) if !problems.is_empty() => {}
                Ok(Some((line, json, _))) if line < from_line => {
                    fingerprint.add(&json);
                    skipped += 1;
                }
                Ok(Some((line, json, due_at))) => {
                    fingerprint.add(&json);
                    spool.push(line, &json).context(SPOOLING)?;
                    count += 1;
                    due_at_once += u64::from(due_at <= self.now.millis());
                }
                Err(error @ ReadError::Row(_)) => problems.push(error),
                Err(error) => {
                    problems.push(error);
                    break;
                }
            }
        }
        if !problems.is_empty() {
            return Err(refusal(&name, &problems));
        }
        let spool = spool.finish().context(SPOOLING)?;
        Ok(Checked { spool, count, due_at_once, ids: fingerprint.ids(skipped) })
    }

    /// Gives the row's line, its request as JSON, and its due time.
    fn check(&self, Row { line, message }: Row) -> Result<(u64, Vec<u8>, Millis), ReadError> {
        let bad = |problem| ReadError::Row(BadRow::new(line, problem));
        let (json, due_at) = self.check_message(message).map_err(bad)?;
        Ok((line, json, due_at))
    }

    fn check_message(&self, mut message: Publish) -> Result<(Vec<u8>, Millis), String> {
        let problem = |error: laterq_core::Error| in_command_words(&error.detail);
        if let Some(text) = &message.due_at {
            let zone = match message.time_zone.take() {
                Some(name) => Some(parse_time_zone("time_zone", &name).map_err(problem)?),
                None => self.time_zone.clone(),
            };
            let text = year_first(text)?;
            check_is_one_instant(&text, zone.as_ref())?;
            // In UTC, so that a dry run shows how the time was understood.
            let due_at = parse_time("due_at", &text, zone.as_ref()).map_err(problem)?;
            message.due_at = Some(format_time(due_at));
        }
        let json = serde_json::to_vec(&message).map_err(|error| error.to_string())?;
        let valid = laterq_routes::draft(message)
            .and_then(|it| it.check(&self.limits, self.now))
            .map_err(problem)?;
        if json.len() + ID_BYTES + "[]".len() > self.limits.request_bytes {
            return Err("body: too large for a request once escaped; use `body_base64`".to_owned());
        }
        Ok((json, valid.due_at))
    }
}

fn refusal(name: &str, problems: &[ReadError]) -> anyhow::Error {
    let mut message = format!("nothing was imported from {}", harmless(name));
    for problem in problems.iter().take(MAX_REPORTED) {
        message += &format!("\n{}", harmless(&problem.to_string()));
    }
    if problems.len() > MAX_REPORTED {
        message += "\nThere are more bad rows after these.";
    }
    Exit::BadInput.because(message)
}
