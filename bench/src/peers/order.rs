//! How the hand-written queues keep and deduplicate an order of `checkout`.

use std::cell::Cell;
use std::collections::BTreeMap;

use anyhow::Result;
use laterq_loadgen::{ORDER_TAG, Outgoing, is_order_intact, order_headers};
use serde::{Deserialize, Serialize};

/// laterq's default `dedup_window`.
pub const DEDUP_WINDOW_MS: i64 = 3_600_000;

/// The first line of a stored value. The body follows it.
#[derive(Serialize, Deserialize)]
struct Head<'a> {
    tag: &'a str,
    headers: BTreeMap<&'a str, &'a str>,
}

/// Ids like those of laterq's clients: 32 random digits and a counter.
pub struct DedupIds {
    prefix: String,
    count: Cell<u64>,
}

impl DedupIds {
    pub fn new() -> Self {
        Self { prefix: format!("{:032x}", fastrand::u128(..)), count: Cell::new(0) }
    }

    pub fn next(&self) -> String {
        format!("{}{:x}", self.prefix, self.count.replace(self.count.get() + 1))
    }
}

/// The tag, the headers and the body as one value.
pub fn pack(order: &Outgoing<'_>) -> Result<Vec<u8>> {
    let headers = order_headers(order.key);
    let headers = headers.iter().map(|(name, value)| (*name, value.as_str())).collect();
    let head = serde_json::to_vec(&Head { tag: ORDER_TAG, headers })?;
    Ok([&head, order.body].join(&b'\n'))
}

/// The body, or nothing if the rest is not as it was sent.
pub fn unpack<'a>(key: &[u8], value: &'a [u8]) -> &'a [u8] {
    let mut parts = value.splitn(2, |&byte| byte == b'\n');
    let head = parts.next().and_then(|head| serde_json::from_slice::<Head>(head).ok());
    let is_intact = head.is_some_and(|head| {
        is_order_intact(key, Some(head.tag), |name| head.headers.get(name).copied())
    });
    parts.next().filter(|_| is_intact).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use laterq_loadgen::Key;

    use super::*;

    #[test]
    fn a_packed_order_gives_back_its_body_only_under_its_own_key() {
        let order = Outgoing { key: Key::of(1), body: b"{\n}", due_ms: 0 };
        let value = pack(&order).unwrap();
        assert_eq!(unpack(Key::of(1).as_bytes(), &value), order.body);
        assert_eq!(unpack(Key::of(2).as_bytes(), &value), b"");
        assert_eq!(unpack(Key::of(1).as_bytes(), order.body), b"");
    }
}
