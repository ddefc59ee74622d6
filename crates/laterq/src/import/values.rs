//! Values that a spreadsheet or a local habit has made ambiguous. None is guessed at.

use laterq_core::excerpt;

/// Reads a whole number, also as `12.0`, which is how data tools write a column with gaps.
pub fn whole_number(column: &str, text: &str) -> Result<i64, String> {
    let digits = text.strip_suffix(".0").or(text.strip_suffix(".00")).unwrap_or(text);
    digits.parse().map_err(|_| {
        let cause = if is_scientific(text) {
            ROUNDED
        } else {
            "is not a whole number; write only the digits 0-9, with no separators or unit"
        };
        format!("{column}: {} {cause}", excerpt(text))
    })
}

/// A key that a spreadsheet has rounded or lost would never be found by a cancel.
pub fn check_identifier(column: &str, text: &str) -> Result<(), String> {
    const ERRORS: [&str; 6] = ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!"];
    let cause = if text.contains("E+") && is_scientific(text) {
        ROUNDED
    } else if ERRORS.contains(&text) {
        "is a spreadsheet error; mend the formula and save the file again"
    } else {
        return Ok(());
    };
    Err(format!("{column}: {} {cause}", excerpt(text)))
}

/// Refuses `01/02/2027` and `1.2.27 09:00`.
pub fn check_date_order(text: &str) -> Result<(), String> {
    let date = text.split([' ', 'T']).next().unwrap_or_default();
    let parts: Vec<_> = date.split(['/', '.', '-']).collect();
    let is_short = |part: &str| part.len() <= 2 && part.parse::<u8>().is_ok();
    if parts.len() == 3 && is_short(parts[0]) && is_short(parts[1]) {
        return Err(format!(
            "due_at: {} is ambiguous: the day or the month may come first; \
             write year-month-day, like \"2027-01-05T10:30:00Z\"",
            excerpt(text)
        ));
    }
    Ok(())
}

const ROUNDED: &str = "is in scientific notation, which may have lost digits; \
                       format the column as text, enter the values again and save";

fn is_scientific(text: &str) -> bool {
    text.contains(['e', 'E']) && text.replace(',', ".").parse::<f64>().is_ok()
}
