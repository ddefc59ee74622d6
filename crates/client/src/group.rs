use std::sync::Arc;
use std::time::Duration;

use laterq_api as api;
use laterq_core::{MAX_WAIT_MS, parse_duration};

use crate::builder::strings;
use crate::condition::edit;
use crate::outbox::Outbox;
use crate::time::span_text;
use crate::transport::Route;
use crate::{
    Condition, DeadFilter, DeadLetter, DeadSelection, DeadSummary, Delivery, GroupInfo,
    GroupSettings, Nack, Pages, Position, Preview, Receive, Result, RotatedSecret, Settled, Span,
    Tenant, Worker,
};

/// A handle on a consumer group, from [`Topic::group`](crate::Topic::group). Clones are cheap.
#[derive(Debug, Clone)]
pub struct Group {
    route: Arc<Route>,
    outbox: Arc<Outbox>,
}

impl Group {
    /// A worker that runs a handler for each of this group's messages.
    pub fn worker(&self) -> Worker {
        Worker::new(self.clone())
    }

    /// Leases messages as soon as any are due, or gives none after the wait.
    pub async fn receive(&self, receive: Receive) -> Result<Vec<Delivery>> {
        let asked = receive.0.wait.as_deref().and_then(|wait| parse_duration("wait", wait).ok());
        let wait_ms = asked.unwrap_or(MAX_WAIT_MS).clamp(0, MAX_WAIT_MS).unsigned_abs();
        let route = self.route.join("receive").held_for(Duration::from_millis(wait_ms));
        Ok(route.post::<api::Received>(&receive.0).await?.messages)
    }

    /// Finishes deliveries for this group. Concurrent calls with one receipt each share requests.
    pub async fn ack(
        &self,
        receipts: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Settled> {
        self.outbox.ack(&self.route, strings(receipts)).await
    }

    /// Fails deliveries: they are retried, or become dead letters after the last attempt.
    pub async fn nack(
        &self,
        receipts: impl IntoIterator<Item = impl AsRef<str>>,
        nack: Nack,
    ) -> Result<Settled> {
        self.route.join("nack").post(&api::Nack { receipts: strings(receipts), ..nack.0 }).await
    }

    /// Hands deliveries back until after `delay`, spending no attempt.
    pub async fn snooze(
        &self,
        receipts: impl IntoIterator<Item = impl AsRef<str>>,
        delay: impl Into<Span>,
    ) -> Result<Settled> {
        let snooze = api::Snooze { receipts: strings(receipts), delay: Some(span_text(delay)) };
        self.route.join("snooze").post(&snooze).await
    }

    /// Makes leases last for `lease` from now. The receipts stay good.
    ///
    /// One is reported `stale` once its attempt has reached the group's `timeout`.
    pub async fn extend(
        &self,
        receipts: impl IntoIterator<Item = impl AsRef<str>>,
        lease: impl Into<Span>,
    ) -> Result<Settled> {
        let extend = api::Extend { receipts: strings(receipts), lease: Some(span_text(lease)) };
        self.route.join("extend").post(&extend).await
    }

    /// Lists the messages that this group gave up on.
    pub fn dead_letters(&self, filter: DeadFilter) -> Pages<DeadLetter> {
        Pages::new(self.route.join("dead").query(&filter.0))
    }

    /// Counts dead letters by their error.
    pub async fn dead_summary(&self, filter: DeadFilter) -> Result<DeadSummary> {
        let query = api::DeadSummaryQuery::from(filter.0);
        self.route.join("dead-summary").query(&query).without_timeout().get().await
    }

    /// Starts dead letters again at attempt 1, and counts them.
    pub async fn redrive(&self, selection: DeadSelection) -> Result<u64> {
        self.redrive_with(selection, None).await
    }

    /// Like [`redrive`](Self::redrive), but each comes back after a random part of `spread`.
    pub async fn redrive_spread(
        &self,
        selection: DeadSelection,
        spread: impl Into<Span>,
    ) -> Result<u64> {
        self.redrive_with(selection, Some(span_text(spread))).await
    }

    /// Removes dead letters, and counts them.
    pub async fn discard(&self, selection: DeadSelection) -> Result<u64> {
        Ok(self
            .resolve_route("discard", &selection)
            .post::<api::Resolved>(&selection.0)
            .await?
            .done)
    }

    /// Replays what is retained, or skips a backlog. Leases and retries are dropped.
    pub async fn seek(&self, to: Position) -> Result<GroupInfo> {
        self.route.join("seek").post(&api::Seek { to: to.into() }).await
    }

    /// Stops handing out messages.
    pub async fn pause(&self) -> Result<GroupInfo> {
        self.route.join("pause").post(&serde_json::Map::new()).await
    }

    /// Ends a pause.
    pub async fn resume(&self) -> Result<GroupInfo> {
        self.route.join("resume").post(&serde_json::Map::new()).await
    }

    /// The group's settings and counts.
    pub async fn info(&self) -> Result<GroupInfo> {
        self.route.get().await
    }

    /// Up to `limit` tenants, those with the most ready messages first.
    pub async fn tenants(&self, limit: usize) -> Result<Vec<Tenant>> {
        let route = self.route.join("tenants").query(&api::TenantQuery { limit: Some(limit) });
        Ok(route.without_timeout().get::<api::TenantList>().await?.tenants)
    }

    /// Gives the webhook a new secret. For the `overlap`, requests are signed with the old one too.
    pub async fn rotate_secret(&self, overlap: impl Into<Span>) -> Result<RotatedSecret> {
        let rotate = api::RotateSecret { overlap: Some(span_text(overlap)) };
        self.route.join("rotate-secret").post(&rotate).await
    }

    /// Creates the group, or replaces all its settings.
    pub async fn put(&self, settings: GroupSettings) -> Result<GroupInfo> {
        self.route.put(&settings.0).await
    }

    /// Removes the group with its progress and dead letters. Only a [`put`](Self::put) brings it back.
    pub async fn delete(&self) -> Result<()> {
        self.route.delete().await
    }

    /// Changes the settings that `change` sets, and creates the group if it is missing. If someone
    /// else changes them meanwhile, `change` is called again, so neither change is lost.
    pub async fn edit(
        &self,
        mut change: impl FnMut(GroupSettings) -> GroupSettings,
    ) -> Result<GroupInfo> {
        edit(&self.route, |stored| change(GroupSettings(stored)).0).await
    }

    /// Like [`info`](Self::info), with the ETag for a [`Condition`].
    pub async fn info_with_etag(&self) -> Result<(GroupInfo, String)> {
        self.route.get_with_etag().await
    }

    /// Like [`put`](Self::put), on a condition.
    pub async fn put_if(&self, settings: GroupSettings, condition: Condition) -> Result<GroupInfo> {
        self.route.only_if(condition).put(&settings.0).await
    }

    /// Checks `settings` as [`put`](Self::put) would, and says what they would change.
    pub async fn preview(&self, settings: GroupSettings) -> Result<Preview> {
        self.route.join("preview").post(&settings.0).await
    }

    /// Like [`delete`](Self::delete), on a condition.
    pub async fn delete_if(&self, condition: Condition) -> Result<()> {
        self.route.only_if(condition).delete().await
    }

    pub(crate) fn new(route: Route, outbox: Arc<Outbox>) -> Self {
        Self { route: Arc::new(route), outbox }
    }

    async fn redrive_with(&self, selection: DeadSelection, spread: Option<String>) -> Result<u64> {
        let route = self.resolve_route("redrive", &selection);
        let redrive = api::Redrive { spread, ..selection.0.into() };
        Ok(route.post::<api::Resolved>(&redrive).await?.done)
    }

    fn resolve_route(&self, call: &str, selection: &DeadSelection) -> Route {
        let route = self.route.join(call);
        if selection.0.ids.is_none() { route.without_timeout() } else { route }
    }
}
