//! Finds a table's header, and gives each column its use.

use std::cmp::Reverse;

use laterq_core::excerpt;

use super::cells::Cells;
use super::fields::{self, Field, Mapping, field, is_same_heading};
use super::guard::trimmed;
use super::row::BadRow;

/// The header is among this many rows that are not empty.
pub const ROWS_SEARCHED: usize = 20;
const HEADINGS_SHOWN: usize = 30;

#[derive(Default)]
pub struct Header {
    pub line: u64,
    /// The last one has a heading.
    pub columns: Vec<Column>,
}

pub struct Column {
    pub heading: String,
    pub usage: Usage,
}

#[derive(PartialEq, Eq)]
pub enum Usage {
    Fields(Vec<Field>),
    /// A member of the JSON body, under its heading.
    InBody,
    LeftOut,
    /// It has no heading, so a value in it is a mistake.
    Empty,
}

impl Header {
    /// The least of these marks the header. Without `--column`, that is the first row of mostly
    /// fields' names. Failing that, the likeliest row is taken, so that its fault can be reported.
    pub fn rank(row: &Cells, mappings: &[Mapping]) -> impl Ord + use<> {
        let filled = row.filled().count();
        let known = row.filled().filter_map(field).count();
        let headings = mappings.iter().filter_map(|mapping| mapping.heading.as_deref());
        let found = headings.filter(|it| row.filled().any(|cell| is_same_heading(cell, it)));
        let mostly_known = mappings.is_empty() && known * 2 > filled;
        let line_if_header = if mostly_known { row.line } else { u64::MAX };
        (line_if_header, Reverse((found.count(), known, filled)), row.line)
    }

    pub fn new(row: &Cells, mappings: &[Mapping]) -> Result<Self, BadRow> {
        let mut headings: Vec<_> = row.cells.iter().map(|cell| trimmed(cell)).collect();
        while headings.last() == Some(&"") {
            headings.pop();
        }
        let columns = columns(&headings, mappings).map_err(|it| BadRow::new(row.line, it))?;
        Ok(Self { line: row.line, columns })
    }

    pub fn fields(&self) -> impl Iterator<Item = Field> {
        self.columns.iter().flat_map(|column| match &column.usage {
            Usage::Fields(fields) => fields.iter().copied(),
            _ => [].iter().copied(),
        })
    }

    /// The headings of the columns with this use, as a list for people.
    pub fn headings(&self, usage: &Usage) -> String {
        let columns = self.columns.iter().filter(|column| column.usage == *usage);
        listed(columns.map(|column| column.heading.as_str()))
    }

    /// Whether `row` is this header again, as when files are joined end to end.
    pub fn is_repeated_by(&self, row: &Cells) -> bool {
        let mut pairs = self.columns.iter().zip(&row.cells);
        (2..=row.cells.len()).contains(&self.columns.len())
            && pairs.all(|(column, cell)| is_same_heading(&column.heading, cell))
    }

    /// A title, or a label and its value, may stand above the header. More may be a message.
    pub fn check_title(&self, row: &Cells) -> Result<(), BadRow> {
        let filled = row.filled().count();
        if filled == 1 || (filled == 2 && self.columns.len() > 2) {
            return Ok(());
        }
        let problem = format!(
            "this row stands above the header on line {} and looks like data; \
             delete it, or move the header to the top",
            self.line
        );
        Err(BadRow::new(row.line, problem))
    }
}

fn columns(headings: &[&str], mappings: &[Mapping]) -> Result<Vec<Column>, String> {
    if mappings.is_empty() {
        check_all_are_fields(headings)?;
    }
    let held = held_fields(headings, mappings)?;
    let has_body = held.iter().flatten().any(|field| field.starts_with("body"));
    let mut columns: Vec<Column> = Vec::new();
    for (&heading, fields) in headings.iter().zip(held) {
        let usage = match heading {
            _ if !fields.is_empty() => Usage::Fields(fields),
            _ if has_body && !mappings.is_empty() => Usage::LeftOut,
            "" => Usage::Empty,
            _ if columns.iter().any(|it| it.usage == Usage::InBody && it.heading == heading) => {
                return Err(format!("two columns are headed {}; rename one", excerpt(heading)));
            }
            _ => Usage::InBody,
        };
        columns.push(Column { heading: heading.to_owned(), usage });
    }
    Ok(columns)
}

fn check_all_are_fields(headings: &[&str]) -> Result<(), String> {
    let unknown = listed(headings.iter().copied().filter(|heading| field(heading).is_none()));
    if unknown.is_empty() {
        return Ok(());
    }
    Err(format!(
        "unknown column {unknown}; say which columns hold which fields with \
         --column FIELD=HEADING, or rename them. The fields are: {}",
        fields::list()
    ))
}

/// Each column's fields: those that `--column` gives it, or else the one that its heading names.
fn held_fields(headings: &[&str], mappings: &[Mapping]) -> Result<Vec<Vec<Field>>, String> {
    let mut held = vec![Vec::new(); headings.len()];
    for Mapping { field, heading } in mappings {
        if let Some(heading) = heading {
            held[index_of(heading, headings)?].push(*field);
        }
    }
    let mut taken = Vec::new();
    for (fields, heading) in held.iter_mut().zip(headings).filter(|(it, _)| it.is_empty()) {
        let is_free = |field: &Field| mappings.iter().all(|mapping| mapping.field != *field);
        let Some(field) = field(heading).filter(is_free) else { continue };
        if taken.contains(&field) {
            return Err(format!("two columns are named `{field}`; keep one"));
        }
        taken.push(field);
        fields.push(field);
    }
    Ok(held)
}

/// Among headings that differ only in case or spacing, the exact one counts.
fn index_of(wanted: &str, headings: &[&str]) -> Result<usize, String> {
    let is_exact = headings.contains(&wanted);
    let mut matches = (0..headings.len()).filter(|&index| match headings[index] {
        heading if is_exact => heading == wanted,
        heading => !heading.is_empty() && is_same_heading(heading, wanted),
    });
    match (matches.next(), matches.next()) {
        (Some(index), None) => Ok(index),
        (Some(_), Some(_)) => {
            Err(format!("two columns are headed {}; rename one", excerpt(wanted)))
        }
        (None, _) => Err(format!(
            "--column: no column is headed {}; this row, the likeliest header, has {}",
            excerpt(wanted),
            listed(headings.iter().copied())
        )),
    }
}

fn listed<'a>(headings: impl Iterator<Item = &'a str>) -> String {
    let mut headings = headings.filter(|heading| !heading.is_empty());
    let shown: Vec<_> = headings.by_ref().take(HEADINGS_SHOWN).map(excerpt).collect();
    shown.join(", ") + if headings.next().is_some() { " and more" } else { "" }
}
