//! Finds a CSV file's header and separator, and names its columns.

use laterq_core::excerpt;

use super::cells::{CellReader, Cells, Dialect};
use super::row::{BadRow, ReadError};

/// The fields of Publish, and `body_json`.
const COLUMNS: [&str; 16] = [
    "body",
    "body_base64",
    "body_json",
    "delay",
    "delay_ms",
    "delay_level",
    "due_at",
    "due_at_ms",
    "time_zone",
    "spread",
    "expires_after",
    "key",
    "tag",
    "if_exists",
    "dedup_id",
    "headers",
];

const SEPARATORS: [u8; 4] = *b",;\t|";
const PLAIN: Dialect = Dialect { separator: b',', spaced: false };
const ROWS_SEARCHED: usize = 20;

pub struct Header {
    pub line: u64,
    pub dialect: Dialect,
    /// `None` for a column without a name. The last one has a name.
    pub columns: Vec<Option<&'static str>>,
}

impl Header {
    /// Looks in the `start` of a file.
    pub fn find(start: &[u8]) -> Result<Self, ReadError> {
        let candidates = SEPARATORS.into_iter().flat_map(|separator| rows(start, separator));
        let Some((separator, row)) = candidates.min_by_key(|(_, row)| rank(row)) else {
            // Reading the file will find no row either, or say why it cannot.
            return Ok(Self { line: 0, dialect: PLAIN, columns: Vec::new() });
        };
        let spaced = row.cells.len() > 1 && row.cells[1].starts_with(' ');
        let columns = columns(&row)?;
        Ok(Self { line: row.line, dialect: Dialect { separator, spaced }, columns })
    }

    /// Whether `row` is this header again, as when files are joined end to end.
    pub fn is_repeated_by(&self, row: &Cells) -> bool {
        let names = row.cells.iter().map(|cell| column(cell));
        self.columns.len() > 1 && names.take(self.columns.len()).eq(self.columns.iter().copied())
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

fn rows(start: &[u8], separator: u8) -> impl Iterator<Item = (u8, Cells)> {
    let mut reader = CellReader::new(start, Dialect { separator, ..PLAIN });
    let rows = std::iter::from_fn(move || reader.next_row().transpose());
    rows.take(ROWS_SEARCHED).map_while(Result::ok).map(move |row| (separator, row))
}

/// The header is the first row that is mostly column names. Failing that, the likeliest row is
/// taken, so that its unknown names can be reported.
fn rank(row: &Cells) -> impl Ord + use<> {
    let filled = row.filled().count();
    let known = row.filled().filter_map(column).count();
    let mostly_known = known * 2 > filled;
    let line_if_header = if mostly_known { row.line } else { u64::MAX };
    (line_if_header, std::cmp::Reverse((known, filled)), row.line)
}

fn columns(row: &Cells) -> Result<Vec<Option<&'static str>>, BadRow> {
    let unknown: Vec<_> = row.filled().filter(|name| column(name).is_none()).map(excerpt).collect();
    if !unknown.is_empty() {
        let problem = format!(
            "unknown column {}; rename or remove it. A header names columns from: {}",
            unknown[..unknown.len().min(10)].join(", "),
            COLUMNS.join(", ")
        );
        return Err(BadRow::new(row.line, problem));
    }
    let mut columns = Vec::new();
    for name in row.cells.iter().map(|cell| column(cell)) {
        if let Some(name) = name.filter(|_| columns.contains(&name)) {
            return Err(BadRow::new(row.line, format!("two columns are named `{name}`; keep one")));
        }
        columns.push(name);
    }
    while columns.last() == Some(&None) {
        columns.pop();
    }
    Ok(columns)
}

/// `Due At`, `dueAt` and ` "DUE-AT"` all name `due_at`.
fn column(written: &str) -> Option<&'static str> {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        let is_layout =
            |letter: &char| letter.is_whitespace() || "_-\"()\u{feff}".contains(*letter);
        name.chars().filter(move |letter| !is_layout(letter)).map(|c| c.to_ascii_lowercase())
    }
    COLUMNS.into_iter().find(|name| letters(name).eq(letters(written)))
}
