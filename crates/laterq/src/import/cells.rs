//! A row of a CSV file or of a sheet, before its columns have a meaning.

use std::collections::BTreeMap;

#[derive(Debug, Default)]
pub struct Cells {
    /// Where the row starts, from 1.
    pub line: u64,
    pub cells: Vec<String>,
    /// By column. A doubt matters only in a column that is imported.
    pub doubts: BTreeMap<usize, Doubt>,
}

/// Why the text of a sheet's cell may not be what its author meant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Doubt {
    Merged,
    Uncalculated,
    Error,
    Rounded,
    NoSuchDate,
    /// The value is sound, but the spreadsheet shows it as other text.
    Formatted,
}

impl Cells {
    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| cell.trim()).filter(|cell| !cell.is_empty())
    }

    /// Refuses a doubtful cell. `is_name` is for text that is matched exactly, such as a key.
    pub fn check(&self, column: usize, is_name: bool) -> Result<(), String> {
        let Some(doubt) = self.doubts.get(&column) else { return Ok(()) };
        let problem = match doubt {
            Doubt::Formatted if !is_name => return Ok(()),
            Doubt::Formatted => {
                "is a date or a formatted number, which can be written in more than one way; \
                 format the column as text, and enter the values again"
            }
            Doubt::Merged => {
                "is merged into another, which is ambiguous: it may share that value or have \
                 none; unmerge the cells, and give each its own value"
            }
            Doubt::Uncalculated => {
                "is a formula that was never calculated; open the file in a spreadsheet, and \
                 save it"
            }
            Doubt::Error => "is a spreadsheet error; fix the formula and save the file again",
            Doubt::Rounded => {
                "is a number of more than 15 digits, and a spreadsheet has rounded off the rest; \
                 format the column as text, and enter or export the values again"
            }
            Doubt::NoSuchDate => {
                "is formatted as a date or time, but its number is none; fix the value or the \
                 format"
            }
        };
        Err(format!("cell {} {problem}", address(self.line, column)))
    }
}

/// `B3` for line 3 and column 1.
pub fn address(line: u64, column: usize) -> String {
    let places = std::iter::successors(Some(column), |rest| (rest / 26).checked_sub(1));
    places.fold(line.to_string(), |address, place| {
        format!("{}{address}", char::from(b'A' + (place % 26) as u8))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_have_a_spreadsheets_letters() {
        let addresses = [0, 25, 26, 701, 702, 16_383].map(|column| address(7, column));
        assert_eq!(addresses, ["A7", "Z7", "AA7", "ZZ7", "AAA7", "XFD7"]);
    }
}
