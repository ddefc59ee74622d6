//! Filling a page over several steps.

use std::collections::BTreeMap;
use std::ops::Bound;

use laterq_core::{Error, Page, PageRequest, cursor_after};

use super::rows::Location;
use super::token;

/// A filter that matches little gets a short page after this many steps, instead of a long wait.
pub(super) const MAX_STEPS: usize = 64;

pub(crate) struct Pager<T> {
    items: Vec<T>,
    limit: usize,
    room: usize,
    bytes: usize,
    steps: usize,
    is_closed: bool,
    /// Where the list goes on; `None` at its end.
    next: Option<Location>,
}

impl<T> Pager<T> {
    pub fn new(request: &PageRequest) -> Result<Self, Error> {
        let next = match &request.cursor {
            Some(cursor) => token::parse_cursor(cursor).ok_or_else(Error::bad_cursor)?,
            None => Location::default(),
        };
        let limit = request.limit;
        Ok(Self {
            items: Vec::new(),
            limit,
            room: request.room,
            bytes: 0,
            steps: 0,
            is_closed: false,
            next: Some(next),
        })
    }

    pub fn into_page(self) -> Page<T> {
        Page { items: self.items, next: self.next.map(token::cursor) }
    }

    pub(super) fn start(&self) -> Location {
        self.next.unwrap_or_default()
    }

    pub(super) fn limit(&self) -> usize {
        self.limit
    }

    /// Takes an item or, if the page is full, starts the next page there and returns false.
    pub(super) fn offer(&mut self, location: Location, bytes: usize, item: T) -> bool {
        if self.items.len() >= self.limit || self.bytes >= self.room {
            (self.is_closed, self.next) = (true, Some(location));
            return false;
        }
        self.items.push(item);
        self.bytes += bytes;
        true
    }

    /// Ends a step that stopped at `rest`, and says whether the page is ready.
    pub(super) fn end_step(&mut self, rest: Option<Location>) -> bool {
        if !self.is_closed {
            self.next = rest;
        }
        self.steps += 1;
        self.is_closed || self.next.is_none() || self.steps >= MAX_STEPS
    }
}

pub(super) fn page_of_names<T>(
    named: &BTreeMap<String, T>,
    request: &PageRequest,
) -> Result<Page<String>, Error> {
    let after = (Bound::Excluded(request.after_name()?), Bound::Unbounded);
    let mut names = named.range::<str, _>(after).map(|(name, _)| name);
    let items: Vec<String> = names.by_ref().take(request.limit).cloned().collect();
    let next = names.next().and(items.last()).map(|last| cursor_after(last));
    Ok(Page { items, next })
}
