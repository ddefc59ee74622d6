//! Reading replies.

use bytes::Bytes;
use laterq_core::{Code, Content, Error, MAX_ID_BYTES, Message, Result};
use tokio_postgres::Row;
use tokio_postgres::types::FromSql;

pub(crate) fn get<'a, T: FromSql<'a>>(row: &'a Row, column: &str) -> Result<T> {
    row.try_get(column).map_err(|_| unexpected(column))
}

pub(crate) fn only(mut rows: Vec<Row>) -> Result<Row> {
    rows.pop().ok_or_else(|| Error::unavailable("PostgreSQL gave no row; its schema was changed"))
}

/// An array column, to be read entry by entry. NULL is an empty one.
pub(crate) struct Column<T> {
    name: &'static str,
    entries: std::vec::IntoIter<T>,
}

impl<'a, T: FromSql<'a>> Column<T> {
    pub fn of(row: &'a Row, name: &'static str) -> Result<Self> {
        Ok(Self {
            name,
            entries: get::<Option<Vec<T>>>(row, name)?.unwrap_or_default().into_iter(),
        })
    }

    pub fn take(&mut self) -> Result<T> {
        self.entries.next().ok_or_else(|| unexpected(self.name))
    }

    pub fn entries(self) -> std::vec::IntoIter<T> {
        self.entries
    }
}

pub(crate) fn code<T: Code>(word: &str) -> Result<T> {
    T::from_word(word).ok_or_else(|| unexpected(word))
}

pub(crate) fn text(bytes: Option<&[u8]>) -> Option<String> {
    bytes.map(|bytes| String::from_utf8_lossy(bytes).into_owned())
}

pub(crate) fn content(key: Option<&[u8]>, tag: Option<&[u8]>, stored: &[u8]) -> Result<Content> {
    Content::read_payload(text(key), text(tag), Bytes::copy_from_slice(stored))
}

/// Reads a row of the type `laterq.entry`.
pub(crate) fn message(row: &Row) -> Result<Message> {
    Ok(Message {
        id: get(row, "id")?,
        content: content(get(row, "key")?, get(row, "tag")?, get(row, "content")?)?,
        created_at: get(row, "created_at")?,
        due_at: get(row, "due_at")?,
        expires_after_ms: get(row, "expires_after_ms")?,
    })
}

pub(crate) fn position(row: &Row) -> Result<[i64; 3]> {
    get::<Vec<i64>>(row, "position")?.try_into().map_err(|_| unexpected("position"))
}

pub(crate) fn is_id(id: &str) -> bool {
    let is_url_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
    (1..=MAX_ID_BYTES).contains(&id.len()) && id.bytes().all(is_url_safe)
}

/// Leaves out what cannot be an id, as SQL text cannot hold every character.
pub(crate) fn plausible_ids<'a>(ids: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    ids.into_iter().filter(|id| is_id(id)).collect()
}

pub(crate) fn unexpected(what: &str) -> Error {
    Error::unavailable(format!("PostgreSQL gave an unexpected `{what}`; its schema was changed"))
}
