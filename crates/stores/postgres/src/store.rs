//! Opening the store, and its [`Store`] calls.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use laterq_core::*;
use laterq_remote::{Options, OwnedWake, StoreClock};
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::catalog::SavedGroup;
use crate::expected::stale_if_missing;
use crate::link::{Link, Subject};
use crate::node::{Node, creating};
use crate::rows::get;
use crate::schema;
use crate::settings::Settings;
use crate::upkeep::Round;

/// One node's view of a store that any number of nodes share.
pub struct PostgresStore {
    node: Arc<Node>,
    round: Mutex<Round>,
    tasks: Mutex<JoinSet<()>>,
}

impl PostgresStore {
    /// Connects, and creates or upgrades the schema. `docs/reference/postgres-store.md` describes the URL.
    pub async fn open(url: &str, options: Options) -> Result<Self> {
        Self::open_with_clock(url, options, None).await
    }

    /// For the property test: `stand_in` replaces the server's clock.
    #[doc(hidden)]
    pub async fn open_with_clock(
        url: &str,
        options: Options,
        stand_in: Option<Arc<dyn Clock>>,
    ) -> Result<Self> {
        let (settings, has_stand_in) = (Settings::parse(url)?, stand_in.is_some());
        let link = Link::new(settings, StoreClock::new(stand_in), has_stand_in, options.quotas);
        let node = Arc::new(Node::new(link, options.test_clock));
        schema::prepare(&node.link, options.test_clock).await?;
        let heartbeat = node.first_heartbeat().await?;

        let mut tasks = JoinSet::new();
        tasks.spawn(node.clone().keep_heartbeat(heartbeat));
        tasks.spawn(node.clone().keep_inbox_empty());
        let sender = node.clone();
        tasks.spawn(async move { sender.pending_wakes.keep_sending(&sender.link).await });
        tasks.spawn(node.clone().keep_listening());
        Ok(Self { node, round: Mutex::default(), tasks: Mutex::new(tasks) })
    }
}

#[async_trait]
impl Store for PostgresStore {
    fn now(&self) -> Now {
        self.node.link.clock.now()
    }

    async fn move_clock(&self, change: ClockMove) -> Result<Now> {
        if !self.node.has_test_clock {
            return Err(Error::no_test_clock());
        }
        if matches!(change, ClockMove::Set(at) if at <= self.node.now()) {
            // Every topic sees the present first, so that what is due stays due.
            self.node
                .topics(&PageRequest { room: usize::MAX, ..PageRequest::first(usize::MAX) })
                .await?;
        }
        let (link, subject) = (&self.node.link, Subject::default());
        let now = Now { micros: get(&link.row(subject, "SELECT $now AS now", &[]).await?, "now")? };
        let step = change.step_micros(now)?;
        let sql = "UPDATE laterq.clock SET offset_us = offset_us + $2 RETURNING offset_us";
        link.clock.set_offset(get(&link.row(subject, sql, &[&step]).await?, "offset_us")?);
        self.node.watcher.wake(Wake::Everything);
        self.node.pending_wakes.send(link, &[OwnedWake::Everything]).await;
        Ok(change.target(now))
    }

    fn watch(&self, listener: Listener) {
        self.node.watcher.set(listener);
    }

    async fn health(&self) -> Result<Health> {
        self.node.health()
    }

    async fn measures(&self) -> Result<Vec<Measure>> {
        self.node.measures().await
    }

    async fn publish(
        &self,
        topic: &str,
        messages: Vec<NewMessage>,
        create: bool,
    ) -> Result<Vec<Published>> {
        self.node.write(self.node.gather_publish(topic, messages, create)).await
    }

    async fn message(&self, topic: &str, id: &str) -> Result<Traced> {
        self.node.read(self.node.trace(topic, id)).await
    }

    async fn messages(
        &self,
        topic: &str,
        filter: &MessageFilter,
        page: &PageRequest,
    ) -> Result<Page<Listed>> {
        self.node.read(self.node.list(topic, filter, page)).await
    }

    async fn change(
        &self,
        topic: &str,
        selection: &Selection,
        action: ChangeAction,
        by: Option<&str>,
    ) -> Result<ChangeReport> {
        self.node.write(self.node.gather_change(topic, selection, action, by)).await
    }

    async fn receive(&self, topic: &str, group: &str, request: Receive) -> Result<Received> {
        let subject = Subject { topic, group };
        let create = || async {
            self.node.ensure_topic(topic).await?;
            self.node.save_group(subject, SavedGroup::Default).await
        };
        self.node
            .write(creating(request.create, || self.node.receive(subject, request), create))
            .await
    }

    async fn settle_by(
        &self,
        topic: &str,
        group: &str,
        receipts: Vec<String>,
        settlement: &Settlement,
        by: Option<&str>,
    ) -> Result<Settled> {
        let subject = Subject { topic, group };
        self.node.write(self.node.gather_settle(subject, receipts, settlement, by)).await
    }

    async fn tenants(
        &self,
        topic: &str,
        group: &str,
        page: &PageRequest,
    ) -> Result<Page<TenantCounts>> {
        self.node.read(self.node.tenants(Subject { topic, group }, page)).await
    }

    async fn dead_letters(
        &self,
        topic: &str,
        group: &str,
        filter: &DeadFilter,
        page: &PageRequest,
    ) -> Result<Page<DeadLetter>> {
        self.node.read(self.node.list_dead(Subject { topic, group }, filter, page)).await
    }

    async fn resolve_dead_by(
        &self,
        topic: &str,
        group: &str,
        selection: &DeadSelection,
        action: DeadAction,
        by: Option<&str>,
    ) -> Result<u64> {
        self.node
            .write(self.node.resolve_dead(Subject { topic, group }, selection, action, by))
            .await
    }

    async fn put_group_if(
        &self,
        topic: &str,
        group: &str,
        expected: &Expected<GroupSettings>,
        new: GroupSettings,
    ) -> Result<GroupInfo> {
        let subject = Subject { topic, group };
        let save = || self.node.save_group(subject, SavedGroup::Put(expected, &new));
        let may_create = expected.check(None).is_ok();
        stale_if_missing(
            expected,
            self.node.write(creating(may_create, save, || self.node.ensure_topic(topic))).await,
        )?;
        self.node.read(self.node.describe_group(subject)).await
    }

    async fn group(&self, topic: &str, group: &str) -> Result<GroupInfo> {
        self.node.read(self.node.describe_group(Subject { topic, group })).await
    }

    async fn steer_group(&self, topic: &str, group: &str, steer: Steer) -> Result<GroupInfo> {
        self.node
            .write(self.node.steer_group(
                Subject { topic, group },
                &Expected::Anything,
                Some(steer),
            ))
            .await?;
        self.group(topic, group).await
    }

    async fn delete_group_if(
        &self,
        topic: &str,
        group: &str,
        expected: &Expected<GroupSettings>,
    ) -> Result<()> {
        stale_if_missing(
            expected,
            self.node.write(self.node.steer_group(Subject { topic, group }, expected, None)).await,
        )
    }

    async fn put_topic_if(
        &self,
        topic: &str,
        expected: &Expected<TopicSettings>,
        settings: TopicSettings,
    ) -> Result<TopicInfo> {
        self.node.write(self.node.save_topic(topic, expected, Some(settings))).await?;
        self.topic(topic).await
    }

    async fn topic(&self, topic: &str) -> Result<TopicInfo> {
        self.node.read(self.node.describe(Subject::topic(topic))).await
    }

    async fn topics(&self, page: &PageRequest) -> Result<Page<TopicInfo>> {
        self.node.read(self.node.topics(page)).await
    }

    async fn delete_topic_if(&self, topic: &str, expected: &Expected<TopicSettings>) -> Result<()> {
        stale_if_missing(expected, self.node.write(self.node.delete_topic(topic, expected)).await)
    }

    async fn forecast(&self, topic: &str, buckets: Buckets) -> Result<Vec<u64>> {
        self.node.read(self.node.forecast(topic, buckets)).await
    }

    async fn save_schedule(&self, new: StoredSchedule, ticks: Vec<NewMessage>) -> Result<bool> {
        let save = || self.node.save_schedule(&new, &ticks);
        let save = creating(new.revision == 0, save, || self.node.ensure_topic(&new.topic));
        match self.node.write(save).await {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(false),
            saved => saved,
        }
    }

    async fn schedule(&self, topic: &str, name: &str) -> Result<StoredSchedule> {
        self.node.read(self.node.schedule(topic, name)).await
    }

    async fn schedules(&self, topic: &str, page: &PageRequest) -> Result<Page<StoredSchedule>> {
        self.node.read(self.node.schedules(topic, page)).await
    }

    async fn delete_schedule_if(
        &self,
        topic: &str,
        name: &str,
        revision: &Expected<u64>,
    ) -> Result<()> {
        stale_if_missing(
            revision,
            self.node.write(self.node.delete_schedule(topic, name, revision)).await,
        )
    }

    async fn due_schedules(&self, limit: usize) -> Result<DueSchedules> {
        self.node.due_schedules(limit).await
    }

    async fn checkpoint(&self, topic: &str, name: &str) -> Result<Checkpoint> {
        self.node.read(self.node.checkpoint(topic, name)).await
    }

    async fn save_checkpoint(
        &self,
        topic: &str,
        name: &str,
        checkpoint: Checkpoint,
        steps: Vec<Step>,
    ) -> Result<Applied> {
        self.node.write(self.node.save_checkpoint(topic, name, &checkpoint, &steps)).await
    }

    async fn dump(&self, topic: &str, page: &PageRequest) -> Result<Page<Dumped>> {
        self.node.read(self.node.dump(topic, page)).await
    }

    async fn restore(&self, topic: &str, items: Vec<Dumped>) -> Result<()> {
        // What the topic already has, this call vouches for without a write of its own.
        self.node.read(self.node.restore(topic, items)).await
    }

    async fn upkeep(&self) -> Result<Option<Millis>> {
        self.node.upkeep_step(&self.round).await.map(Some)
    }

    async fn close(&self) -> Result<()> {
        let mut tasks = std::mem::take(&mut *self.tasks.lock());
        tasks.shutdown().await;
        _ = timeout(LONGEST_CLOSE, self.node.pending_wakes.send_all(&self.node.link)).await;
        self.node.link.pool.close();
        self.node.confirmations.latest.send_replace(None);
        Ok(())
    }
}

const LONGEST_CLOSE: Duration = Duration::from_secs(1);
