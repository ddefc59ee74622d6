//! What a PUT declares. Whatever is left unset takes its default, so to change one setting, use
//! an `edit` call, which starts from the current ones.

use laterq_api as api;

use crate::builder::{builder, new_is_default, strings};
use crate::time::span_text;
use crate::{
    CronDialect, GroupInfo, Message, Missed, Moment, Overlap, Position, ScheduleInfo, Span,
    TopicInfo,
};

builder! {
    /// All settings of a topic. Convert a [`TopicInfo`] to start from the current ones.
    #[derive(Default)]
    pub struct TopicSettings(api::TopicSettings) {
        /// How long messages stay after the last group has finished them.
        retention: Into<Span>,
        /// How long a `dedup_id` is remembered.
        dedup_window: Into<Span>,
    }
}

builder! {
    /// All settings of a group. Convert a [`GroupInfo`] to start from the current ones.
    #[derive(Default)]
    pub struct GroupSettings(api::GroupSettings) {
        /// Where a new group starts.
        start = Position,
        /// How long a consumer holds a message.
        lease: Into<Span>,
        /// The deliveries after which a failing message becomes a dead letter.
        max_attempts = u32,
        /// Lengthens each backoff by up to this share.
        jitter = f64,
        /// One unfinished message per order key, or else key, at a time, in due order.
        ordered = bool,
        /// Messages per second, for the whole group.
        rate = f64,
        /// The most leases of one tenant.
        tenant_concurrency = u32,
        /// Messages per second, for each tenant.
        tenant_rate = f64,
        /// The longest that one attempt may be extended to. Past it, the attempt has failed.
        timeout: Into<Span>,
    }
}

impl GroupSettings {
    /// Only messages with one of these tags.
    pub fn tags(mut self, tags: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.0.tags = Some(strings(tags));
        self
    }

    /// The wait after each nack; the last one repeats.
    pub fn backoff(mut self, waits: impl IntoIterator<Item = impl Into<Span>>) -> Self {
        self.0.backoff = Some(waits.into_iter().map(span_text).collect());
        self
    }

    /// Has the server POST each message.
    pub fn webhook(mut self, webhook: Webhook) -> Self {
        self.0.webhook = Some(webhook.0);
        self
    }
}

builder! {
    /// Where the server POSTs a group's messages.
    pub struct Webhook(api::WebhookSettings) {
        /// Signs the requests. Unset, the group keeps its secret, or gets a new one in the reply.
        secret: Into<String>,
        /// How long a request may take.
        timeout: Into<Span>,
        /// Requests at a time.
        concurrency = u32,
    }
}

impl Webhook {
    /// The URL's host must be in the server's `webhook_hosts`.
    pub fn new(url: impl Into<String>) -> Self {
        Self(api::WebhookSettings { url: url.into(), ..Default::default() })
    }

    /// Replaces the headers that every request carries. Unset, the group keeps its own.
    pub fn headers(
        mut self,
        headers: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let headers = headers.into_iter().map(|(name, value)| (name.into(), value.into()));
        self.0.headers = Some(headers.collect());
        self
    }
}

builder! {
    /// A recurring message. Convert a [`ScheduleInfo`] to start from a stored one.
    pub struct Schedule(api::ScheduleSettings) {
        /// Reads the cron expression exactly as that scheduler does.
        cron_dialect = CronDialect,
        /// The IANA zone of the cron expression; UTC by default.
        time_zone: Into<String>,
        /// No tick comes before this.
        start_at: Into<Moment>,
        /// No tick comes after this.
        end_at: Into<Moment>,
        /// The schedule ends after this many messages.
        count = u64,
        /// What ticks that were missed during downtime publish.
        missed = Missed,
        /// Whether a tick publishes while a group has not finished the one before.
        overlap = Overlap,
    }
}

impl Schedule {
    /// Ticks by a cron expression: 5 fields, 6 with seconds first, or Quartz's 7.
    pub fn cron(expression: impl Into<String>) -> Self {
        Self(api::ScheduleSettings { cron: Some(expression.into()), ..Default::default() })
    }

    /// Ticks after each interval.
    pub fn every(interval: impl Into<Span>) -> Self {
        Self(api::ScheduleSettings { every: Some(span_text(interval)), ..Default::default() })
    }

    /// Each tick publishes the content of `message`. Its times, `if_exists` and `dedup_id` are left out.
    pub fn message(mut self, message: Message) -> Self {
        let api::Publish {
            body, body_base64, key, tag, order_key, tenant, priority, headers, ..
        } = message.0;
        self.0.message = Some(api::ScheduleMessage {
            body,
            body_base64,
            key,
            tag,
            order_key,
            tenant,
            priority,
            headers,
        });
        self
    }
}

new_is_default!(TopicSettings, GroupSettings);

impl From<TopicInfo> for TopicSettings {
    fn from(topic: TopicInfo) -> Self {
        Self(topic.into())
    }
}

impl From<GroupInfo> for GroupSettings {
    fn from(group: GroupInfo) -> Self {
        Self(group.into())
    }
}

impl From<ScheduleInfo> for Schedule {
    fn from(schedule: ScheduleInfo) -> Self {
        Self(schedule.into())
    }
}
