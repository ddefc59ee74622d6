use std::sync::Arc;

use laterq_api as api;
use laterq_core::excerpt;

use crate::condition::edit;
use crate::outbox::Outbox;
use crate::time::span_text;
use crate::transport::Route;
use crate::{
    Bucket, CancelReport, Condition, Due, Error, Group, Message, MessageFilter, Pages, Preview,
    Published, RescheduleReport, Result, Schedule, ScheduleInfo, Selection, Span, StoredMessage,
    TopicInfo, TopicSettings, Transfer,
};

/// A handle on a topic, from [`Client::topic`](crate::Client::topic). Clones are cheap.
#[derive(Debug, Clone)]
pub struct Topic {
    route: Arc<Route>,
    outbox: Arc<Outbox>,
}

impl Topic {
    /// Publishes a message. It is durable when this returns.
    ///
    /// It leaves at once, unless a send of this client to this topic is under way. Those that
    /// gather meanwhile share the next request, and each gets its own answer or refusal.
    pub async fn send(&self, message: Message) -> Result<Published> {
        self.outbox.send(&self.route, message).await
    }

    /// Publishes up to 1,000 messages in one request, and answers for each, in order.
    /// One invalid message refuses them all.
    pub async fn send_batch(&self, messages: &[Message]) -> Result<Vec<Published>> {
        if messages.is_empty() {
            return Ok(Vec::new());
        }
        self.outbox.send_batch(&self.route, messages).await
    }

    /// Lists messages in due order.
    pub fn messages(&self, filter: MessageFilter) -> Pages<StoredMessage> {
        Pages::new(self.route.join("messages").query(&filter.0))
    }

    /// One message, and how far each group has come with it.
    pub async fn message(&self, id: impl AsRef<str>) -> Result<StoredMessage> {
        let id = id.as_ref();
        // A URL would drop these, and name the list instead.
        if id.bytes().all(|byte| byte == b'.' || byte.is_ascii_whitespace()) {
            return Err(Error::invalid(format!("id: {} is not a message's id", excerpt(id))));
        }
        self.route.join("messages").join(id).get().await
    }

    /// Cancels the scheduled messages with a key, and with the tag if one is given. True if that
    /// came in time, which means that none of them was already due.
    ///
    /// Concurrent calls share requests. As a repeat gives the same answer, a call is repeated like
    /// a send.
    pub async fn cancel_key(&self, key: impl Into<String>, tag: Option<&str>) -> Result<bool> {
        self.outbox.cancel_key(&self.route, key.into(), tag.map(str::to_owned)).await
    }

    /// Cancels scheduled messages. Those already due are reported `too_late`, and stay.
    ///
    /// Concurrent calls that each name one id share requests. For one key, that takes
    /// [`cancel_key`](Self::cancel_key).
    pub async fn cancel(&self, selection: Selection) -> Result<CancelReport> {
        self.outbox.cancel(&self.route, selection.0).await
    }

    /// Cancels scheduled messages and removes due ones, which are still reported `too_late`.
    pub async fn force_cancel(&self, selection: Selection) -> Result<CancelReport> {
        self.outbox.cancel(&self.route, api::Cancel { force: Some(true), ..selection.0 }).await
    }

    /// Moves scheduled messages to another due time. Concurrent calls that each name one id, and
    /// the same due time, share requests.
    pub async fn reschedule(&self, selection: Selection, due: Due) -> Result<RescheduleReport> {
        let api::Cancel { keys, ids, r#where, tag, dry_run, .. } = selection.0;
        let change = api::Reschedule { keys, ids, r#where, tag, dry_run, ..due.0 };
        self.outbox.reschedule(&self.route, change).await
    }

    /// A handle on one of this topic's groups, which need not exist yet.
    pub fn group(&self, name: impl AsRef<str>) -> Group {
        Group::new(self.route.join("groups").join_name("group", name.as_ref()), self.outbox.clone())
    }

    /// The topic's settings and counts.
    pub async fn info(&self) -> Result<TopicInfo> {
        self.route.get().await
    }

    /// Creates the topic, or replaces all its settings.
    pub async fn put(&self, settings: TopicSettings) -> Result<TopicInfo> {
        self.route.put(&settings.0).await
    }

    /// Removes the topic with its messages, groups and schedules.
    pub async fn delete(&self) -> Result<()> {
        self.route.delete().await
    }

    /// Changes the settings that `change` sets, and creates the topic if it is missing. If someone
    /// else changes them meanwhile, `change` is called again, so neither change is lost.
    pub async fn edit(
        &self,
        mut change: impl FnMut(TopicSettings) -> TopicSettings,
    ) -> Result<TopicInfo> {
        edit(&self.route, |stored| change(TopicSettings(stored)).0).await
    }

    /// Like [`info`](Self::info), with the ETag for a [`Condition`].
    pub async fn info_with_etag(&self) -> Result<(TopicInfo, String)> {
        self.route.get_with_etag().await
    }

    /// Like [`put`](Self::put), on a condition.
    pub async fn put_if(&self, settings: TopicSettings, condition: Condition) -> Result<TopicInfo> {
        self.route.only_if(condition).put(&settings.0).await
    }

    /// Checks `settings` as [`put`](Self::put) would, and says what they would change.
    pub async fn preview(&self, settings: TopicSettings) -> Result<Preview> {
        self.route.join("preview").post(&settings.0).await
    }

    /// Like [`delete`](Self::delete), on a condition.
    pub async fn delete_if(&self, condition: Condition) -> Result<()> {
        self.route.only_if(condition).delete().await
    }

    /// Counts what falls due in each `step`, a whole number of minutes, of the coming `span`.
    pub async fn forecast(
        &self,
        span: impl Into<Span>,
        step: impl Into<Span>,
    ) -> Result<Vec<Bucket>> {
        let query = api::ForecastQuery { span: Some(span_text(span)), step: Some(span_text(step)) };
        Ok(self.route.join("forecast").query(&query).get::<api::Forecast>().await?.buckets)
    }

    /// Creates a recurring schedule, or replaces it. Repeating the same call changes nothing.
    pub async fn put_schedule(
        &self,
        name: impl AsRef<str>,
        schedule: Schedule,
    ) -> Result<ScheduleInfo> {
        self.schedule_route(name.as_ref()).put(&schedule.0).await
    }

    /// A schedule's settings and next ticks.
    pub async fn schedule(&self, name: impl AsRef<str>) -> Result<ScheduleInfo> {
        self.schedule_route(name.as_ref()).get().await
    }

    /// The topic's schedules, by name.
    pub fn schedules(&self) -> Pages<ScheduleInfo> {
        Pages::new(self.route.join("schedules"))
    }

    /// Removes a schedule. What it has published stays.
    pub async fn delete_schedule(&self, name: impl AsRef<str>) -> Result<()> {
        self.schedule_route(name.as_ref()).delete().await
    }

    /// Like [`edit`](Self::edit), for a schedule. A missing one starts with nothing set.
    pub async fn edit_schedule(
        &self,
        name: impl AsRef<str>,
        mut change: impl FnMut(Schedule) -> Schedule,
    ) -> Result<ScheduleInfo> {
        edit(&self.schedule_route(name.as_ref()), |stored| change(Schedule(stored)).0).await
    }

    /// Like [`schedule`](Self::schedule), with the ETag for a [`Condition`].
    pub async fn schedule_with_etag(
        &self,
        name: impl AsRef<str>,
    ) -> Result<(ScheduleInfo, String)> {
        self.schedule_route(name.as_ref()).get_with_etag().await
    }

    /// Like [`put_schedule`](Self::put_schedule), on a condition.
    pub async fn put_schedule_if(
        &self,
        name: impl AsRef<str>,
        schedule: Schedule,
        condition: Condition,
    ) -> Result<ScheduleInfo> {
        self.schedule_route(name.as_ref()).only_if(condition).put(&schedule.0).await
    }

    /// Like [`preview`](Self::preview), for a schedule.
    pub async fn preview_schedule(
        &self,
        name: impl AsRef<str>,
        schedule: Schedule,
    ) -> Result<Preview> {
        self.schedule_route(name.as_ref()).join("preview").post(&schedule.0).await
    }

    /// Like [`delete_schedule`](Self::delete_schedule), on a condition.
    pub async fn delete_schedule_if(
        &self,
        name: impl AsRef<str>,
        condition: Condition,
    ) -> Result<()> {
        self.schedule_route(name.as_ref()).only_if(condition).delete().await
    }

    /// For `laterq move`.
    #[doc(hidden)]
    pub fn transfer(&self) -> Transfer {
        Transfer(self.route.join("transfer"))
    }

    pub(crate) fn new(route: Route, outbox: Arc<Outbox>) -> Self {
        Self { route: Arc::new(route), outbox }
    }

    fn schedule_route(&self, name: &str) -> Route {
        self.route.join("schedules").join_name("schedule", name)
    }
}
