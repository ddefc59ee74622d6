//! A CSV file or a sheet: a header, then one message a row. An empty cell is an absent field,
//! but a table that has a column for times gives each row one.

use laterq_api::Publish;
use laterq_core::{MAX_PRIORITY, excerpt};
use serde_json::Value;

use super::cells::Cells;
use super::fields::Field;
use super::guard::{trimmed, unguarded};
use super::header::{Header, Usage};
use super::row::{BadRow, ReadError, Row, Rows, set_json_body};
use super::times::{TIME_FIELDS, has_time};
use super::values::{check_identifier, check_is_not_rounded, check_label, whole_number};
use crate::output::note;

pub struct TableRows<I> {
    rows: I,
    header: Header,
    /// The line of the latest row, if that begins as a row of totals does.
    totals: Option<u64>,
}

/// A message while its row is being read.
#[derive(Default)]
struct Draft {
    message: Publish,
    body_json: Option<String>,
    says_now: bool,
}

impl<I: Iterator<Item = Result<Cells, ReadError>>> TableRows<I> {
    /// `rows` starts at the top of the table, and has no empty ones.
    pub fn new(header: Header, rows: I) -> Self {
        for (usage, fate) in [(Usage::LeftOut, "Left out"), (Usage::InBody, "In the JSON body")] {
            let headings = header.headings(&usage);
            if !headings.is_empty() {
                note(&format!("{fate}: {headings}"));
            }
        }
        Self { rows, header, totals: None }
    }

    fn message(&self, row: &Cells) -> Result<Publish, String> {
        let columns = &self.header.columns;
        if row.cells.len() < columns.len() {
            return Err(format!(
                "{} has {} of the header's {} cells; give it one for each column, or delete it",
                excerpt(row.filled().next().unwrap_or_default()),
                row.cells.len(),
                columns.len()
            ));
        }
        let (mut draft, mut members) = (Draft::default(), Vec::new());
        for (index, cell) in row.cells.iter().enumerate() {
            match columns.get(index).map(|column| (&column.usage, &column.heading)) {
                Some((Usage::Fields(fields), _)) => {
                    for &field in fields {
                        let is_name =
                            matches!(field, "key" | "tag" | "order_key" | "tenant" | "dedup_id");
                        row.check(index, is_name).map_err(|it| format!("{field}: {it}"))?;
                        draft.set(field, cell)?;
                    }
                }
                Some((Usage::InBody, heading)) => {
                    let member = row.check(index, false).and_then(|()| member(heading, cell));
                    members.extend(member.map_err(|it| format!("body: {it}"))?);
                }
                Some((Usage::LeftOut, _)) => {}
                Some((Usage::Empty, _)) | None => check_is_empty(cell, index)?,
            }
        }
        if columns.iter().any(|column| column.usage == Usage::InBody) {
            draft.body_json = Some(format!("{{{}}}", members.join(",")));
        }
        draft.finish(self.header.fields().find(|field| is_time(field)))
    }
}

impl<I: Iterator<Item = Result<Cells, ReadError>>> Rows for TableRows<I> {
    fn next_row(&mut self) -> Result<Option<Row>, ReadError> {
        while let Some(row) = self.rows.next().transpose()? {
            let line = row.line;
            if line < self.header.line {
                self.header.check_title(&row).map_err(ReadError::Row)?;
                let title = excerpt(row.filled().next().unwrap_or_default());
                note(&format!("Skipped line {line}, above the header: {title}"));
            } else if line > self.header.line && !self.header.is_repeated_by(&row) {
                let bad = |problem| ReadError::Row(BadRow::new(line, problem));
                self.totals = None;
                let message = self.message(&row).map_err(bad)?;
                self.totals = is_totals(&row).then_some(line);
                return Ok(Some(Row { line, message }));
            }
        }
        let Some(line) = self.totals.take() else { return Ok(None) };
        let problem = "the last row looks like totals, not a message; delete it, or move it up";
        Err(ReadError::Row(BadRow::new(line, problem)))
    }
}

impl Draft {
    fn set(&mut self, field: Field, cell: &str) -> Result<(), String> {
        let exact = unguarded(trimmed(cell));
        match (field, exact.as_deref().unwrap_or(trimmed(cell))) {
            ("body", _) if !cell.is_empty() => {
                self.message.body = serde_json::value::to_raw_value(cell).ok();
            }
            (_, "") => {}
            ("body_json", _) => self.body_json = Some(trimmed(cell).to_owned()),
            (_, now) if is_time(field) && now.eq_ignore_ascii_case("now") => self.says_now = true,
            (_, value) => set_field(&mut self.message, field, value, exact.is_some())?,
        }
        Ok(())
    }

    fn finish(self, time_column: Option<Field>) -> Result<Publish, String> {
        let Self { mut message, body_json, says_now } = self;
        body_json.map_or(Ok(()), |json| set_json_body(&mut message, &json))?;
        match (time_column, has_time(&message), says_now) {
            (Some(column), false, false) => Err(format!(
                "{column}: is blank, which is ambiguous; give the row a time, \
                 write now in the cell to deliver it at once, or delete the row"
            )),
            (_, true, true) => Err("the row has both now and another time; keep one".to_owned()),
            // A zone that fills its whole column has nothing to apply to here.
            (_, false, true) => Ok(Publish { time_zone: None, ..message }),
            _ => Ok(message),
        }
    }
}

/// `"heading":"value"`. It is always a string, so that no row's order number becomes a number.
fn member(heading: &str, cell: &str) -> Result<Option<String>, String> {
    let exact = unguarded(trimmed(cell));
    if exact.is_none() {
        check_is_not_rounded(&excerpt(heading), trimmed(cell))?;
    }
    let value = exact.as_deref().unwrap_or(trimmed(cell));
    Ok((!value.is_empty()).then(|| format!("{}:{}", Value::from(heading), Value::from(value))))
}

fn check_is_empty(cell: &str, index: usize) -> Result<(), String> {
    match unguarded(trimmed(cell)).as_deref().unwrap_or(trimmed(cell)) {
        "" => Ok(()),
        value => Err(format!(
            "{} stands in column {}, which has no name; name the column, \
             or in CSV put quotes around a cell that holds the separator",
            excerpt(value),
            index + 1
        )),
    }
}

fn is_time(column: &str) -> bool {
    TIME_FIELDS.contains(&column)
}

/// A value that was guarded has come through the spreadsheet unchanged.
fn set_field(
    message: &mut Publish,
    column: &str,
    value: &str,
    was_guarded: bool,
) -> Result<(), String> {
    let text = Some(value.to_owned());
    let checked = |check: fn(&str, &str) -> Result<(), String>| {
        if was_guarded { Ok(()) } else { check(column, value) }.map(|()| text.clone())
    };
    let number = || whole_number(column, value).map(Some);
    match column {
        "body_base64" => message.body_base64 = text,
        "delay" => message.delay = text,
        "delay_ms" => message.delay_ms = number()?,
        "delay_level" => message.delay_level = number()?,
        "due_at" => message.due_at = text,
        "due_at_ms" => message.due_at_ms = number()?,
        "time_zone" => message.time_zone = text,
        "spread" => message.spread = text,
        "expires_after" => message.expires_after = text,
        "key" => message.key = checked(check_identifier)?,
        "tag" => message.tag = checked(check_label)?,
        "order_key" => message.order_key = checked(check_identifier)?,
        "tenant" => message.tenant = checked(check_identifier)?,
        "priority" => message.priority = Some(priority(value)?),
        "max_wait" => message.max_wait = text,
        "dedup_id" => message.dedup_id = checked(check_identifier)?,
        "if_exists" => message.if_exists = Some(value.to_ascii_lowercase().as_str().into()),
        "headers" => message.headers = headers(value)?,
        _ => return Err(format!("unknown column {}", excerpt(column))),
    }
    Ok(())
}

fn priority(text: &str) -> Result<u8, String> {
    let number = whole_number("priority", text)?;
    number
        .try_into()
        .map_err(|_| format!("priority: {number} is out of range; give 0 to {MAX_PRIORITY}"))
}

fn headers(json: &str) -> Result<Vec<(String, String)>, String> {
    // Read as a publish reads them, which keeps their order.
    let object = serde_json::from_str::<&serde_json::value::RawValue>(json);
    let message = object.and_then(|json| serde_json::from_str(&format!("{{\"headers\":{json}}}")));
    message.map(|message: Publish| message.headers).map_err(|_| {
        format!("headers: {} is not a JSON object of strings, like {{\"a\":\"b\"}}", excerpt(json))
    })
}

fn is_totals(row: &Cells) -> bool {
    const LABELS: [&str; 6] = ["total", "totals", "grand total", "sum", "合计", "总计"];
    let label = row.filled().next().unwrap_or_default().trim_end_matches(':');
    row.cells.len() > 1 && LABELS.iter().any(|known| known.eq_ignore_ascii_case(label))
}
