//! Paging through lists.

use serde::{Deserialize, Serialize};

use crate::{Error, Result, check_name};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PageRequest {
    pub limit: usize,
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// The page takes no further item once the sizes of its items add up to this.
    pub room: usize,
}

impl PageRequest {
    pub fn first(limit: usize) -> Self {
        Self { limit, cursor: None, room: REPLY_BYTES }
    }

    /// Whether a page of so many items, whose sizes add up to `bytes`, takes no more.
    pub fn is_full(&self, items: usize, bytes: usize) -> bool {
        items >= self.limit || bytes >= self.room.max(1)
    }

    /// The name in a cursor from [`cursor_after`]; empty for the first page.
    pub fn after_name(&self) -> Result<&str> {
        let Some(cursor) = &self.cursor else { return Ok("") };
        let name = cursor.strip_prefix(AFTER).filter(|name| check_name("", name).is_ok());
        name.ok_or_else(Error::bad_cursor)
    }
}

/// The `next` of a list by name.
pub fn cursor_after(name: &str) -> String {
    [AFTER, name].concat()
}

/// A page may be short, even empty, before the end: a store bounds the work and bytes of one call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Opaque and URL-safe; `None` at the end.
    pub next: Option<String>,
}

/// The `room` of a page or a receive while memory is plentiful.
pub const REPLY_BYTES: usize = 16 << 20;

const AFTER: &str = "after-";
