//! `.xlsx`: opens a workbook of a sane size, and picks its sheet.

mod sheet;
mod value;

use std::io::{Cursor, Read};

use calamine::{DataType, Reader, SheetType, SheetVisible, Xlsx, XlsxError};
use laterq_core::excerpt;
use zip::ZipArchive;

use super::fields::{Mapping, field, is_same_heading};
use super::header::{Header, ROWS_SEARCHED};
use super::row::{ReadError, Rows};
use super::table::TableRows;
use crate::output::note;
use sheet::{Book, MAX_UNPACKED_BYTES, SheetCells, too_large};

/// Sheets shrink to about a tenth. A small one may shrink more, and does no harm.
const MAX_EXPANSION: u64 = 200;
const HARMLESS_BYTES: u64 = 8 << 20;

pub struct Workbook {
    book: Book,
    /// Libraries that cannot calculate store 0 as each formula's result, and ask for this.
    awaits_calculation: bool,
}

impl Workbook {
    pub fn open(input: impl Read) -> Result<Self, ReadError> {
        let mut bytes = Vec::new();
        input.take(MAX_UNPACKED_BYTES + 1).read_to_end(&mut bytes)?;
        let size = bytes.len() as u64;
        if size > MAX_UNPACKED_BYTES {
            return Err(too_large());
        }
        let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(XlsxError::Zip)?;
        check_unpacked_size(&mut archive, size)?;
        let mut settings = String::new();
        if let Ok(mut part) = archive.by_name("xl/workbook.xml") {
            part.read_to_string(&mut settings).map_err(XlsxError::Io)?;
        }
        let awaits_calculation = settings.contains(r#"fullCalcOnLoad="1""#);
        Ok(Self { book: Xlsx::new(archive.into_inner())?, awaits_calculation })
    }

    pub fn rows<'a>(
        &'a mut self,
        sheet: Option<&str>,
        mappings: &[Mapping],
    ) -> Result<impl Rows + use<'a>, ReadError> {
        let sheet =
            sheet.map_or_else(|| only_sheet(&mut self.book, mappings), |it| Ok(it.to_owned()))?;
        let sheet = stored_name(&self.book, &sheet)?;
        let mut rest = SheetCells::new(&mut self.book, &sheet, self.awaits_calculation)?;
        let first: Vec<_> = rest.by_ref().take(ROWS_SEARCHED).collect::<Result<_, _>>()?;
        let header = first.iter().min_by_key(|row| Header::rank(row, mappings));
        let header = header.map(|row| Header::new(row, mappings)).transpose()?.unwrap_or_default();
        let width = header.columns.len();
        // A sheet does not store the empty cells at the end of a row.
        let rows = first.into_iter().map(Ok).chain(rest).map(move |row| {
            let mut row = row?;
            row.cells.resize(width.max(row.cells.len()), String::new());
            Ok(row)
        });
        Ok(TableRows::new(header, rows))
    }
}

/// Adds up the sizes that the parts declare. `zip` unpacks no part beyond its own.
fn check_unpacked_size(
    archive: &mut ZipArchive<Cursor<Vec<u8>>>,
    packed: u64,
) -> Result<(), ReadError> {
    let mut unpacked = 0_u64;
    for index in 0..archive.len() {
        let part = archive.by_index_raw(index).map_err(XlsxError::Zip)?;
        unpacked = unpacked.saturating_add(part.size());
    }
    if unpacked > MAX_UNPACKED_BYTES {
        return Err(too_large());
    }
    if unpacked > HARMLESS_BYTES.max(packed * MAX_EXPANSION) {
        return Err(ReadError::Whole(format!(
            "the workbook unpacks to more than {MAX_EXPANSION} times its size; \
             if it is sound, save the sheet as CSV"
        )));
    }
    Ok(())
}

/// The one visible sheet that has values or, of several, the one with any heading that is read.
fn only_sheet(book: &mut Book, mappings: &[Mapping]) -> Result<String, ReadError> {
    let is_heading = |text: &str| {
        let mut headings = mappings.iter().filter_map(|mapping| mapping.heading.as_deref());
        field(text).is_some() || headings.any(|heading| is_same_heading(heading, text))
    };
    let (mut tables, mut others) = (Vec::new(), Vec::new());
    for sheet in book.sheets_metadata().to_vec() {
        if sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible {
            match has_heading(book, &sheet.name, is_heading)? {
                Some(true) => tables.push(sheet.name),
                Some(false) => others.push(sheet.name),
                None => {}
            }
        }
    }
    match (&tables[..], &others[..]) {
        ([], []) => Err(choose_a_sheet(book, "no visible sheet has values")),
        ([], [name]) => Ok(name.clone()),
        ([name], _) => {
            for other in &others {
                note(&format!("Skipped a sheet without the headings: {}", excerpt(other)));
            }
            Ok(name.clone())
        }
        _ => Err(choose_a_sheet(book, "more than one sheet may hold the messages")),
    }
}

/// Looks where a header can be. `None` for a sheet without values.
fn has_heading(
    book: &mut Book,
    sheet: &str,
    is_heading: impl Fn(&str) -> bool,
) -> Result<Option<bool>, XlsxError> {
    let mut cells = book.worksheet_cells_reader(sheet)?;
    let mut rows = Vec::new();
    while let Some(cell) = cells.next_cell()?.filter(|_| rows.len() <= ROWS_SEARCHED) {
        if cell.get_value().get_string().is_some_and(&is_heading) {
            return Ok(Some(true));
        }
        let row = cell.get_position().0;
        if !cell.get_value().is_empty() && rows.last() != Some(&row) {
            rows.push(row);
        }
    }
    Ok((!rows.is_empty()).then_some(false))
}

/// Spreadsheets ignore letter case in the names of sheets.
fn stored_name(book: &Book, wanted: &str) -> Result<String, ReadError> {
    let name = book.sheet_names().into_iter().find(|it| it.to_lowercase() == wanted.to_lowercase());
    name.ok_or_else(|| choose_a_sheet(book, &format!("no sheet is named {}", excerpt(wanted))))
}

fn choose_a_sheet(book: &Book, cause: &str) -> ReadError {
    let names: Vec<_> = book.sheet_names().iter().take(30).map(|name| excerpt(name)).collect();
    ReadError::Whole(format!("{cause}; choose with --sheet from {}", names.join(", ")))
}

impl From<XlsxError> for ReadError {
    fn from(error: XlsxError) -> Self {
        Self::Whole(format!(
            "not a readable .xlsx workbook ({error}); save it again as .xlsx, \
             or give --format csv if it is text"
        ))
    }
}
