//! Listing topics whose counts take a call each.

use futures_util::{StreamExt, stream};
use laterq_core::{ErrorKind, Page, PageRequest, Result, TopicInfo, cursor_after};

/// Describes the `listed` topics, `at_once` at a time, until the page is full. One that has been
/// deleted since it was listed is left out.
pub async fn page_of_topics<T, Info: Future<Output = Result<TopicInfo>>>(
    listed: Page<T>,
    page: &PageRequest,
    at_once: usize,
    describe: impl FnMut(T) -> Info,
) -> Result<Page<TopicInfo>> {
    let mut infos = stream::iter(listed.items).map(describe).buffered(at_once);
    let (mut items, mut bytes) = (Vec::<TopicInfo>::new(), 0);
    while let Some(described) = infos.next().await {
        let info = match described {
            Err(error) if error.kind == ErrorKind::NotFound => continue,
            described => described?,
        };
        if let Some(last) = items.last().filter(|_| page.is_full(items.len(), bytes)) {
            return Ok(Page { next: Some(cursor_after(&last.name)), items });
        }
        bytes += info.size();
        items.push(info);
    }
    Ok(Page { items, next: listed.next })
}
