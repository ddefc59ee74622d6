//! Reading a list of any length, a page at a time, with other work let in between.

use std::time::Duration;

use laterq_core::{Error, ErrorKind, MAX_PAGE, Millis, Page, PageRequest, Result};

use crate::budget::Charge;
use crate::engine::Engine;

const PAGE_BYTES: usize = 1 << 20;
const OVERLOAD_TRIES: usize = 60;
const OVERLOAD_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Walk<'a> {
    engine: &'a Engine,
    topic: &'a str,
    /// `None` at the end.
    page: Option<PageRequest>,
}

/// One page, which counts towards the budget until it is dropped.
pub(crate) struct Step<T> {
    pub items: Vec<T>,
    _charge: Charge,
}

impl<'a> Walk<'a> {
    pub fn new(engine: &'a Engine, topic: &'a str) -> Self {
        let page = Some(PageRequest::first(MAX_PAGE));
        Self { engine, topic, page }
    }

    pub fn has_ended(&self) -> bool {
        self.page.is_none()
    }

    /// `None` after the last page.
    pub async fn next<T, F: Future<Output = Result<Page<T>>>>(
        &mut self,
        read: impl Fn(PageRequest) -> F,
    ) -> Result<Option<Step<T>>> {
        let Some(page) = self.page.take() else { return Ok(None) };
        let shared = &self.engine.0;
        if page.cursor.is_some() {
            if self.engine.is_stopping() {
                return Err(Error::unavailable("the server is shutting down"));
            }
            tokio::task::yield_now().await;
        }
        let (Page { items, next }, charge) = patiently(|| async {
            let _turns = shared.turns.for_page(self.topic).await?;
            let (fitted, charge) = shared.memory.for_page_of(page.clone(), PAGE_BYTES).await?;
            Ok((read(fitted).await?, charge))
        })
        .await?;
        self.page = next.map(|cursor| PageRequest { cursor: Some(cursor), ..page });
        Ok(Some(Step { items, _charge: charge }))
    }
}

/// Waits out a short overload, which would otherwise cost all the steps before.
pub(crate) async fn patiently<T, F: Future<Output = Result<T>>>(step: impl Fn() -> F) -> Result<T> {
    for _ in 1..OVERLOAD_TRIES {
        match step().await {
            Err(error) if error.kind == ErrorKind::Overloaded => {}
            ended => return ended,
        }
        tokio::time::sleep(OVERLOAD_PAUSE).await;
    }
    step().await
}

/// Rounded up, so that no time that has been noted so far is later.
pub(crate) fn present(engine: &Engine) -> Millis {
    (engine.now().micros + 999).div_euclid(1000)
}
