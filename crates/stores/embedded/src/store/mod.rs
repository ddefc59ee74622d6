//! The [`Store`] trait in terms of atomic steps.

pub(crate) mod backup;
mod health;
mod messages;
mod topics;
mod transfer;
mod upkeep;

use async_trait::async_trait;
use laterq_core::*;

use self::messages::size_of_all;
use crate::admission::{Access, Load};
use crate::member::FolderCopy;
use crate::open::EmbeddedStore;
use crate::queue::{Batch, Pager, Queues, Resolving, TenantWalk};

#[async_trait]
impl Store for EmbeddedStore {
    fn now(&self) -> Now {
        self.shared.clock.now()
    }

    async fn move_clock(&self, change: ClockMove) -> Result<Now> {
        let moved = self.shared.transact(|queues, now| {
            let (now, offset_micros) = self.shared.clock.shift(change, now)?;
            queues.save_clock_offset(offset_micros);
            Ok(now)
        });
        self.shared.confirmed(moved?).await
    }

    fn watch(&self, listener: Listener) {
        self.shared.queues.lock().watch(listener);
    }

    async fn health(&self) -> Result<Health> {
        health::check(&self.shared)
    }

    async fn measures(&self) -> Result<Vec<Measure>> {
        health::measure(&self.shared)
    }

    async fn publish(
        &self,
        topic: &str,
        messages: Vec<NewMessage>,
        create: bool,
    ) -> Result<Vec<Published>> {
        self.publish_in_steps(topic, messages, create).await
    }

    async fn message(&self, topic: &str, id: &str) -> Result<Traced> {
        self.shared
            .run(topic, Access::LOOKING.in_all_groups(), |op| {
                Ok(op.trace(id)?.ok_or_else(|| Error::no_message(topic, id))?)
            })
            .await
    }

    async fn messages(
        &self,
        topic: &str,
        filter: &MessageFilter,
        page: &PageRequest,
    ) -> Result<Page<Listed>> {
        let mut pager = Pager::new(page)?;
        self.shared
            .run_steps(topic, Access::LOOKING, |op| Ok(op.list(filter, &mut pager)?))
            .await?;
        Ok(pager.into_page())
    }

    async fn change(
        &self,
        topic: &str,
        selection: &Selection,
        action: ChangeAction,
        by: Option<&str>,
    ) -> Result<ChangeReport> {
        self.change_selected(topic, selection, action, by).await
    }

    async fn receive(&self, topic: &str, group: &str, request: Receive) -> Result<Received> {
        self.hand_out(topic, group, request).await
    }

    async fn settle_by(
        &self,
        topic: &str,
        group: &str,
        receipts: Vec<String>,
        settlement: &Settlement,
        by: Option<&str>,
    ) -> Result<Settled> {
        let (mut receipts, mut settled) = (receipts.into_iter(), Settled::default());
        self.shared
            .run_steps(topic, Access::existing(Load::Consuming).in_group(group), |op| {
                op.in_group(group, |it| it.settle(&mut receipts, settlement, by, &mut settled))
            })
            .await?;
        Ok(settled)
    }

    async fn tenants(
        &self,
        topic: &str,
        group: &str,
        page: &PageRequest,
    ) -> Result<Page<TenantCounts>> {
        let mut walk = TenantWalk::new(page)?;
        self.shared
            .run_steps(topic, Access::LOOKING.in_group(group), |op| {
                op.in_group(group, |it| it.count_tenants(&mut walk))
            })
            .await?;
        Ok(walk.into_page())
    }

    async fn dead_letters(
        &self,
        topic: &str,
        group: &str,
        filter: &DeadFilter,
        page: &PageRequest,
    ) -> Result<Page<DeadLetter>> {
        let mut pager = Pager::new(page)?;
        self.shared
            .run_steps(topic, Access::LOOKING.in_group(group), |op| {
                op.in_group(group, |it| it.list_dead(filter, &mut pager))
            })
            .await?;
        Ok(pager.into_page())
    }

    async fn resolve_dead_by(
        &self,
        topic: &str,
        group: &str,
        selection: &DeadSelection,
        action: DeadAction,
        by: Option<&str>,
    ) -> Result<u64> {
        let mut resolving = Resolving::default();
        self.shared
            .run_steps(
                topic,
                Access::existing(Load::Draining).in_group(group).in_place(true),
                |op| op.resolve_dead(group, selection, action, by, &mut resolving),
            )
            .await?;
        Ok(resolving.done)
    }

    async fn put_group_if(
        &self,
        topic: &str,
        group: &str,
        expected: &Expected<GroupSettings>,
        settings: GroupSettings,
    ) -> Result<GroupInfo> {
        let check = |queues: &Queues| expected.check(queues.group_settings(topic, group));
        let access = Access::existing(Load::Consuming).in_group(group).creating(true);
        let put = self.shared.step_if(topic, access, check, |op| op.put_group(group, settings));
        self.shared.confirmed(put.await?).await
    }

    async fn group(&self, topic: &str, group: &str) -> Result<GroupInfo> {
        self.shared
            .run(topic, Access::LOOKING.in_group(group), |op| op.in_group(group, |it| it.info()))
            .await
    }

    async fn steer_group(&self, topic: &str, group: &str, steer: Steer) -> Result<GroupInfo> {
        let seeks = matches!(steer, Steer::Seek(_));
        let access = Access::existing(Load::Consuming).in_group(group).in_place(seeks);
        match self.shared.run(topic, access, |op| op.in_group(group, |it| it.steer(steer))).await? {
            Some(info) => Ok(info),
            None => self.group(topic, group).await,
        }
    }

    async fn delete_group_if(
        &self,
        topic: &str,
        group: &str,
        expected: &Expected<GroupSettings>,
    ) -> Result<()> {
        let check = |queues: &Queues| expected.check(queues.group_settings(topic, group));
        let deleted = self
            .shared
            .step_if(topic, Access::existing(Load::Freeing), check, |op| op.delete_group(group));
        self.shared.confirmed(deleted.await?).await
    }

    async fn put_topic_if(
        &self,
        topic: &str,
        expected: &Expected<TopicSettings>,
        settings: TopicSettings,
    ) -> Result<TopicInfo> {
        let check = |queues: &Queues| expected.check(queues.topic_settings(topic));
        self.check_may_leave(topic, &settings, check).await?;
        let access = Access::existing(Load::Freeing).in_all_groups().creating(true);
        let put = self.shared.step_if(topic, access, check, |op| {
            op.replace_settings(settings);
            Ok(op.describe(&mut Vec::new())?)
        });
        match self.shared.confirmed(put.await?).await? {
            Some(info) => Ok(info),
            None => Ok(TopicInfo { settings, ..self.topic(topic).await? }),
        }
    }

    async fn topic(&self, topic: &str) -> Result<TopicInfo> {
        self.shared.confirmed(self.describe(topic).await?).await
    }

    async fn topics(&self, page: &PageRequest) -> Result<Page<TopicInfo>> {
        self.describe_page(page).await
    }

    async fn delete_topic_if(&self, topic: &str, expected: &Expected<TopicSettings>) -> Result<()> {
        let deleted = self.shared.transact(|queues, now| {
            expected.check(queues.topic_settings(topic))?;
            queues.delete_topic(topic, now)
        });
        self.shared.confirmed(self.shared.confirm_refusal(deleted).await?).await
    }

    async fn forecast(&self, topic: &str, buckets: Buckets) -> Result<Vec<u64>> {
        let forecast =
            self.shared.run(topic, Access::LOOKING, |op| Ok(op.forecast(buckets)?)).await?;
        blocking(|| forecast.finish()).await
    }

    async fn save_schedule(
        &self,
        schedule: StoredSchedule,
        ticks: Vec<NewMessage>,
    ) -> Result<bool> {
        let load = Load::Growing(schedule.state.len() + size_of_all(&ticks));
        let access =
            Access::existing(load).creating(schedule.revision == 0).in_place(!ticks.is_empty());
        let mut ticks = Batch::new(vec![Step::Publish(ticks)]);
        match self
            .shared
            .steps(&schedule.topic, access, |op| op.save_schedule(&schedule, &mut ticks))
            .await
        {
            Err(gone_with_its_topic) if gone_with_its_topic.kind == ErrorKind::NotFound => {
                Ok(false)
            }
            saved => self.shared.confirmed(saved?).await,
        }
    }

    async fn schedule(&self, topic: &str, name: &str) -> Result<StoredSchedule> {
        self.shared.run(topic, Access::LOOKING, |op| op.schedule(name)).await
    }

    async fn schedules(&self, topic: &str, page: &PageRequest) -> Result<Page<StoredSchedule>> {
        self.shared.run(topic, Access::LOOKING, |op| op.schedules(page)).await
    }

    async fn delete_schedule_if(
        &self,
        topic: &str,
        name: &str,
        revision: &Expected<u64>,
    ) -> Result<()> {
        let check = |queues: &Queues| revision.check(queues.schedule_revision(topic, name));
        let deleted = self
            .shared
            .step_if(topic, Access::existing(Load::Freeing), check, |op| op.delete_schedule(name));
        self.shared.confirmed(deleted.await?).await
    }

    async fn due_schedules(&self, limit: usize) -> Result<DueSchedules> {
        // Nothing comes of this reply without a save, which is confirmed after all it builds on.
        Ok(self.shared.transact(|queues, now| Ok(queues.due_schedules(limit, now.millis())?))?.0)
    }

    async fn checkpoint(&self, topic: &str, name: &str) -> Result<Checkpoint> {
        self.shared.run(topic, Access::LOOKING, |op| Ok(op.checkpoint(name)?)).await
    }

    async fn save_checkpoint(
        &self,
        topic: &str,
        name: &str,
        checkpoint: Checkpoint,
        steps: Vec<Step>,
    ) -> Result<Applied> {
        self.apply_steps(topic, name, checkpoint, steps).await
    }

    async fn dump(&self, topic: &str, page: &PageRequest) -> Result<Page<Dumped>> {
        self.dump_page(topic, page).await
    }

    async fn restore(&self, topic: &str, items: Vec<Dumped>) -> Result<()> {
        self.restore_in_steps(topic, &items).await
    }

    async fn upkeep(&self) -> Result<Option<Millis>> {
        self.keep_up().await
    }

    async fn backup(&self) -> Result<Vec<BackupFile>> {
        Ok(self.copy().await?.files)
    }

    async fn close(&self) -> Result<()> {
        let saved = self.shared.transact(|queues, _| {
            queues.save_progress();
            Ok(())
        });
        let outcome = async { self.shared.confirmed(saved?).await }.await;
        self.stop();
        outcome
    }
}

impl EmbeddedStore {
    /// A backup, with what a node needs to go on from it.
    pub async fn copy(&self) -> Result<FolderCopy> {
        let shared = self.shared.clone();
        blocking(move || backup::backup(&shared)).await
    }

    /// Whether a leader can take requests: its term lasts, and the journal takes its writes.
    pub fn is_serving(&self) -> bool {
        self.shared.chain.as_ref().is_none_or(|chain| chain.is_in_term())
            && self.shared.log.check().is_ok()
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> crate::fault::Result<T> + Send + 'static,
) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await;
    Ok(done.map_err(|_| Error::unavailable("the server is stopping"))??)
}
