//! Creating a group, at the position where RocketMQ would start it.

use laterq_core::{
    EARLIEST_DUE_AT, ErrorKind, GroupSettings, HOUR_MS, MessageFilter, MessageState, Millis,
    PageRequest, Result, Start, Steer,
};
use laterq_engine::{Topic, if_found};

use super::group::Group;
use super::subscribers::Subscribers;
use crate::delivery::stored_at;

/// For how long RocketMQ keeps messages by default.
const ROCKETMQ_RETENTION_MS: i64 = 72 * HOUR_MS;

/// What a consumer's `consumeFromWhere` asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum StartAt {
    First,
    Last,
    Time(Millis),
}

impl Group {
    /// By a receive, which leaves a deleted group deleted. That gives it the default `start`, so
    /// another one is saved first, for [`move_to_start`](Self::move_to_start).
    pub async fn create(&self, at: StartAt) -> Result<()> {
        let (mut revision, mut subscribers) = self.load().await?;
        // Another node may have been quicker, and a second move would skip what has come since.
        if if_found(self.main()?.info().await)?.is_some() {
            return Ok(());
        }
        let create = self.engine.auto_create();
        if create && subscribers.is_new() && subscribers.start.is_none() {
            subscribers.start = self.start_time(at).await?.map(Start::At);
            if subscribers.start.is_some() {
                self.save(revision, &subscribers).await?;
                revision += 1;
            }
        }
        let created = self.main()?.auto_create().await;
        let is_deleted = created.as_ref().is_err_and(|error| error.kind == ErrorKind::NotFound);
        if is_deleted && subscribers.start.take().is_some() {
            self.save(revision, &subscribers).await?;
        }
        created
    }

    pub async fn move_to_start(
        &self,
        settings: &GroupSettings,
        revision: u64,
        mut subscribers: Subscribers,
    ) -> Result<()> {
        // With other settings, somebody has PUT it meanwhile, and has chosen its start.
        let start = subscribers.start.take().filter(|_| *settings == GroupSettings::default());
        if let Some(start) = start {
            self.main()?.steer(Steer::Seek(start)).await?;
        }
        self.save(revision, &subscribers).await
    }

    /// `None` for the earliest message.
    async fn start_time(&self, at: StartAt) -> Result<Option<Millis>> {
        let now = self.engine.now().millis();
        let topic = self.engine.own_topic(&self.topic)?;
        let time = match at {
            StartAt::First => return Ok(None),
            StartAt::Time(time) => topic.info().await.map(|_| Some(time.min(now))),
            StartAt::Last => is_young(&topic, now).await.map(|is_young| (!is_young).then_some(now)),
        };
        Ok(if_found(time)?.flatten().filter(|&time| time >= EARLIEST_DUE_AT))
    }
}

/// RocketMQ starts a group at the end only once the topic's first messages are gone. No store
/// tells that, but the oldest of such a topic's is nearly as old as its retention.
pub(super) async fn is_young(topic: &Topic<'_>, now: Millis) -> Result<bool> {
    let info = topic.info().await?;
    let young_ms = match info.groups.is_empty() {
        true => ROCKETMQ_RETENTION_MS,
        false => ROCKETMQ_RETENTION_MS.min(info.settings.retention_ms / 2),
    };
    let filter = MessageFilter { state: Some(MessageState::Due), ..MessageFilter::default() };
    let mut cursor = None;
    loop {
        let page = topic.messages(&filter, PageRequest { cursor, ..PageRequest::first(1) }).await?;
        if !page.items.is_empty() || page.next.is_none() {
            return Ok(page.items.iter().all(|it| now - stored_at(&it.message) < young_ms));
        }
        cursor = page.next;
    }
}
