//! CSV: finds the separator and the header.

use std::io::BufRead;

use super::cells::Cells;
use super::csv_cells::{CellReader, Dialect};
use super::encoding::Encoding;
use super::fields::Mapping;
use super::header::{Header, ROWS_SEARCHED};
use super::row::{BadRow, Rows};
use super::table::TableRows;

const SEPARATORS: [u8; 4] = *b",;\t|";

/// `start` is a copy of the beginning of `input`.
pub fn rows<R: BufRead>(
    input: R,
    start: &[u8],
    encoding: Encoding,
    mappings: &[Mapping],
) -> Result<impl Rows + use<R>, BadRow> {
    let mut dialect = Dialect { separator: b',', spaced: false, encoding };
    let candidates = SEPARATORS.into_iter().flat_map(|separator| {
        first_rows(start, Dialect { separator, ..dialect }).map(move |row| (separator, row))
    });
    // Without one, reading the file will find no row either, or say why it cannot.
    let mut header = Header::default();
    if let Some((separator, row)) = candidates.min_by_key(|(_, row)| Header::rank(row, mappings)) {
        dialect.separator = separator;
        dialect.spaced = row.cells.len() > 1 && row.cells[1].starts_with(' ');
        // A quote after a space opens a cell only once the file is known to be spaced.
        let row = first_rows(start, dialect).find(|it| it.line == row.line).unwrap_or(row);
        header = Header::new(&row, mappings)
            .map_err(|problem| undecodable_line(start, encoding).unwrap_or(problem))?;
    }
    Ok(TableRows::new(header, CellReader::new(input, dialect)))
}

fn first_rows(start: &[u8], dialect: Dialect) -> impl Iterator<Item = Cells> {
    CellReader::new(start, dialect).take(ROWS_SEARCHED).map_while(Result::ok)
}

/// The search ends at such a line, and so may have missed the header.
fn undecodable_line(start: &[u8], encoding: Encoding) -> Option<BadRow> {
    // `start` may end in the middle of a character.
    let lines = start.split_inclusive(|&byte| byte == b'\n').filter(|it| it.ends_with(b"\n"));
    lines.take(ROWS_SEARCHED).zip(1..).find_map(|(bytes, line)| encoding.text(bytes, line).err())
}
