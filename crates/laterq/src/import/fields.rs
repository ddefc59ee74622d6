//! The fields that a column can hold, and `--column`, which ties one to a heading.

use std::str::FromStr;

use laterq_core::excerpt;

use super::guard::trimmed;

pub type Field = &'static str;

/// The fields of Publish, and `body_json`.
const FIELDS: [Field; 20] = [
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
    "order_key",
    "tenant",
    "priority",
    "if_exists",
    "max_wait",
    "dedup_id",
    "headers",
];

/// One `--column`.
#[derive(Debug, Clone)]
pub struct Mapping {
    pub field: Field,
    /// `None` says that no column holds the field, not even one that has its name.
    pub heading: Option<String>,
}

impl FromStr for Mapping {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, heading) =
            text.split_once('=').ok_or("write FIELD=HEADING, such as key=\"Order ID\"")?;
        let field = field(name).ok_or_else(|| {
            format!("{} is not a field; before the =, write one of: {}", excerpt(name), list())
        })?;
        let heading = Some(trimmed(heading).to_owned()).filter(|heading| !heading.is_empty());
        Ok(Self { field, heading })
    }
}

pub fn field(heading: &str) -> Option<Field> {
    FIELDS.into_iter().find(|field| is_same_heading(field, heading))
}

pub fn list() -> String {
    FIELDS.join(", ")
}

/// `due_at`, `Due At`, `dueAt` and ` "DUE-AT"` are all the same.
pub fn is_same_heading(one: &str, other: &str) -> bool {
    fn letters(heading: &str) -> impl Iterator<Item = char> {
        let is_layout = |letter: &char| letter.is_whitespace() || "_-\"()（）".contains(*letter);
        trimmed(heading).chars().filter(move |it| !is_layout(it)).flat_map(char::to_lowercase)
    }
    letters(one).eq(letters(other))
}
