//! Which of a client's calls share requests, and which are repeated.

use std::fmt::{self, Write};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use laterq_api::{self as api, Publish};

use crate::batches::{Acks, Cancels, KeyCancels, Options, Reschedules, Sends};
use crate::gather::{Gatherer, Kind};
use crate::retry::persist;
use crate::transport::Route;
use crate::{
    CancelReport, Error, IfExists, Message, PublishOutcome, Published, RescheduleReport, Result,
    Settled,
};

/// Beside its body, a message with a key, a tag, a few headers and a `dedup_id` fits in this.
const FIELD_BYTES: usize = 320;

pub(crate) struct Outbox {
    sends: Arc<Gatherer<Sends>>,
    key_cancels: Arc<Gatherer<KeyCancels>>,
    cancels: Arc<Gatherer<Cancels>>,
    reschedules: Arc<Gatherer<Reschedules>>,
    acks: Arc<Gatherer<Acks>>,
    retry_for: Duration,
    dedup_prefix: String,
    dedup_count: AtomicU64,
}

impl Outbox {
    pub fn new(retry_for: Duration, timeout: Duration) -> Arc<Self> {
        // Its keys come from the operating system.
        let random = RandomState::new();
        Arc::new(Self {
            sends: Gatherer::new(retry_for, timeout),
            key_cancels: Gatherer::new(retry_for, timeout),
            // A repeat of these would not get the answer of the first try.
            cancels: Gatherer::new(Duration::ZERO, timeout),
            reschedules: Gatherer::new(Duration::ZERO, timeout),
            acks: Gatherer::new(Duration::ZERO, timeout),
            retry_for,
            dedup_prefix: format!("{:016x}{:016x}", random.hash_one(0), random.hash_one(1)),
            dedup_count: AtomicU64::new(0),
        })
    }

    pub async fn send(&self, topic: &Arc<Route>, message: Message) -> Result<Published> {
        let mut message = message.0;
        let creates = self.identify(&mut message);
        let body_bytes = message.body.as_ref().map_or(0, |body| body.get().len());
        let mut json = Vec::with_capacity(body_bytes + FIELD_BYTES);
        serde_json::to_writer(&mut json, &message).map_err(Error::invalid)?;
        drop(message);
        Ok(own_repeat_as_created(self.sends.call(topic, Sends, json).await?, creates))
    }

    /// The caller's own batch is one request, which stands or falls whole.
    pub async fn send_batch(&self, topic: &Route, messages: &[Message]) -> Result<Vec<Published>> {
        let route = topic.join(Sends::ACTION).retried_for(self.retry_for);
        let messages = messages.iter().map(|message| &message.0);
        if self.retry_for.is_zero() {
            let messages: Vec<_> = messages.collect();
            return route.post(&messages).await;
        }
        let mut messages: Vec<_> = messages.cloned().collect();
        let creates: Vec<_> = messages.iter_mut().map(|message| self.identify(message)).collect();
        let published: Vec<Published> =
            persist(self.retry_for, Error::is_retryable, || route.post(&messages)).await?;
        let pairs = published.into_iter().zip(creates);
        Ok(pairs.map(|(published, creates)| own_repeat_as_created(published, creates)).collect())
    }

    pub async fn cancel_key(
        &self,
        topic: &Arc<Route>,
        key: String,
        tag: Option<String>,
    ) -> Result<bool> {
        self.key_cancels.call(topic, KeyCancels { tag }, key).await
    }

    pub async fn cancel(
        &self,
        topic: &Arc<Route>,
        mut cancel: api::Cancel,
    ) -> Result<CancelReport> {
        match take_lone_id(&mut cancel.ids, cancel.dry_run) {
            Some(id) => self.cancels.call(topic, Cancels(Options::of(&cancel)?), id).await,
            None => alone::<Cancels>(topic, cancel.r#where.as_ref()).post(&cancel).await,
        }
    }

    pub async fn reschedule(
        &self,
        topic: &Arc<Route>,
        mut change: api::Reschedule,
    ) -> Result<RescheduleReport> {
        // A shift cannot be repeated, so it shares no other call's fate.
        if change.shift.is_none()
            && let Some(id) = take_lone_id(&mut change.ids, change.dry_run)
        {
            return self.reschedules.call(topic, Reschedules(Options::of(&change)?), id).await;
        }
        alone::<Reschedules>(topic, change.r#where.as_ref()).post(&change).await
    }

    pub async fn ack(&self, group: &Arc<Route>, receipts: Vec<String>) -> Result<Settled> {
        match <[_; 1]>::try_from(receipts) {
            Ok([receipt]) => self.acks.call(group, Acks, receipt).await,
            Err(receipts) => group.join(Acks::ACTION).post(&api::Ack { receipts }).await,
        }
    }

    /// Makes a message safe to repeat. True if a `duplicate` can then only mean `created`.
    fn identify(&self, message: &mut Publish) -> bool {
        if self.retry_for.is_zero() || message.dedup_id.is_some() {
            return false;
        }
        let id = message.dedup_id.insert(String::with_capacity(self.dedup_prefix.len() + 16));
        _ = write!(
            id,
            "{}{:x}",
            self.dedup_prefix,
            self.dedup_count.fetch_add(1, Ordering::Relaxed)
        );
        matches!(message.if_exists, None | Some(IfExists::Add))
    }
}

/// Leaves out the messages.
impl fmt::Debug for Outbox {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Outbox").field("retry_for", &self.retry_for).finish_non_exhaustive()
    }
}

/// A shared report is split by the messages that it lists. Keys can match more than that, a dry run
/// lists none, and an id is listed only as the server writes it.
fn take_lone_id(ids: &mut Option<Vec<String>>, dry_run: Option<bool>) -> Option<String> {
    let is_plain = |id: &str| {
        id.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_' | b'-'))
    };
    ids.take_if(|ids| dry_run != Some(true) && matches!(&ids[..], [id] if is_plain(id)))?.pop()
}

fn alone<K: Kind>(topic: &Route, conditions: Option<&api::Where>) -> Route {
    let route = topic.join(K::ACTION);
    if conditions.is_some() { route.without_timeout() } else { route }
}

fn own_repeat_as_created(mut published: Published, creates: bool) -> Published {
    if creates && published.outcome == PublishOutcome::Duplicate {
        published.outcome = PublishOutcome::Created;
    }
    published
}
