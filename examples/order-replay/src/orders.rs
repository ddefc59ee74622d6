//! The orders file.

use std::collections::HashMap;
use std::io::Read;

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::{ErrorKind, ReaderBuilder, Trim};
use jiff::tz::Offset;
use jiff::{Timestamp, civil};
use laterq_core::excerpt;

const COLUMNS: [&str; 3] = ["order_id", "placed_at", "paid_at"];
/// The server's limit on a key.
const MAX_ID_BYTES: usize = 512;
/// What the server takes as a due time and as the time of its test clock.
const YEARS: std::ops::RangeInclusive<i16> = 1974..=2999;

/// Times are milliseconds since the Unix epoch.
#[derive(Debug, PartialEq)]
pub struct Order {
    pub id: String,
    pub placed_ms: i64,
    pub paid_ms: Option<i64>,
    pub deadline_ms: i64,
}

impl Order {
    /// A payment at the deadline itself is late, since a message cannot be cancelled once due.
    pub fn is_paid_in_time(&self) -> bool {
        self.paid_ms.is_some_and(|paid_ms| paid_ms < self.deadline_ms)
    }
}

pub fn read(file: impl Read, window_ms: i64) -> Result<Vec<Order>> {
    let mut reader = ReaderBuilder::new().trim(Trim::All).from_reader(file);
    let header = reader.headers().map_err(name_line)?;
    let mut columns = [0; 3];
    for (column, name) in columns.iter_mut().zip(COLUMNS) {
        *column = header.iter().position(|found| found == name).with_context(|| {
            format!("line 1: no column is named {name}; the header needs {}", COLUMNS.join(","))
        })?;
    }
    let (mut orders, mut lines) = (Vec::new(), HashMap::new());
    for row in reader.records() {
        let row = row.map_err(name_line)?;
        let line = row.position().map_or(0, csv::Position::line);
        let order = parse(columns.map(|column| &row[column]), window_ms)
            .map_err(|error| anyhow!("line {line}: {error}"))?;
        if let Some(first) = lines.insert(order.id.clone(), line) {
            bail!("line {line}: order_id {} is already on line {first}", excerpt(&order.id));
        }
        orders.push(order);
    }
    ensure!(!orders.is_empty(), "line 2: there are no orders under the header");
    Ok(orders)
}

fn parse([id, placed_at, paid_at]: [&str; 3], window_ms: i64) -> Result<Order> {
    ensure!((1..=MAX_ID_BYTES).contains(&id.len()), "order_id must have 1 to {MAX_ID_BYTES} bytes");
    let placed_ms = parse_time("placed_at", placed_at)?;
    let paid_ms = (!paid_at.is_empty()).then(|| parse_time("paid_at", paid_at)).transpose()?;
    ensure!(paid_ms.is_none_or(|paid_ms| paid_ms >= placed_ms), "paid_at is before placed_at");
    Ok(Order { id: id.to_owned(), placed_ms, paid_ms, deadline_ms: placed_ms + window_ms })
}

/// A time without an offset is UTC.
fn parse_time(column: &str, text: &str) -> Result<i64> {
    let time = text
        .parse::<Timestamp>()
        .or_else(|_| Offset::UTC.to_timestamp(text.parse::<civil::DateTime>()?))
        .ok()
        .filter(|&time| YEARS.contains(&Offset::UTC.to_datetime(time).year()));
    time.map(Timestamp::as_millisecond).with_context(|| {
        let (text, first, last) = (excerpt(text), YEARS.start(), YEARS.end());
        format!("{column} is {text}; write a time like 2027-01-05 10:30:00, from {first} to {last}")
    })
}

fn name_line(error: csv::Error) -> anyhow::Error {
    let line = error.position().map_or(1, csv::Position::line);
    match error.kind() {
        ErrorKind::UnequalLengths { expected_len, len, .. } => {
            anyhow!("line {line}: {len} fields, but the header has {expected_len}")
        }
        ErrorKind::Utf8 { .. } => anyhow!("line {line}: not UTF-8; save the file as UTF-8"),
        _ => error.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_are_found_by_name_and_offsets_are_honoured() {
        let file = "\u{feff}paid_at,note,order_id,placed_at\r\n\
            1974-01-01T01:00:05+01:00,x,\"a,b\", 1974-01-01 00:00:00\r\n";
        let placed_ms = (4 * 365 + 1) * 86_400_000;
        let expected = Order {
            id: "a,b".into(),
            placed_ms,
            paid_ms: Some(placed_ms + 5000),
            deadline_ms: placed_ms + 7,
        };
        assert_eq!(read(file.as_bytes(), 7).unwrap(), [expected]);
    }

    #[test]
    fn a_bad_file_is_refused_with_its_line() {
        let good: &[u8] = b"order_id,placed_at,paid_at\nA,2027-01-05 10:00:00,\n";
        let rows: [(&[u8], &str); _] = [
            (b"B,yesterday,", "line 3: placed_at is"),
            (b"B,2027-01-05 10:00:00,2027-02-30 10:00:00", "line 3: paid_at is"),
            (b"B,9999-01-05 10:00:00,", "line 3: placed_at is"),
            (b"B,2027-01-05 10:00:00,2027-01-05 09:59:59", "line 3: paid_at is before placed_at"),
            (b",2027-01-05 10:00:00,", "line 3: order_id must have"),
            (b"A,2027-01-05 10:00:00,", "is already on line 2"),
            (b"B,2027-01-05 10:00:00", "line 3: 2 fields, but the header has 3"),
            (b"\xff,2027-01-05 10:00:00,", "line 3: not UTF-8"),
        ];
        let files = rows.map(|(row, error)| ([good, row].concat(), error)).into_iter().chain([
            (Vec::new(), "line 1: no column is named order_id"),
            (b"order_id,placed_at\n".to_vec(), "line 1: no column is named paid_at"),
            (b"order_id,placed_at,paid_at\n".to_vec(), "line 2: there are no orders"),
        ]);
        for (file, expected) in files {
            let error = read(file.as_slice(), 1).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
