//! Small things that the conformance suite and the property test share.

use laterq_core::*;

pub const SECOND: i64 = 1_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

/// More calls than this without progress would keep a server from ever idling.
const MOST_IDLE_CALLS: usize = 10_000;

/// Follows a list's cursors to its end, in pages of `limit`.
pub async fn all_pages<T>(
    limit: usize,
    fetch: impl AsyncFn(&PageRequest) -> Result<Page<T>>,
) -> Result<Vec<T>> {
    let (mut items, mut request) = (Vec::new(), PageRequest::first(limit));
    for _ in 0..MOST_IDLE_CALLS {
        let page = fetch(&request).await?;
        assert!(page.items.len() <= limit, "{} items in a page of {limit}", page.items.len());
        items.extend(page.items);
        let Some(next) = page.next else { return Ok(items) };
        assert_url_safe(&next);
        request.cursor = Some(next);
    }
    panic!("the list never ends; its last cursor is {:?}", request.cursor);
}

/// Receives, and asks again while the store only stopped to bound its work.
pub async fn receive_through(
    store: &dyn Store,
    topic: &str,
    group: &str,
    request: Receive,
) -> Result<Received> {
    for _ in 0..MOST_IDLE_CALLS {
        let received = store.receive(topic, group, request).await?;
        if !received.deliveries.is_empty()
            || received.needs_room.is_some()
            || received.next_at.is_none_or(|at| at > store.now().millis())
        {
            return Ok(received);
        }
    }
    panic!("receive on {topic}/{group} stays empty with a `next_at` in the past");
}

/// Runs upkeep until it has nothing to do now, and returns when it wants to run again.
pub async fn upkeep_through(store: &dyn Store) -> Result<Option<Millis>> {
    for _ in 0..MOST_IDLE_CALLS {
        let next_at = store.upkeep().await?;
        if next_at.is_none_or(|at| at > store.now().millis()) {
            return Ok(next_at);
        }
    }
    panic!("upkeep keeps asking to be called at once");
}

pub fn assert_url_safe(text: &str) {
    let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
    assert!(!text.is_empty() && text.bytes().all(is_safe), "{text:?} is not URL-safe");
}

/// Reads a seed, or a number of seeds, from the environment.
pub fn seed_variable(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}")))
}
