//! What exports put around a value so that a spreadsheet neither rounds nor runs it.

use laterq_core::excerpt;

use super::values::is_digits;

/// Excel's mark for text, and the one in payment providers' statements.
const TEXT_MARKS: [char; 2] = ['\'', '`'];
const FORMULA_STARTS: [char; 4] = ['=', '+', '-', '@'];

/// A cell without the spaces around it, or the characters that show as nothing.
pub fn trimmed(cell: &str) -> &str {
    cell.trim_matches(|letter: char| {
        letter.is_whitespace()
            || matches!(letter, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{feff}')
    })
}

/// The value in `="000123"`, `'000123` or `'=text`; `None` if the cell is not written so.
pub fn unguarded(cell: &str) -> Option<String> {
    if let Some(text) = cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"')) {
        // A lone quote ends the text, and a formula goes on.
        let is_one_text = !text.replace("\"\"", "").contains('"');
        return is_one_text.then(|| trimmed(text).replace("\"\"", "\""));
    }
    let marked = cell.strip_prefix(TEXT_MARKS)?;
    (is_digits(marked) || marked.starts_with(FORMULA_STARTS)).then(|| marked.to_owned())
}

/// For a cell that [`unguarded`] does not know.
pub fn check_has_no_guard(column: &str, cell: &str) -> Result<(), String> {
    if !cell.starts_with(TEXT_MARKS) && !cell.starts_with('=') {
        return Ok(());
    }
    Err(format!(
        "{column}: {} starts like a spreadsheet's formula or its mark for text; \
         write the plain value, or import JSON Lines to keep it as it is",
        excerpt(cell)
    ))
}
