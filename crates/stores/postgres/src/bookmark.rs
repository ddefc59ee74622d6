//! The cursor of a list that has several parts.

use data_encoding::BASE64URL_NOPAD;
use laterq_core::{Error, Result};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    pub part: usize,
    /// With `name`, where the part goes on.
    pub position: [i64; 3],
    pub name: Option<Vec<u8>>,
    /// Of a dump: the frontier when it began.
    pub due_to: [i64; 2],
}

impl Bookmark {
    pub fn parse(cursor: &str, parts: usize) -> Result<Self> {
        let json = BASE64URL_NOPAD.decode(cursor.as_bytes()).unwrap_or_default();
        let is_sound = |it: &Self| it.part < parts && it.position.iter().all(|&it| it > i64::MIN);
        serde_json::from_slice(&json).ok().filter(is_sound).ok_or_else(Error::bad_cursor)
    }

    pub fn text(&self) -> String {
        BASE64URL_NOPAD.encode(serde_json::json!(self).to_string().as_bytes())
    }

    pub fn next_part(&self) -> Self {
        Self { part: self.part + 1, due_to: self.due_to, ..Self::default() }
    }
}
