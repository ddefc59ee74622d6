use std::marker::PhantomData;

use laterq_api::PageQuery;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::transport::Route;

/// A list that is fetched a page at a time.
#[derive(Debug, Clone)]
#[must_use = "nothing is fetched before `next_page` or `all`"]
pub struct Pages<T> {
    route: Route,
    query: PageQuery,
    ended: bool,
    item: PhantomData<fn() -> T>,
}

#[derive(Deserialize)]
struct Page<T> {
    #[serde(alias = "topics", alias = "schedules")]
    messages: Vec<T>,
    next: Option<String>,
}

impl<T: DeserializeOwned> Pages<T> {
    /// The most that a page holds: 100 by default, at most 1,000.
    pub fn page_size(mut self, size: usize) -> Self {
        self.query.limit = Some(size);
        self
    }

    /// Goes on from the [`cursor`](Self::cursor) of an earlier list with the same filter.
    pub fn resume(mut self, cursor: impl Into<String>) -> Self {
        self.query.cursor = Some(cursor.into());
        self
    }

    /// Where the next page starts; `None` before the first page and after the last.
    pub fn cursor(&self) -> Option<&str> {
        self.query.cursor.as_deref()
    }

    /// The next page that has anything in it, or `None` at the end. A short page is not the end.
    ///
    /// After an error, calling again asks for the same page.
    pub async fn next_page(&mut self) -> Result<Option<Vec<T>>> {
        while !self.ended {
            let page: Page<T> = self.route.clone().query(&self.query).get().await?;
            self.ended = page.next.is_none();
            self.query.cursor = page.next;
            if !page.messages.is_empty() {
                return Ok(Some(page.messages));
            }
        }
        Ok(None)
    }

    /// Everything that is left, in memory.
    pub async fn all(mut self) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while let Some(page) = self.next_page().await? {
            items.extend(page);
        }
        Ok(items)
    }

    pub(crate) fn new(route: Route) -> Self {
        Self { route, query: PageQuery::default(), ended: false, item: PhantomData }
    }
}
