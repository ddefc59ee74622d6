//! Opening the store, and its [`Store`] calls.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use laterq_core::*;
use laterq_remote::{Options, OwnedWake, StoreClock};
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::link::{About, Link};
use crate::node::Node;
use crate::produce::Amendment;
use crate::rows::get;
use crate::schema;
use crate::settings::Settings;

/// One node's view of a store that any number of nodes share.
pub struct PostgresStore {
    node: Arc<Node>,
    has_test_clock: bool,
    tasks: Mutex<JoinSet<()>>,
}

impl PostgresStore {
    /// Connects, and creates or upgrades the schema. `docs/postgres-store.md` describes the URL.
    pub async fn open(url: &str, options: Options) -> Result<Self> {
        Self::open_with_clock(url, options, None).await
    }

    /// For the property test: `stand_in` takes the place of the server's clock.
    #[doc(hidden)]
    pub async fn open_with_clock(
        url: &str,
        options: Options,
        stand_in: Option<Arc<dyn Clock>>,
    ) -> Result<Self> {
        let (settings, has_stand_in) = (Settings::parse(url)?, stand_in.is_some());
        let link = Link::new(settings, StoreClock::new(stand_in), has_stand_in, options.quotas)?;
        let node = Arc::new(Node::new(link));
        let start = async {
            schema::prepare(&node.link, options.test_clock).await?;
            node.first_pulse().await
        };
        let started = timeout(LONGEST_START, start).await;
        let pulse = started.map_err(|_| node.link.silence(LONGEST_START))??;

        let mut tasks = JoinSet::new();
        tasks.spawn(node.clone().keep_pulse(pulse));
        tasks.spawn(node.clone().keep_inbox_empty());
        tasks.spawn(node.clone().keep_notifying());
        if let Some(config) = node.link.settings.listen.clone() {
            tasks.spawn(node.clone().keep_listening(config));
        }
        Ok(Self { node, has_test_clock: options.test_clock, tasks: Mutex::new(tasks) })
    }
}

#[async_trait]
impl Store for PostgresStore {
    fn now(&self) -> Now {
        self.node.link.clock.now()
    }

    async fn move_clock(&self, change: ClockMove) -> Result<Now> {
        if !self.has_test_clock {
            return Err(Error::no_test_clock());
        }
        if matches!(change, ClockMove::Set(at) if at <= self.node.now()) {
            // Every topic sees the present first, so that what is due stays due.
            self.node.topics(&PageRequest::first(usize::MAX)).await?;
        }
        let (link, about) = (&self.node.link, About::default());
        let now = Now { micros: get(&link.row(about, "SELECT $now AS now", &[]).await?, "now")? };
        let step = StoreClock::step_micros(change, now)?;
        let sql = "UPDATE laterq.clock SET offset_us = offset_us + $2 RETURNING offset_us";
        link.clock.set_offset(get(&link.row(about, sql, &[&step]).await?, "offset_us")?);
        self.node.watcher.wake(Wake::Everything);
        self.node.notify(&[OwnedWake::Everything]).await;
        Ok(change.target(now))
    }

    fn watch(&self, listener: Listener) {
        self.node.watcher.set(listener);
    }

    async fn health(&self) -> Result<Health> {
        self.node.health().await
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
        let publish = || self.node.publish(topic, &messages);
        creating(create, publish, || self.node.put_topic(topic, None)).await
    }

    async fn message(&self, topic: &str, id: &str) -> Result<Traced> {
        self.node.trace(topic, id).await
    }

    async fn messages(
        &self,
        topic: &str,
        filter: &MessageFilter,
        page: &PageRequest,
    ) -> Result<Page<Listed>> {
        self.node.list(topic, filter, page).await
    }

    async fn cancel(&self, topic: &str, what: &Selection, force: bool) -> Result<ChangeReport> {
        self.node.amend(topic, what, Amendment::Cancel { force }).await
    }

    async fn reschedule(&self, topic: &str, what: &Selection, to: Millis) -> Result<ChangeReport> {
        self.node.amend(topic, what, Amendment::Reschedule { due_at: to }).await
    }

    async fn receive(&self, topic: &str, group: &str, request: Receive) -> Result<Received> {
        let about = About { topic, group };
        let create = || async {
            self.node.put_topic(topic, None).await?;
            self.node.put_group(about, None).await
        };
        creating(request.create, || self.node.receive(about, request), create).await
    }

    async fn settle(
        &self,
        topic: &str,
        group: &str,
        receipts: Vec<String>,
        settlement: &Settlement,
    ) -> Result<Settled> {
        self.node.settle(About { topic, group }, receipts, settlement).await
    }

    async fn dead_letters(
        &self,
        topic: &str,
        group: &str,
        filter: &DeadFilter,
        page: &PageRequest,
    ) -> Result<Page<DeadLetter>> {
        self.node.list_dead(About { topic, group }, filter, page).await
    }

    async fn resolve_dead(
        &self,
        topic: &str,
        group: &str,
        selection: &DeadSelection,
        action: DeadAction,
    ) -> Result<u64> {
        self.node.resolve_dead(About { topic, group }, selection, action).await
    }

    async fn put_group(&self, topic: &str, group: &str, new: GroupSettings) -> Result<GroupInfo> {
        let about = About { topic, group };
        let put = || self.node.put_group(about, Some(&new));
        creating(true, put, || self.node.put_topic(topic, None)).await?;
        self.node.describe_group(about).await
    }

    async fn group(&self, topic: &str, group: &str) -> Result<GroupInfo> {
        self.node.describe_group(About { topic, group }).await
    }

    async fn steer_group(&self, topic: &str, group: &str, steer: Steer) -> Result<GroupInfo> {
        self.node.steer_group(About { topic, group }, Some(steer)).await?;
        self.group(topic, group).await
    }

    async fn delete_group(&self, topic: &str, group: &str) -> Result<()> {
        self.node.steer_group(About { topic, group }, None).await
    }

    async fn put_topic(&self, topic: &str, settings: TopicSettings) -> Result<TopicInfo> {
        self.node.put_topic(topic, Some(settings)).await?;
        self.topic(topic).await
    }

    async fn topic(&self, topic: &str) -> Result<TopicInfo> {
        self.node.describe(About::topic(topic)).await
    }

    async fn topics(&self, page: &PageRequest) -> Result<Page<TopicInfo>> {
        self.node.topics(page).await
    }

    async fn delete_topic(&self, topic: &str) -> Result<()> {
        self.node.delete_topic(topic).await
    }

    async fn forecast(&self, topic: &str, buckets: Buckets) -> Result<Vec<u64>> {
        self.node.forecast(topic, buckets).await
    }

    async fn save_schedule(&self, new: StoredSchedule, ticks: Vec<NewMessage>) -> Result<bool> {
        let save = || self.node.save_schedule(&new, &ticks);
        match creating(new.revision == 0, save, || self.node.put_topic(&new.topic, None)).await {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(false),
            saved => saved,
        }
    }

    async fn schedule(&self, topic: &str, name: &str) -> Result<StoredSchedule> {
        self.node.schedule(topic, name).await
    }

    async fn schedules(&self, topic: &str, page: &PageRequest) -> Result<Page<StoredSchedule>> {
        self.node.schedules(topic, page).await
    }

    async fn delete_schedule(&self, topic: &str, name: &str) -> Result<()> {
        self.node.delete_schedule(topic, name).await
    }

    async fn due_schedules(&self, limit: usize) -> Result<DueSchedules> {
        self.node.due_schedules(limit).await
    }

    async fn upkeep(&self) -> Result<Option<Millis>> {
        self.node.keep_up().await.map(Some)
    }

    async fn close(&self) -> Result<()> {
        let mut tasks = std::mem::take(&mut *self.tasks.lock());
        tasks.shutdown().await;
        _ = timeout(LONGEST_FAREWELL, self.node.send_outbox()).await;
        self.node.link.close();
        Ok(())
    }
}

const LONGEST_START: Duration = Duration::from_secs(60);
const LONGEST_FAREWELL: Duration = Duration::from_secs(1);

/// Makes a call, and if what it is about is missing and `may_create`, creates that and calls again.
async fn creating<T, Reply: Future<Output = Result<T>>, Creation: Future<Output = Result<()>>>(
    may_create: bool,
    call: impl Fn() -> Reply,
    create: impl FnOnce() -> Creation,
) -> Result<T> {
    match call().await {
        Err(error) if may_create && error.kind == ErrorKind::NotFound => create().await?,
        reply => return reply,
    }
    call().await
}
