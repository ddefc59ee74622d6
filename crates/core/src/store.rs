//! The operations that every store offers.

use std::sync::Arc;

use async_trait::async_trait;

use crate::*;

/// Batched operations in the API's words.
///
/// - Arguments are already validated. A missing topic, group, message or schedule is `NotFound`.
/// - A change is durable when its call returns, and so is whatever the reply reports. Only
///   [`receive`](Store::receive) need not be.
/// - A change whose [`Expected`] settings or revision are not the stored ones is `Stale`, and
///   changes nothing. That comes before `NotFound`.
/// - Any call may be dropped midway: its entries are then applied in whole or not at all.
/// - A topic's *timeline* is its messages by due time, ties in publish order. One that is published
///   or rescheduled with its due time already reached joins the end of the due ones.
/// - Leases end, and messages fall due, without any call: every operation sees the effect. An ended
///   lease is a nack at `lease_until` with the error [`LEASE_ENDED`], but its receipt stays good
///   until the message is handed out again or dead.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// The store's time, which all nodes share, with the test clock's offset.
    fn now(&self) -> Now;

    /// Whether a timeline is kept in parts. Its order then holds only within an `order_key`.
    fn is_sharded(&self) -> bool {
        false
    }

    /// Moves the test clock; `Forbidden` if the store was opened without one.
    async fn move_clock(&self, change: ClockMove) -> Result<Now>;

    /// Sets the one listener for [`Wake`]s. It must be quick, and must not call the store.
    fn watch(&self, listener: Listener);

    /// What a confirmation is worth, or why the store cannot serve. It is asked every second.
    async fn health(&self) -> Result<Health>;

    /// The store's own figures for the metrics. Cheap, and a fixed few.
    async fn measures(&self) -> Result<Vec<Measure>> {
        Ok(Vec::new())
    }

    /// `None` unless this is a node of a replicated set.
    async fn set_info(&self) -> Result<Option<SetInfo>> {
        Ok(None)
    }

    /// Stores messages in order, and answers for each. `create` makes a missing topic.
    ///
    /// A `dedup_id` is remembered with the answer it first got, also if that was `Kept`.
    async fn publish(
        &self,
        topic: &str,
        messages: Vec<NewMessage>,
        create: bool,
    ) -> Result<Vec<Published>>;

    async fn message(&self, topic: &str, id: &str) -> Result<Traced>;

    /// Lists messages in timeline order; a cancelled record stands where its message stood.
    async fn messages(
        &self,
        topic: &str,
        filter: &MessageFilter,
        page: &PageRequest,
    ) -> Result<Page<Listed>>;

    /// Cancels or moves scheduled messages. Among equal due times, moved ones keep their publish order.
    ///
    /// Here and below, `by` is the name of the caller's token, for the [`Event`]s.
    async fn change(
        &self,
        topic: &str,
        selection: &Selection,
        action: ChangeAction,
        by: Option<&str>,
    ) -> Result<ChangeReport>;

    /// `force` also removes due messages, leaving no record.
    async fn cancel(&self, topic: &str, what: &Selection, force: bool) -> Result<ChangeReport> {
        self.change(topic, what, ChangeAction::Cancel { force }, None).await
    }

    async fn reschedule(&self, topic: &str, what: &Selection, to: Millis) -> Result<ChangeReport> {
        let action = ChangeAction::Reschedule { to: NewDue::At(to), mark: None };
        self.change(topic, what, action, None).await
    }

    /// Leases what is ready, without waiting for more. A restart may end these leases; that spends
    /// no attempt, and the messages are ready at once.
    async fn receive(&self, topic: &str, group: &str, request: Receive) -> Result<Received>;

    async fn settle_by(
        &self,
        topic: &str,
        group: &str,
        receipts: Vec<String>,
        settlement: &Settlement,
        by: Option<&str>,
    ) -> Result<Settled>;

    async fn settle(
        &self,
        topic: &str,
        group: &str,
        receipts: Vec<String>,
        settlement: &Settlement,
    ) -> Result<Settled> {
        self.settle_by(topic, group, receipts, settlement, None).await
    }

    /// Splits a group's `ready` and `leased` by tenant, in any order, and changes nothing. A tenant may
    /// have several entries, on several pages, which add up. None is all zero.
    async fn tenants(
        &self,
        topic: &str,
        group: &str,
        page: &PageRequest,
    ) -> Result<Page<TenantCounts>>;

    /// Lists a group's dead letters in timeline order.
    async fn dead_letters(
        &self,
        topic: &str,
        group: &str,
        filter: &DeadFilter,
        page: &PageRequest,
    ) -> Result<Page<DeadLetter>>;

    /// Redrives or discards dead letters, and counts them.
    async fn resolve_dead_by(
        &self,
        topic: &str,
        group: &str,
        selection: &DeadSelection,
        action: DeadAction,
        by: Option<&str>,
    ) -> Result<u64>;

    async fn resolve_dead(
        &self,
        topic: &str,
        group: &str,
        selection: &DeadSelection,
        action: DeadAction,
    ) -> Result<u64> {
        self.resolve_dead_by(topic, group, selection, action, None).await
    }

    /// Creates a group, and its topic, or replaces its settings. A pause stays.
    async fn put_group_if(
        &self,
        topic: &str,
        group: &str,
        expected: &Expected<GroupSettings>,
        settings: GroupSettings,
    ) -> Result<GroupInfo>;

    async fn put_group(&self, topic: &str, group: &str, new: GroupSettings) -> Result<GroupInfo> {
        self.put_group_if(topic, group, &Expected::Anything, new).await
    }

    async fn group(&self, topic: &str, group: &str) -> Result<GroupInfo>;

    async fn steer_group(&self, topic: &str, group: &str, steer: Steer) -> Result<GroupInfo>;

    /// No receive creates it again, unless it is a [`TemporaryGroup`](crate::TemporaryGroup).
    async fn delete_group_if(
        &self,
        topic: &str,
        group: &str,
        expected: &Expected<GroupSettings>,
    ) -> Result<()>;

    async fn delete_group(&self, topic: &str, group: &str) -> Result<()> {
        self.delete_group_if(topic, group, &Expected::Anything).await
    }

    /// The settings of a topic that is created without a PUT.
    fn topic_defaults(&self) -> TopicSettings {
        TopicSettings::default()
    }

    async fn put_topic_if(
        &self,
        topic: &str,
        expected: &Expected<TopicSettings>,
        settings: TopicSettings,
    ) -> Result<TopicInfo>;

    async fn put_topic(&self, topic: &str, settings: TopicSettings) -> Result<TopicInfo> {
        self.put_topic_if(topic, &Expected::Anything, settings).await
    }

    async fn topic(&self, topic: &str) -> Result<TopicInfo>;

    /// Lists topics by name.
    async fn topics(&self, page: &PageRequest) -> Result<Page<TopicInfo>>;

    /// Removes a topic with its messages, groups, schedules and checkpoints. The name is free at once.
    async fn delete_topic_if(&self, topic: &str, expected: &Expected<TopicSettings>) -> Result<()>;

    async fn delete_topic(&self, topic: &str) -> Result<()> {
        self.delete_topic_if(topic, &Expected::Anything).await
    }

    /// Counts the scheduled messages that fall due in each bucket.
    async fn forecast(&self, topic: &str, buckets: Buckets) -> Result<Vec<u64>>;

    /// Saves a schedule and publishes `ticks` to its topic, both or neither, if `revision` is still
    /// the stored one. Returns whether it was. Revision 0 creates the topic if need be.
    async fn save_schedule(&self, schedule: StoredSchedule, ticks: Vec<NewMessage>)
    -> Result<bool>;

    async fn schedule(&self, topic: &str, name: &str) -> Result<StoredSchedule>;

    /// Lists a topic's schedules by name.
    async fn schedules(&self, topic: &str, page: &PageRequest) -> Result<Page<StoredSchedule>>;

    async fn delete_schedule_if(
        &self,
        topic: &str,
        name: &str,
        revision: &Expected<u64>,
    ) -> Result<()>;

    async fn delete_schedule(&self, topic: &str, name: &str) -> Result<()> {
        self.delete_schedule_if(topic, name, &Expected::Anything).await
    }

    /// Up to `limit` schedules that need the engine. Cheap when there are none.
    async fn due_schedules(&self, limit: usize) -> Result<DueSchedules>;

    /// The default for a name that has never been saved. All steps of the saves up to its revision
    /// have taken effect.
    async fn checkpoint(&self, topic: &str, name: &str) -> Result<Checkpoint>;

    /// Applies `steps` in order and saves the checkpoint under the next revision, all or nothing,
    /// if its `revision` is still the stored one. `Stale` otherwise, which fences a replaced writer.
    ///
    /// Only the cancel of a key that is too crowded to be atomic can be begun by a save that fails.
    async fn save_checkpoint(
        &self,
        topic: &str,
        name: &str,
        checkpoint: Checkpoint,
        steps: Vec<Step>,
    ) -> Result<Applied>;

    /// Lists all that a topic holds, and changes nothing. `Conflict` unless it is [`Transfer::Leaving`].
    /// A cursor stays good through a restart, and on every node. The `limit` may be up to 10,000.
    async fn dump(&self, topic: &str, page: &PageRequest) -> Result<Page<Dumped>>;

    /// Stores the next items of a dump, in order. `Conflict` unless the topic is [`Transfer::Arriving`].
    ///
    /// An item that the topic already has changes nothing, so a call can be repeated after any failure.
    /// Items come from outside: one that cannot stand where it is, such as a progress of an unknown
    /// group, is an `InvalidRequest`.
    async fn restore(&self, topic: &str, items: Vec<Dumped>) -> Result<()>;

    /// Gives back the space of what has outlived its retention, goes on sorting what a receive left
    /// unsorted, and says when to call again.
    /// `None` means only after a [`Wake::Upkeep`].
    async fn upkeep(&self) -> Result<Option<Millis>>;

    /// The files of a data folder that holds all that was confirmed before this call.
    async fn backup(&self) -> Result<Vec<BackupFile>> {
        let detail = "this store keeps no data folder; back it up with its own server's tools";
        Err(Error::new(ErrorKind::Conflict, detail))
    }

    /// Finishes pending writes and lets go of the data. Later calls are `Unavailable`.
    async fn close(&self) -> Result<()>;
}

pub type Listener = Arc<dyn Fn(Wake<'_>) + Send + Sync>;

/// A change, through any node, that may bring forward a `next_at` that the store gave out.
/// It is sent once the change can be seen, and may be spurious.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wake<'a> {
    /// A receive on this group, or on every group of the topic, may have another answer from `at` on.
    Receive { topic: &'a str, group: Option<&'a str>, at: Millis },
    /// A group was created, replaced or deleted, or (`None`) its whole topic was deleted.
    /// Its receives wake too.
    Settings { topic: &'a str, group: Option<&'a str> },
    /// A schedule is due at `at`.
    Schedules { at: Millis },
    /// [`Store::upkeep`] has work from `at` on.
    Upkeep { at: Millis },
    /// The clock was moved, or wakes may have been missed.
    Everything,
}

/// One file of a backup. Reading it blocks.
pub struct BackupFile {
    pub name: String,
    pub size: u64,
    pub content: Box<dyn std::io::Read + Send>,
}
