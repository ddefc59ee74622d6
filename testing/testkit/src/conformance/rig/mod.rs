//! A store under test, with shorthand for the calls on its topic [`TOPIC`].
//!
//! The store's clock keeps running, so cases count in hours, which no slow machine uses up.

mod consumer;
mod transfer;
mod values;

use std::sync::Arc;

use laterq_core::*;
use parking_lot::Mutex;

use super::fixture::{Fixture, MakeFixture};
pub use crate::support::*;
pub use crate::wakes::{Sleeper, Wakes};
pub use consumer::*;
pub use transfer::*;
pub use values::*;

pub const TOPIC: &str = "orders";

const LONG_RETENTION: i64 = 10_000 * DAY;

pub struct Rig {
    pub wakes: Wakes,
    make_fixture: MakeFixture,
    /// Declared before the fixture, so that it lets go of the data first.
    store: Mutex<Option<Arc<dyn Store>>>,
    fixture: Box<dyn Fixture>,
}

impl Rig {
    /// Opens a fresh store that has [`TOPIC`], with a retention that no case outlasts.
    pub(super) async fn new(make_fixture: MakeFixture) -> Self {
        let (wakes, store) = Default::default();
        let rig = Self { wakes, make_fixture, store, fixture: make_fixture() };
        rig.open().await;
        rig.set_retention(LONG_RETENTION).await;
        rig
    }

    pub(super) fn store(&self) -> Arc<dyn Store> {
        self.store.lock().clone().expect("an open store")
    }

    pub(super) fn fresh_fixture(&self) -> Box<dyn Fixture> {
        (self.make_fixture)()
    }

    pub(super) fn crowd(&self) -> usize {
        self.fixture.crowd()
    }

    pub(super) fn shards(&self) -> usize {
        self.fixture.shards()
    }

    pub(super) async fn restart(&self) {
        self.store().close().await.unwrap();
        self.crash().await;
    }

    /// Drops the store without closing it, and opens it again.
    pub(super) async fn crash(&self) {
        self.store.lock().take();
        self.open().await;
    }

    pub(super) fn now(&self) -> Millis {
        self.store().now().millis()
    }

    pub(super) async fn advance(&self, by_ms: i64) {
        self.store().move_clock(ClockMove::Advance { by_ms }).await.unwrap();
    }

    pub(super) async fn set_clock(&self, at: Millis) {
        self.store().move_clock(ClockMove::Set(at)).await.unwrap();
    }

    pub(super) async fn put_clock_back(&self, by_ms: i64) {
        self.set_clock(self.now() - by_ms).await;
    }

    pub(super) async fn set_retention(&self, retention_ms: i64) {
        let settings =
            TopicSettings { retention_ms, dedup_window_ms: DEDUP_WINDOW, transfer: None };
        self.store().put_topic(TOPIC, settings).await.unwrap();
    }

    /// A text message that falls due after `delay_ms`, or fell due before now if that is negative.
    pub(super) fn draft(&self, text: &str, delay_ms: i64) -> NewMessage {
        let created_at = self.now();
        let content = Content { body: Body::text(text), ..Default::default() };
        NewMessage { content, created_at, due_at: created_at + delay_ms, ..Default::default() }
    }

    pub(super) async fn publish(&self, message: NewMessage) -> Published {
        only(self.publish_all([message]).await)
    }

    pub(super) async fn publish_all(
        &self,
        messages: impl IntoIterator<Item = NewMessage>,
    ) -> Vec<Published> {
        let messages: Vec<_> = messages.into_iter().collect();
        let count = messages.len();
        let answers = self.store().publish(TOPIC, messages, false).await.unwrap();
        assert_eq!(answers.len(), count, "one answer for each message");
        answers
    }

    /// Publishes a message for each text, due at once.
    pub(super) async fn publish_due(&self, texts: &[&str]) -> Vec<Published> {
        self.publish_all(texts.iter().map(|text| self.draft(text, 0))).await
    }

    pub(super) async fn trace(&self, id: &str) -> Traced {
        self.store().message(TOPIC, id).await.unwrap()
    }

    /// The history that a user is shown, without its times.
    pub(super) async fn history(&self, id: &str) -> Vec<String> {
        let Traced { message, events, .. } = self.trace(id).await;
        message.history(events).iter().map(told).collect()
    }

    pub(super) async fn is_gone(&self, id: &str) -> bool {
        match self.store().message(TOPIC, id).await {
            Err(error) if error.kind == ErrorKind::NotFound => true,
            found => found.map(|_| false).unwrap(),
        }
    }

    /// Uses small pages, so that every listing also tests the cursors.
    pub(super) async fn list(&self, filter: MessageFilter) -> Vec<Listed> {
        let store = self.store();
        all_pages(3, async |page| store.messages(TOPIC, &filter, page).await).await.unwrap()
    }

    pub(super) async fn listed_texts(&self, filter: MessageFilter) -> Vec<String> {
        texts(&self.list(filter).await)
    }

    pub(super) async fn scheduled(&self) -> u64 {
        self.store().topic(TOPIC).await.unwrap().scheduled
    }

    /// The forecast from the start of the current minute.
    pub(super) async fn forecast(&self, step_ms: i64, count: usize) -> Vec<u64> {
        let buckets = Buckets { from: self.now() / MINUTE * MINUTE, step_ms, count };
        self.store().forecast(TOPIC, buckets).await.unwrap()
    }

    pub(super) async fn change(
        &self,
        selection: Selection,
        action: ChangeAction,
        by: Option<&str>,
    ) -> ChangeReport {
        self.store().change(TOPIC, &selection, action, by).await.unwrap()
    }

    pub(super) async fn cancel(&self, selection: Selection) -> ChangeReport {
        self.store().cancel(TOPIC, &selection, false).await.unwrap()
    }

    pub(super) async fn force_cancel(&self, selection: Selection) -> ChangeReport {
        self.store().cancel(TOPIC, &selection, true).await.unwrap()
    }

    pub(super) async fn reschedule(&self, selection: Selection, due_at: Millis) -> ChangeReport {
        self.store().reschedule(TOPIC, &selection, due_at).await.unwrap()
    }

    /// Creates the group `workers` with the [`plain`] settings.
    pub(super) async fn workers(&self) -> Consumer<'_> {
        self.group("workers", plain()).await
    }

    pub(super) async fn group(&self, name: &'static str, settings: GroupSettings) -> Consumer<'_> {
        let consumer = Consumer::new(self, name);
        consumer.put(settings).await;
        consumer
    }

    async fn open(&self) {
        let store = self.fixture.open(true).await;
        self.wakes.listen_to(&*store);
        *self.store.lock() = Some(store);
    }
}
