//! CSV: a header of field names, then one message a row. An empty cell is an absent field.

use std::io::BufRead;

use laterq_api::Publish;
use laterq_core::excerpt;

use super::cells::{CellReader, Cells};
use super::header::Header;
use super::row::{BadRow, ReadError, Row, Rows, set_json_body};
use super::values::{check_identifier, whole_number};
use crate::output::note;

pub struct CsvRows<R> {
    cells: CellReader<R>,
    header: Header,
    /// The line of the latest row, if that begins as a row of totals does.
    totals: Option<u64>,
}

impl<R: BufRead> CsvRows<R> {
    /// `start` is a copy of the beginning of `input`.
    pub fn new(input: R, start: &[u8]) -> Result<Self, ReadError> {
        let header = Header::find(start)?;
        Ok(Self { cells: CellReader::new(input, header.dialect), header, totals: None })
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
        let mut message = Publish::default();
        let mut body_json = None;
        for (index, cell) in row.cells.iter().enumerate() {
            match (columns.get(index).copied().flatten(), cell.trim()) {
                (Some("body"), _) if !cell.is_empty() => {
                    message.body = serde_json::value::to_raw_value(cell).ok();
                }
                (_, "") => {}
                (Some("body_json"), json) => body_json = Some(json),
                (Some(column), value) => set_field(&mut message, column, value)?,
                (None, value) => {
                    return Err(format!(
                        "{} stands in column {}, which has no name; name the column, \
                         or put quotes around a cell that holds the separator",
                        excerpt(value),
                        index + 1
                    ));
                }
            }
        }
        body_json.map_or(Ok(()), |json| set_json_body(&mut message, json))?;
        Ok(message)
    }
}

impl<R: BufRead> Rows for CsvRows<R> {
    fn next_row(&mut self) -> Result<Option<Row>, ReadError> {
        while let Some(row) = self.cells.next_row()? {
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

fn set_field(message: &mut Publish, column: &str, value: &str) -> Result<(), String> {
    let text = Some(value.to_owned());
    let identifier = || check_identifier(column, value).map(|()| text.clone());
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
        "key" => message.key = identifier()?,
        "tag" => message.tag = text,
        "dedup_id" => message.dedup_id = identifier()?,
        "if_exists" => message.if_exists = Some(value.to_ascii_lowercase().as_str().into()),
        "headers" => message.headers = headers(value)?,
        _ => return Err(format!("unknown column {}", excerpt(column))),
    }
    Ok(())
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
