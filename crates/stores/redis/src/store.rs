//! Opening the store, and the [`Store`] calls.

use std::sync::Arc;

use async_trait::async_trait;
use laterq_core::*;
use laterq_remote::Options;
use tokio::task::JoinHandle;

use crate::backend::Backend;
use crate::config::Config;
use crate::definition::TOPIC_DEFAULTS;

/// One node's view of a store that any number of nodes share.
pub struct RedisStore {
    backend: Arc<Backend>,
    tasks: [JoinHandle<()>; 4],
}

impl RedisStore {
    /// Checks the servers, and creates the data if there is none under the URL's prefix.
    pub async fn open(url: &str, options: Options) -> Result<Self> {
        Self::open_with_clock(url, options, None).await
    }

    /// For tests: `stand_in` replaces the servers' clocks.
    #[doc(hidden)]
    pub async fn open_with_clock(
        url: &str,
        options: Options,
        stand_in: Option<Arc<dyn Clock>>,
    ) -> Result<Self> {
        let backend = Arc::new(Backend::open(Config::parse(url)?, options, stand_in).await?);
        let subscription = backend.subscribe().await?;
        let tasks = [
            tokio::spawn(backend.clone().beat()),
            tokio::spawn(backend.clone().listen(subscription)),
            tokio::spawn(backend.clone().release_unseen()),
            tokio::spawn(backend.clone().confirm_counts()),
        ];
        Ok(Self { backend, tasks })
    }
}

impl Drop for RedisStore {
    fn drop(&mut self) {
        self.tasks.iter().for_each(JoinHandle::abort);
    }
}

#[async_trait]
impl Store for RedisStore {
    fn now(&self) -> Now {
        self.backend.clock.now()
    }

    fn is_sharded(&self) -> bool {
        self.backend.layout.count() > 1
    }

    async fn move_clock(&self, change: ClockMove) -> Result<Now> {
        self.backend.move_clock(change).await
    }

    fn watch(&self, listener: Listener) {
        self.backend.watcher.set(listener);
    }

    async fn health(&self) -> Result<Health> {
        self.backend.health().await
    }

    async fn measures(&self) -> Result<Vec<Measure>> {
        Ok(self.backend.surveys.take(&self.backend.servers).await?.measures())
    }

    async fn publish(
        &self,
        topic: &str,
        messages: Vec<NewMessage>,
        create: bool,
    ) -> Result<Vec<Published>> {
        self.backend.admitted(self.backend.publish(topic, messages, create)).await
    }

    async fn message(&self, topic: &str, id: &str) -> Result<Traced> {
        self.backend.message(topic, id).await
    }

    async fn messages(
        &self,
        topic: &str,
        filter: &MessageFilter,
        page: &PageRequest,
    ) -> Result<Page<Listed>> {
        self.backend.messages(topic, filter, page).await
    }

    async fn change(
        &self,
        topic: &str,
        selection: &Selection,
        action: ChangeAction,
        by: Option<&str>,
    ) -> Result<ChangeReport> {
        self.backend.change(topic, selection, action, by).await
    }

    async fn receive(&self, topic: &str, group: &str, request: Receive) -> Result<Received> {
        self.backend.receive(topic, group, request).await
    }

    async fn settle_by(
        &self,
        topic: &str,
        group: &str,
        receipts: Vec<String>,
        settlement: &Settlement,
        by: Option<&str>,
    ) -> Result<Settled> {
        self.backend.settle(topic, group, receipts, settlement, by).await
    }

    async fn tenants(
        &self,
        topic: &str,
        group: &str,
        page: &PageRequest,
    ) -> Result<Page<TenantCounts>> {
        self.backend.tenants(topic, group, page).await
    }

    async fn dead_letters(
        &self,
        topic: &str,
        group: &str,
        filter: &DeadFilter,
        page: &PageRequest,
    ) -> Result<Page<DeadLetter>> {
        self.backend.dead_letters(topic, group, filter, page).await
    }

    async fn resolve_dead_by(
        &self,
        topic: &str,
        group: &str,
        selection: &DeadSelection,
        action: DeadAction,
        by: Option<&str>,
    ) -> Result<u64> {
        self.backend.resolve_dead(topic, group, selection, action, by).await
    }

    async fn put_group_if(
        &self,
        topic: &str,
        group: &str,
        expected: &Expected<GroupSettings>,
        settings: GroupSettings,
    ) -> Result<GroupInfo> {
        self.backend.put_group(topic, group, expected, settings).await
    }

    async fn group(&self, topic: &str, group: &str) -> Result<GroupInfo> {
        self.backend.group_info(topic, group, self.backend.entry(topic).await?).await
    }

    async fn steer_group(&self, topic: &str, group: &str, steer: Steer) -> Result<GroupInfo> {
        self.backend.steer_group(topic, group, steer).await
    }

    async fn delete_group_if(
        &self,
        topic: &str,
        group: &str,
        expected: &Expected<GroupSettings>,
    ) -> Result<()> {
        self.backend.delete_group(topic, group, expected).await
    }

    fn topic_defaults(&self) -> TopicSettings {
        TOPIC_DEFAULTS
    }

    async fn put_topic_if(
        &self,
        topic: &str,
        expected: &Expected<TopicSettings>,
        settings: TopicSettings,
    ) -> Result<TopicInfo> {
        self.backend.put_topic(topic, expected, settings).await
    }

    async fn topic(&self, topic: &str) -> Result<TopicInfo> {
        self.backend.topic_info(topic, self.backend.entry(topic).await?).await
    }

    async fn topics(&self, page: &PageRequest) -> Result<Page<TopicInfo>> {
        self.backend.topics(page).await
    }

    async fn delete_topic_if(&self, topic: &str, expected: &Expected<TopicSettings>) -> Result<()> {
        self.backend.delete_topic(topic, expected).await
    }

    async fn forecast(&self, topic: &str, buckets: Buckets) -> Result<Vec<u64>> {
        self.backend.forecast(topic, buckets).await
    }

    async fn save_schedule(
        &self,
        schedule: StoredSchedule,
        ticks: Vec<NewMessage>,
    ) -> Result<bool> {
        self.backend.admitted(self.backend.save_schedule(schedule, ticks)).await
    }

    async fn schedule(&self, topic: &str, name: &str) -> Result<StoredSchedule> {
        self.backend.schedule(topic, name).await
    }

    async fn schedules(&self, topic: &str, page: &PageRequest) -> Result<Page<StoredSchedule>> {
        self.backend.schedules(topic, page).await
    }

    async fn delete_schedule_if(
        &self,
        topic: &str,
        name: &str,
        revision: &Expected<u64>,
    ) -> Result<()> {
        self.backend.delete_schedule(topic, name, revision).await
    }

    async fn due_schedules(&self, limit: usize) -> Result<DueSchedules> {
        self.backend.due_schedules(limit).await
    }

    async fn checkpoint(&self, topic: &str, name: &str) -> Result<Checkpoint> {
        self.backend.checkpoint(topic, name).await
    }

    async fn save_checkpoint(
        &self,
        topic: &str,
        name: &str,
        checkpoint: Checkpoint,
        steps: Vec<Step>,
    ) -> Result<Applied> {
        self.backend.admitted(self.backend.save_checkpoint(topic, name, checkpoint, steps)).await
    }

    async fn dump(&self, topic: &str, page: &PageRequest) -> Result<Page<Dumped>> {
        self.backend.dump(topic, page).await
    }

    async fn restore(&self, topic: &str, items: Vec<Dumped>) -> Result<()> {
        self.backend.admitted(self.backend.restore(topic, items)).await
    }

    async fn upkeep(&self) -> Result<Option<Millis>> {
        self.backend.upkeep().await
    }

    async fn close(&self) -> Result<()> {
        let _finished = self.backend.gatherer.finish().await;
        self.backend.servers.close();
        self.tasks.iter().for_each(JoinHandle::abort);
        Ok(())
    }
}
