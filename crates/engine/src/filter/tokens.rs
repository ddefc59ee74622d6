//! The words, literals and signs of a filter.

use laterq_core::excerpt;

use super::value::Value;

/// Longer ones come before their beginnings.
const SIGNS: [&str; 11] = ["<>", "<=", ">=", "<", ">", "=", "(", ")", ",", "+", "-"];

pub(super) struct Token<'a> {
    /// As it was written.
    pub text: &'a str,
    pub kind: Kind,
}

pub(super) enum Kind {
    Word,
    Sign,
    Number(Value<'static>),
    Text(String),
}

pub(super) fn split(mut rest: &str) -> Result<Vec<Token<'_>>, String> {
    let mut tokens = Vec::new();
    loop {
        rest = rest.trim_start_matches(|it: char| it.is_ascii_whitespace());
        if rest.is_empty() {
            return Ok(tokens);
        } else if rest.starts_with("--") {
            rest = rest.trim_start_matches(|it| it != '\n' && it != '\r');
        } else if let Some(comment) = rest.strip_prefix("/*") {
            rest = comment.split_once("*/").ok_or("has a comment without an end; close it")?.1;
        } else {
            let (length, kind) = first(rest)?;
            let (text, after) = rest.split_at(length);
            tokens.push(Token { text, kind });
            rest = after;
        }
    }
}

/// With its length.
fn first(text: &str) -> Result<(usize, Kind), String> {
    let is_in_word = |it: char| it.is_ascii_alphanumeric() || it == '_' || it == '$';
    if text.starts_with('\'') {
        quoted(text)
    } else if text.starts_with(|it: char| it.is_ascii_digit() || it == '.') {
        number(text)
    } else if text.starts_with(is_in_word) {
        Ok((text.find(|it| !is_in_word(it)).unwrap_or(text.len()), Kind::Word))
    } else if let Some(sign) = SIGNS.iter().find(|&sign| text.starts_with(sign)) {
        Ok((sign.len(), Kind::Sign))
    } else {
        Err(format!(
            "cannot be read from {} on; quote text with ', and write != as <>",
            excerpt(text)
        ))
    }
}

/// Two quotes in a row stand for one.
fn quoted(text: &str) -> Result<(usize, Kind), String> {
    let mut end = 0;
    while text[end..].starts_with('\'') {
        end +=
            2 + text[end + 1..].find('\'').ok_or("has a text without an end; close its quote")?;
    }
    Ok((end, Kind::Text(text[1..end - 1].replace("''", "'"))))
}

fn number(text: &str) -> Result<(usize, Kind), String> {
    let bytes = text.as_bytes();
    let belongs = |&index: &usize| match bytes[index] {
        b'+' | b'-' => bytes[index - 1].eq_ignore_ascii_case(&b'e'),
        byte => byte.is_ascii_digit() || b".eElL".contains(&byte),
    };
    let text = &text[..(0..text.len()).take_while(belongs).count()];
    let value = match text.contains(['.', 'e', 'E']) {
        true => text.parse().ok().filter(|it: &f64| it.is_finite()).map(Value::Float),
        false => {
            let whole = text.strip_suffix(['l', 'L']).unwrap_or(text).parse::<i64>().ok();
            whole.map(|whole| whole.try_into().map_or(Value::Long(whole), Value::Int))
        }
    };
    let value =
        value.ok_or_else(|| format!("has {}, which is no number of 64 bits", excerpt(text)));
    Ok((text.len(), Kind::Number(value?)))
}
