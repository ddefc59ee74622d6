//! Values as spreadsheets and data tools write them. What is ambiguous is refused, not guessed.

use laterq_core::excerpt;

use super::guard::check_has_no_guard;

const ROUNDED: &str = "is in scientific notation, which may have lost digits; \
                       format the column as text, enter the values again and save";

/// Reads a whole number, also as `12.0` and as `1.25E+2`, where every digit is still there.
pub fn whole_number(column: &str, text: &str) -> Result<i64, String> {
    let digits = text.strip_suffix(".0").or(text.strip_suffix(".00")).unwrap_or(text);
    digits.parse().ok().or_else(|| exact_scientific(text)).ok_or_else(|| {
        let cause = if is_scientific(text) {
            ROUNDED
        } else {
            "is not a whole number; write only the digits 0-9, with no separators or unit"
        };
        format!("{column}: {} {cause}", excerpt(text))
    })
}

/// A key that was rounded or lost on its way here would never be found by a cancel.
pub fn check_identifier(column: &str, text: &str) -> Result<(), String> {
    check_is_not_rounded(column, text)?;
    let cause = if text.strip_suffix(".0").is_some_and(is_digits) {
        "looks like a whole number that was saved as a decimal; \
         remove the \".0\", or import JSON Lines to keep it"
    } else if has_thousands_separators(text) {
        "looks like a number that was saved with thousands separators; \
         remove them, or import JSON Lines to keep it"
    } else {
        return check_label(column, text);
    };
    Err(format!("{column}: {} {cause}", excerpt(text)))
}

/// A spreadsheet saves a long order number as `2.02701E+15`.
pub fn check_is_not_rounded(column: &str, text: &str) -> Result<(), String> {
    if (text.contains("E+") || text.contains("e+")) && is_scientific(text) {
        return Err(format!("{column}: {} {ROUNDED}", excerpt(text)));
    }
    Ok(())
}

/// A tag may look like any number, but is never a spreadsheet's own writing.
pub fn check_label(column: &str, text: &str) -> Result<(), String> {
    const ERRORS: [&str; 6] = ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!"];
    if ERRORS.contains(&text) {
        let cause = "is a spreadsheet error; fix the formula and save the file again";
        return Err(format!("{column}: {} {cause}", excerpt(text)));
    }
    check_has_no_guard(column, text)
}

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Up to four groups between points may be an IP address or a version.
fn has_thousands_separators(text: &str) -> bool {
    [(',', 2), ('\u{a0}', 2), ('\u{202f}', 2), ('.', 5)].into_iter().any(|(separator, fewest)| {
        let fits = |(index, group): (usize, &str)| {
            is_digits(group) && (group.len() == 3 || (index == 0 && group.len() < 3))
        };
        text.split(separator).count() >= fewest && text.split(separator).enumerate().all(fits)
    })
}

fn is_scientific(text: &str) -> bool {
    text.contains(['e', 'E']) && text.replace(',', ".").parse::<f64>().is_ok()
}

fn exact_scientific(text: &str) -> Option<i64> {
    let (mantissa, exponent) = text.split_once(['e', 'E'])?;
    let (units, decimals) = mantissa.split_once(['.', ','])?;
    let (whole, fraction) = decimals.split_at_checked(exponent.parse().ok()?)?;
    fraction.bytes().all(|digit| digit == b'0').then(|| format!("{units}{whole}").parse().ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_with_thousands_separators_is_refused() {
        for text in ["1,001", "20\u{a0}270\u{a0}101", "202.701.011.234.567"] {
            assert!(check_identifier("key", text).is_err(), "{text}");
        }
        for text in ["192.168.100.200", "12,34", "1234,567", "123"] {
            assert_eq!(check_identifier("key", text), Ok(()));
        }
    }

    #[test]
    fn a_number_is_read_only_if_every_digit_is_there() {
        for text in ["1500", "1500.0", "1.500E+03", "1,50000e3"] {
            assert_eq!(whole_number("delay_ms", text), Ok(1500), "{text}");
        }
        for text in ["1.5E+03", "1.5001E+03", "1.500", "1,500", "1.5E-3", "NaN"] {
            assert!(whole_number("delay_ms", text).is_err(), "{text}");
        }
    }
}
