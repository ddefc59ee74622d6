//! Splits CSV into rows of cells, with true line numbers and a bound on a row's size.
//!
//! `csv_core` accepts any bytes, so a stray quote would swallow the rows after it. Driving it field
//! by field lets us refuse that.

use std::io::BufRead;

use csv_core::ReadFieldResult;

use super::cells::Cells;
use super::encoding::Encoding;
use super::row::{BadRow, MAX_ROW_BYTES, ReadError};

const MAX_CELLS: usize = 20_000;

#[derive(Debug, Clone, Copy)]
pub struct Dialect {
    pub separator: u8,
    /// Spaces after a separator are layout, as in `key, tag, body`.
    pub spaced: bool,
    pub encoding: Encoding,
}

pub struct CellReader<R> {
    input: R,
    parser: csv_core::Reader,
    dialect: Dialect,
    lines: LineCounter,
    /// The current cell as it stands in the file.
    written: Vec<u8>,
}

impl<R: BufRead> CellReader<R> {
    pub fn new(input: R, dialect: Dialect) -> Self {
        Self {
            input,
            parser: csv_core::ReaderBuilder::new().delimiter(dialect.separator).build(),
            dialect,
            lines: LineCounter::default(),
            written: Vec::new(),
        }
    }

    /// The next row that has anything in it.
    fn next_row(&mut self) -> Result<Option<Cells>, ReadError> {
        while self.skip(b"\r\n")? {
            let row = self.read_row()?;
            if row.filled().next().is_some() {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    fn read_row(&mut self) -> Result<Cells, ReadError> {
        let line = self.lines.ended + 1;
        let mut cells = Vec::new();
        let mut room = MAX_ROW_BYTES;
        loop {
            let (cell, is_last) = self.read_cell(line, room)?;
            room = room.saturating_sub(self.written.len());
            cells.push(self.dialect.encoding.text(&cell, line)?.to_owned());
            if is_last {
                return Ok(Cells { line, cells, ..Cells::default() });
            }
            if cells.len() > MAX_CELLS {
                return Err(BadRow::new(line, format!("more than {MAX_CELLS} cells")).into());
            }
            if self.dialect.spaced {
                self.skip(b" ")?;
            }
        }
    }

    fn read_cell(&mut self, line: u64, room: usize) -> Result<(Vec<u8>, bool), ReadError> {
        let mut cell = Vec::new();
        let mut chunk = [0; 512];
        self.written.clear();
        loop {
            let input = self.input.fill_buf()?;
            let at_end = input.is_empty();
            let (result, read, produced) = self.parser.read_field(input, &mut chunk);
            self.lines.count(&input[..read]);
            self.written.extend_from_slice(&input[..read]);
            self.input.consume(read);
            cell.extend_from_slice(&chunk[..produced]);
            if self.written.len() > room {
                return Err(BadRow::too_long(line).into());
            }
            let is_last = match result {
                ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => continue,
                ReadFieldResult::Field { record_end } => record_end,
                ReadFieldResult::End => true,
            };
            let terminator = usize::from(!at_end);
            if !quotes_pair_up(&self.written[..self.written.len().saturating_sub(terminator)]) {
                let problem = "a cell opens a quote that does not close at the cell's end; \
                               close it, and write a quote inside a cell as \"\"";
                return Err(BadRow::new(line, problem).into());
            }
            return Ok((cell, is_last));
        }
    }

    /// Passes over any of `bytes`, and says whether input is left.
    fn skip(&mut self, bytes: &[u8]) -> std::io::Result<bool> {
        loop {
            let input = self.input.fill_buf()?;
            let skipped = input.iter().take_while(|byte| bytes.contains(byte)).count();
            if skipped == 0 {
                return Ok(!input.is_empty());
            }
            self.lines.count(&input[..skipped]);
            self.input.consume(skipped);
        }
    }
}

impl<R: BufRead> Iterator for CellReader<R> {
    type Item = Result<Cells, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_row().transpose()
    }
}

fn quotes_pair_up(written: &[u8]) -> bool {
    let Some(rest) = written.trim_ascii_end().strip_prefix(b"\"") else { return true };
    let Some(inside) = rest.strip_suffix(b"\"") else { return false };
    inside.split(|&byte| byte != b'"').all(|quotes| quotes.len() % 2 == 0)
}

/// Counts LF, CRLF and CR as one line end each, as editors do.
#[derive(Default)]
struct LineCounter {
    ended: u64,
    after_cr: bool,
}

impl LineCounter {
    fn count(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.ended += u64::from(byte == b'\r' || (byte == b'\n' && !self.after_cr));
            self.after_cr = byte == b'\r';
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use super::*;

    /// A one-byte buffer puts a refill between every two bytes.
    fn read(text: &str, spaced: bool) -> Result<Vec<(u64, String)>, ReadError> {
        let input = BufReader::with_capacity(1, text.as_bytes());
        let mut reader = CellReader::new(
            input,
            Dialect { separator: b',', spaced, encoding: Encoding::default() },
        );
        let mut rows = Vec::new();
        while let Some(row) = reader.next_row()? {
            rows.push((row.line, row.cells.join("|")));
        }
        Ok(rows)
    }

    #[test]
    fn rows_carry_the_line_an_editor_shows() {
        let rows = read("a,b\r\n\r\n,\r\n\"c\r\nd\",\"e\"\r\nf,\rg,\"\"\"\"", false).unwrap();
        let expected = [(1, "a|b"), (4, "c\r\nd|e"), (6, "f|"), (7, "g|\"")];
        assert_eq!(rows, expected.map(|(line, cells)| (line, cells.to_owned())));
    }

    #[test]
    fn spaces_before_a_quote_are_layout_in_a_spaced_file() {
        assert_eq!(read("a, \"b, c\", ", true).unwrap(), [(1, "a|b, c|".to_owned())]);
    }

    #[test]
    fn a_stray_quote_does_not_swallow_later_rows() {
        for text in ["a,b\nc,\"d\ne,f\n", "a,b\nc,\"d\ne,\"f\"\n", "a,b\nc,\""] {
            let error = read(text, false).unwrap_err().to_string();
            assert!(error.starts_with("line 2: a cell opens a quote"), "{text:?}: {error}");
        }
    }
}
