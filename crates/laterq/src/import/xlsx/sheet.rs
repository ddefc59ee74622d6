//! Reads a sheet row by row. The range that a sheet declares is often wrong, and is never used.

use std::collections::HashSet;
use std::io::Cursor;

use calamine::{DataRef, Dimensions, Xlsx, XlsxCellReader, XlsxError};

use super::value;
use crate::import::cells::{Cells, Doubt, address};
use crate::import::row::ReadError;

pub type Book = Xlsx<Cursor<Vec<u8>>>;

pub const MAX_UNPACKED_BYTES: u64 = 512 << 20;
/// Of the rectangle from A1 to the furthest values, and of all merged ranges together.
const MAX_CELLS: u64 = 100_000_000;

/// A row and a column, from 0.
type Position = (u32, u32);

pub struct SheetCells<'a> {
    reader: XlsxCellReader<'a, Cursor<Vec<u8>>>,
    uncalculated: HashSet<Position>,
    /// The merged ranges that start below the rows read so far; the nearest is last.
    merged_below: Vec<Dimensions>,
    merged_here: Vec<Dimensions>,
    /// The row that is being gathered; `None` after the last.
    row: Option<Cells>,
}

impl<'a> SheetCells<'a> {
    pub fn new(
        book: &'a mut Book,
        name: &str,
        awaits_calculation: bool,
    ) -> Result<Self, ReadError> {
        let uncalculated = survey(book, name, awaits_calculation)?;
        let mut merged_below = book.merge_cells_by_sheet_name(name)?;
        if merged_below.iter().map(|range| area(range.start, range.end)).sum::<u64>() > MAX_CELLS {
            return Err(too_many_cells("the sheet's merged ranges cover", "unmerge them"));
        }
        merged_below.sort_by_key(|range| std::cmp::Reverse(range.start));
        let (reader, row) = (book.worksheet_cells_reader(name)?, Some(Cells::default()));
        Ok(Self { reader, uncalculated, merged_below, merged_here: Vec::new(), row })
    }

    /// The next row that has anything in it.
    fn next_row(&mut self) -> Result<Option<Cells>, ReadError> {
        while self.row.is_some() {
            let finished = match self.next_value()? {
                Some((position, text, doubt)) => self.gather(position, text, doubt),
                None => self.row.take(),
            };
            if let Some(mut row) = finished.filter(|row| row.filled().next().is_some()) {
                self.mark_merged(&mut row);
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    fn next_value(&mut self) -> Result<Option<(Position, String, Option<Doubt>)>, XlsxError> {
        while let Some((cell, style)) = self.reader.next_cell_with_style_id()? {
            let position = cell.get_position();
            if self.uncalculated.contains(&position) {
                return Ok(Some((position, "=".to_owned(), Some(Doubt::Uncalculated))));
            }
            let format = self.reader.styles().get(style).and_then(|it| it.number_format.as_ref());
            let (text, doubt) =
                value::read(cell.get_value(), format.map_or("", |format| &format.format_code));
            if !text.is_empty() {
                return Ok(Some((position, text, doubt)));
            }
        }
        Ok(None)
    }

    /// Gives the row before, if this value starts a new one.
    fn gather(&mut self, position: Position, text: String, doubt: Option<Doubt>) -> Option<Cells> {
        let (line, column) = (u64::from(position.0) + 1, position.1 as usize);
        let finished = self.row.take_if(|row| row.line != line);
        let row = self.row.get_or_insert_with(|| Cells { line, ..Cells::default() });
        row.cells.resize(row.cells.len().max(column + 1), String::new());
        row.cells[column] = text;
        row.doubts.extend(doubt.map(|doubt| (column, doubt)));
        finished
    }

    /// A merged range's value belongs to its first cell.
    fn mark_merged(&mut self, row: &mut Cells) {
        let index = (row.line - 1) as u32;
        while let Some(range) = self.merged_below.pop_if(|range| range.start.0 <= index) {
            self.merged_here.push(range);
        }
        self.merged_here.retain(|range| range.end.0 >= index);
        for range in &self.merged_here {
            let columns = (range.start.1..=range.end.1).filter(|&it| (index, it) != range.start);
            row.doubts.extend(columns.map(|column| (column as usize, Doubt::Merged)));
        }
    }
}

impl Iterator for SheetCells<'_> {
    type Item = Result<Cells, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_row().transpose()
    }
}

pub fn too_large() -> ReadError {
    let mebibytes = MAX_UNPACKED_BYTES >> 20;
    ReadError::Whole(format!(
        "the workbook unpacks to more than {mebibytes} MiB; split it, or save the sheet as CSV"
    ))
}

/// Checks the sheet's size before any row is built, and finds the formulas that have no result.
fn survey(
    book: &mut Book,
    name: &str,
    awaits_calculation: bool,
) -> Result<HashSet<Position>, ReadError> {
    let mut cells = book.worksheet_cells_reader(name)?;
    let (mut uncalculated, mut furthest, mut shared_bytes) = (HashSet::new(), (0, 0), 0);
    while let Some(cell) = cells.next_cell_with_formula_metadata()? {
        match (&cell.value, cell.formula.is_some()) {
            (DataRef::Empty, false) => continue,
            (DataRef::Empty, true) => uncalculated.extend([cell.pos]),
            (value, true) if awaits_calculation && value::is_zero(value) => {
                uncalculated.insert(cell.pos);
            }
            // Any number of cells can refer to one long text.
            (DataRef::SharedString(text), _) => shared_bytes += text.len() as u64,
            _ => {}
        }
        if shared_bytes > MAX_UNPACKED_BYTES {
            return Err(too_large());
        }
        if cell.pos.0 < furthest.0 {
            return Err(XlsxError::Unexpected("the rows are out of order").into());
        }
        furthest = (cell.pos.0, cell.pos.1.max(furthest.1));
        if area((0, 0), furthest) > MAX_CELLS {
            let corner = address(u64::from(furthest.0) + 1, furthest.1 as usize);
            let subject = format!("the sheet's values reach to {corner}, a range of");
            return Err(too_many_cells(&subject, "delete the stray ones, or save it as CSV"));
        }
    }
    Ok(uncalculated)
}

fn area(start: Position, end: Position) -> u64 {
    (u64::from(end.0 - start.0) + 1) * (u64::from(end.1 - start.1) + 1)
}

fn too_many_cells(subject: &str, fix: &str) -> ReadError {
    ReadError::Whole(format!("{subject} more than {} million cells; {fix}", MAX_CELLS / 1_000_000))
}
