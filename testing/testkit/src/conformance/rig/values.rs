//! Arguments for the store's calls, and views of its replies.

use std::fmt::Debug;

use laterq_core::*;

use crate::support::{DAY, HOUR};

pub const LEASE: i64 = 10 * HOUR;
pub const BACKOFF: i64 = 2 * HOUR;
pub const DEDUP_WINDOW: i64 = DAY;
/// Longer than any lease, backoff or delay of a case.
pub const AGES: i64 = 100 * DAY;

/// Three attempts, [`BACKOFF`] apart, under a lease of [`LEASE`].
pub fn plain() -> GroupSettings {
    GroupSettings {
        lease_ms: LEASE,
        max_attempts: 3,
        backoff_ms: vec![BACKOFF],
        jitter: 0.0,
        ..Default::default()
    }
}

pub fn ordered() -> GroupSettings {
    GroupSettings { ordered: true, ..plain() }
}

pub fn tagged(tags: &[&str]) -> GroupSettings {
    GroupSettings { tags: Some(owned(tags)), ..plain() }
}

pub fn starting(start: Start) -> GroupSettings {
    GroupSettings { start, ..plain() }
}

pub fn request(max: usize) -> Receive {
    Receive::up_to(max)
}

pub fn nack() -> Settlement {
    Settlement::Nack { error: None, delay_ms: None, dead: false }
}

pub fn nack_with(error: &str) -> Settlement {
    Settlement::Nack { error: Some(error.into()), delay_ms: None, dead: false }
}

pub fn nack_for(delay_ms: i64) -> Settlement {
    Settlement::Nack { error: None, delay_ms: Some(delay_ms), dead: false }
}

pub fn reject() -> Settlement {
    Settlement::Nack { error: None, delay_ms: None, dead: true }
}

pub fn keys(keys: &[&str]) -> Selection {
    Selection { by: SelectBy::Keys(owned(keys)), tag: None }
}

pub fn ids(ids: &[&str]) -> Selection {
    Selection { by: SelectBy::Ids(owned(ids)), tag: None }
}

pub fn all_dead() -> DeadSelection {
    DeadSelection::All(DeadFilter::default())
}

pub fn dead_ids(ids: &[&str]) -> DeadSelection {
    DeadSelection::Ids(owned(ids))
}

pub fn everything() -> MessageFilter {
    MessageFilter::default()
}

pub fn with_key(key: &str) -> MessageFilter {
    MessageFilter { key: Some(key.into()), ..everything() }
}

pub fn in_state(state: MessageState) -> MessageFilter {
    MessageFilter { state: Some(state), ..everything() }
}

pub trait Draft {
    fn key(self, key: &str) -> Self;
    fn tag(self, tag: &str) -> Self;
    fn order_key(self, order_key: &str) -> Self;
    fn tenant(self, tenant: &str) -> Self;
    fn priority(self, priority: u8) -> Self;
    fn due(self, due_at: Millis) -> Self;
    fn max_wait(self, wait_ms: i64) -> Self;
    fn keep(self) -> Self;
    fn replace(self) -> Self;
    fn dedup(self, dedup_id: &str) -> Self;
    fn expires_after(self, after_ms: i64) -> Self;
}

impl Draft for NewMessage {
    fn key(self, key: &str) -> Self {
        Self { content: Content { key: Some(key.into()), ..self.content }, ..self }
    }

    fn tag(self, tag: &str) -> Self {
        Self { content: Content { tag: Some(tag.into()), ..self.content }, ..self }
    }

    fn order_key(self, order_key: &str) -> Self {
        Self { content: Content { order_key: Some(order_key.into()), ..self.content }, ..self }
    }

    fn tenant(self, tenant: &str) -> Self {
        Self { content: Content { tenant: Some(tenant.into()), ..self.content }, ..self }
    }

    fn priority(self, priority: u8) -> Self {
        Self { content: Content { priority, ..self.content }, ..self }
    }

    fn max_wait(self, wait_ms: i64) -> Self {
        Self { max_wait_ms: Some(wait_ms), ..self }
    }

    fn due(self, due_at: Millis) -> Self {
        Self { due_at, ..self }
    }

    fn keep(self) -> Self {
        Self { if_exists: IfExists::Keep, ..self }
    }

    fn replace(self) -> Self {
        Self { if_exists: IfExists::Replace, ..self }
    }

    fn dedup(self, dedup_id: &str) -> Self {
        Self { dedup_id: Some(dedup_id.into()), ..self }
    }

    fn expires_after(self, after_ms: i64) -> Self {
        Self { expires_after_ms: Some(after_ms), ..self }
    }
}

pub trait HasMessage {
    fn message(&self) -> &Message;

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.message().content.body.bytes).into_owned()
    }
}

impl HasMessage for Delivery {
    fn message(&self) -> &Message {
        &self.message
    }
}

impl HasMessage for Listed {
    fn message(&self) -> &Message {
        &self.message
    }
}

impl HasMessage for DeadLetter {
    fn message(&self) -> &Message {
        &self.message
    }
}

pub fn texts(items: &[impl HasMessage]) -> Vec<String> {
    items.iter().map(HasMessage::text).collect()
}

pub fn sorted(mut texts: Vec<String>) -> Vec<String> {
    texts.sort();
    texts
}

/// Such as `nacked in workers #1 by shop: busy`.
pub fn told(Event { kind, by, group, attempt, error, .. }: &Event) -> String {
    let attempt = attempt.map(|attempt| attempt.to_string());
    let parts = [(" in ", group), (" #", &attempt), (" by ", by), (": ", error)];
    let parts = parts.iter().filter_map(|(lead, part)| Some(format!("{lead}{}", part.as_ref()?)));
    format!("{}{}", kind.word(), parts.collect::<String>())
}

pub fn outcomes(report: &ChangeReport) -> Vec<ChangeOutcome> {
    report.messages.iter().map(|change| change.outcome).collect()
}

#[track_caller]
pub fn only<T: Debug>(items: Vec<T>) -> T {
    let [item] = exactly(items);
    item
}

#[track_caller]
pub fn exactly<T: Debug, const N: usize>(items: Vec<T>) -> [T; N] {
    match items.try_into() {
        Ok(items) => items,
        Err(items) => panic!("expected {N} items, got {items:#?}"),
    }
}

#[track_caller]
pub fn assert_fails<T: Debug>(result: Result<T>, kind: ErrorKind) {
    assert!(matches!(&result, Err(error) if error.kind == kind), "expected {kind:?}: {result:?}");
}

#[track_caller]
pub fn assert_not_found<T: Debug>(result: Result<T>) {
    assert_fails(result, ErrorKind::NotFound);
}

#[track_caller]
pub fn assert_between(value: i64, lowest: i64, highest: i64) {
    assert!((lowest..=highest).contains(&value), "{value} is outside {lowest}..={highest}");
}

fn owned(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.to_owned()).collect()
}
