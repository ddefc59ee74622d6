//! Values as spreadsheets and data tools write them. What is ambiguous is refused, not guessed.

use laterq_core::excerpt;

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
    const ERRORS: [&str; 6] = ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!"];
    let cause = if (text.contains("E+") || text.contains("e+")) && is_scientific(text) {
        ROUNDED
    } else if text.strip_suffix(".0").is_some_and(is_digits) {
        "looks like a whole number that was saved as a decimal; \
         remove the \".0\", or import JSON Lines to keep it"
    } else if ERRORS.contains(&text) {
        "is a spreadsheet error; mend the formula and save the file again"
    } else {
        return Ok(());
    };
    Err(format!("{column}: {} {cause}", excerpt(text)))
}

/// Respells `2027/3/1 9:00` as `2027-03-01 09:00`, and refuses `01/02/2027`.
/// Any other text is left for the time parser to judge.
pub fn year_first(text: &str) -> Result<String, String> {
    let (date, time) = text.trim().split_once([' ', 'T']).unwrap_or((text.trim(), ""));
    let parts: Vec<_> = date.split(['/', '.', '-']).collect();
    match parts[..] {
        _ if !parts.iter().all(|part| is_digits(part)) => Ok(text.to_owned()),
        [first, _, _] if first.len() <= 2 => Err(format!(
            "due_at: {} is ambiguous: the day or the month may come first; \
             write year-month-day, like \"2027-01-05T10:30:00Z\"",
            excerpt(text)
        )),
        [year, month, day] => {
            let pad = if time.find(':') == Some(1) { "0" } else { "" };
            Ok(format!("{year}-{month:0>2}-{day:0>2} {pad}{time}").trim_end().to_owned())
        }
        _ => Ok(text.to_owned()),
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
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
    fn a_number_is_read_only_if_every_digit_is_there() {
        for text in ["1500", "1500.0", "1.500E+03", "1,50000e3"] {
            assert_eq!(whole_number("delay_ms", text), Ok(1500), "{text}");
        }
        for text in ["1.5E+03", "1.5001E+03", "1.500", "1,500", "1.5E-3", "NaN"] {
            assert!(whole_number("delay_ms", text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_date_is_respelled_only_if_its_year_comes_first() {
        assert_eq!(year_first("2027/3/1 9:05").unwrap(), "2027-03-01 09:05");
        assert_eq!(year_first("2027.03.01").unwrap(), "2027-03-01");
        assert!(year_first("1.2.27 09:00").is_err());
    }
}
