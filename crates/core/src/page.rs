//! Paging through lists.

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PageRequest {
    pub limit: usize,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

impl PageRequest {
    pub fn first(limit: usize) -> Self {
        Self { limit, cursor: None }
    }
}

/// A page may be short, even empty, before the end: a store bounds the work and bytes of one call.
#[derive(Debug, Clone, PartialEq)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Opaque and URL-safe; `None` at the end.
    pub next: Option<String>,
}

/// A page or a receive takes no further message once its bodies and headers add up to this.
pub const REPLY_BYTES: usize = 16 << 20;
