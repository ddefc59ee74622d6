//! The [`Store`] trait in terms of atomic steps.

use std::sync::Arc;

use async_trait::async_trait;
use laterq_core::*;

use crate::queue::{Amendment, Changing, Lookups, Pager, Resolving};
use crate::shared::{Access, Load};
use crate::tree::Prefetched;
use crate::{EmbeddedStore, files};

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
        self.shared.log.check()?;
        Ok(Health { store: "embedded", durability: "synced" })
    }

    async fn measures(&self) -> Result<Vec<Measure>> {
        let (syncs, sync_time) = *self.shared.log.syncs.lock();
        let disk = &self.shared.files.disk;
        // A merge may remove a file once it is listed.
        let sizes = disk.list()?.into_iter().filter_map(|name| disk.open(&name).ok()?.size().ok());
        Ok(vec![
            Measure::gauge("used_bytes", "The size of the data.", sizes.sum::<u64>() as f64),
            Measure::gauge("free_bytes", "The room left for it.", disk.free_bytes()? as f64),
            Measure::counter("syncs", "Synced writes to the log.", syncs as f64),
            Measure::counter("sync_seconds", "The time that they took.", sync_time.as_secs_f64()),
        ])
    }

    async fn publish(
        &self,
        topic: &str,
        messages: Vec<NewMessage>,
        create: bool,
    ) -> Result<Vec<Published>> {
        let access = Access { creates: create, load: Load::Growing };
        let prefetched = Lookups::are_needed_by(&messages)
            .then(|| self.prefetch(topic, |it| it.of_messages(&messages)))
            .flatten();
        self.shared
            .run(
                topic,
                access,
                |op| Ok(op.with_prefetched(&prefetched, |op| op.publish(messages))?),
            )
            .await
    }

    async fn message(&self, topic: &str, id: &str) -> Result<Traced> {
        self.shared
            .run(topic, Access::EXISTING, |op| {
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
            .run_steps(topic, Access::EXISTING, |op| Ok(op.list(filter, &mut pager)?))
            .await?;
        Ok(pager.into_page())
    }

    async fn cancel(
        &self,
        topic: &str,
        selection: &Selection,
        force: bool,
    ) -> Result<ChangeReport> {
        self.amend(topic, selection, Amendment::Cancel { force }).await
    }

    async fn reschedule(
        &self,
        topic: &str,
        selection: &Selection,
        due_at: Millis,
    ) -> Result<ChangeReport> {
        self.amend(topic, selection, Amendment::Reschedule { due_at }).await
    }

    async fn receive(&self, topic: &str, group: &str, request: Receive) -> Result<Received> {
        let access = Access { creates: request.create, load: Load::Light };
        let ask = || self.shared.step(topic, access, |op| op.receive(group, request));
        let (offer, _) = ask().await?;
        let Some(commit) = offer.awaits else { return Ok(offer.received) };
        self.shared.log.confirm(commit).await?;
        Ok(ask().await?.0.received)
    }

    async fn settle(
        &self,
        topic: &str,
        group: &str,
        receipts: Vec<String>,
        settlement: &Settlement,
    ) -> Result<Settled> {
        self.shared
            .run(topic, Access::EXISTING, |op| {
                op.in_group(group, |it| it.settle(receipts, settlement))
            })
            .await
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
            .run_steps(topic, Access::EXISTING, |op| {
                op.in_group(group, |it| it.list_dead(filter, &mut pager))
            })
            .await?;
        Ok(pager.into_page())
    }

    async fn resolve_dead(
        &self,
        topic: &str,
        group: &str,
        selection: &DeadSelection,
        action: DeadAction,
    ) -> Result<u64> {
        let mut resolving = Resolving::default();
        self.shared
            .run_steps(topic, Access::EXISTING.with(Load::Draining), |op| {
                op.resolve_dead(group, selection, action, &mut resolving)
            })
            .await?;
        Ok(resolving.done)
    }

    async fn put_group(
        &self,
        topic: &str,
        group: &str,
        settings: GroupSettings,
    ) -> Result<GroupInfo> {
        self.shared.run(topic, Access::CREATING, |op| op.put_group(group, settings)).await
    }

    async fn group(&self, topic: &str, group: &str) -> Result<GroupInfo> {
        self.shared.run(topic, Access::EXISTING, |op| op.in_group(group, |it| it.info())).await
    }

    async fn steer_group(&self, topic: &str, group: &str, steer: Steer) -> Result<GroupInfo> {
        self.shared
            .run(topic, Access::EXISTING, |op| op.in_group(group, |it| it.steer(steer)))
            .await
    }

    async fn delete_group(&self, topic: &str, group: &str) -> Result<()> {
        self.shared.run(topic, Access::EXISTING, |op| op.delete_group(group)).await
    }

    async fn put_topic(&self, topic: &str, settings: TopicSettings) -> Result<TopicInfo> {
        self.shared.run(topic, Access::CREATING, |op| Ok(op.put_settings(settings)?)).await
    }

    async fn topic(&self, topic: &str) -> Result<TopicInfo> {
        self.shared.run(topic, Access::EXISTING, |op| Ok(op.info()?)).await
    }

    async fn topics(&self, page: &PageRequest) -> Result<Page<TopicInfo>> {
        let (names, mut commit) =
            self.shared.transact(|queues, _| Ok(queues.topic_names(page)?))?;
        let mut items = Vec::with_capacity(names.items.len());
        for name in &names.items {
            match self.shared.step(name, Access::EXISTING, |op| Ok(op.info()?)).await {
                Ok((info, covering)) => {
                    items.push(info);
                    commit = covering;
                }
                Err(deleted_meanwhile) if deleted_meanwhile.kind == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
            tokio::task::coop::consume_budget().await;
        }
        self.shared.confirmed((Page { items, next: names.next }, commit)).await
    }

    async fn delete_topic(&self, topic: &str) -> Result<()> {
        let deleted = self.shared.transact(|queues, now| queues.delete_topic(topic, now));
        self.shared.confirmed(deleted?).await
    }

    async fn forecast(&self, topic: &str, buckets: Buckets) -> Result<Vec<u64>> {
        let forecast =
            self.shared.run(topic, Access::EXISTING, |op| Ok(op.forecast(buckets)?)).await?;
        blocking(|| forecast.finish()).await
    }

    async fn save_schedule(
        &self,
        schedule: StoredSchedule,
        ticks: Vec<NewMessage>,
    ) -> Result<bool> {
        let access = Access { creates: schedule.revision == 0, load: Load::Growing };
        match self
            .shared
            .run(&schedule.topic, access, |op| op.save_schedule(&schedule, ticks))
            .await
        {
            Err(gone_with_its_topic) if gone_with_its_topic.kind == ErrorKind::NotFound => {
                Ok(false)
            }
            outcome => outcome,
        }
    }

    async fn schedule(&self, topic: &str, name: &str) -> Result<StoredSchedule> {
        self.shared.run(topic, Access::EXISTING, |op| op.schedule(name)).await
    }

    async fn schedules(&self, topic: &str, page: &PageRequest) -> Result<Page<StoredSchedule>> {
        self.shared.run(topic, Access::EXISTING, |op| op.schedules(page)).await
    }

    async fn delete_schedule(&self, topic: &str, name: &str) -> Result<()> {
        self.shared.run(topic, Access::EXISTING, |op| op.delete_schedule(name)).await
    }

    async fn due_schedules(&self, limit: usize) -> Result<DueSchedules> {
        // Nothing comes of this reply without a save, which is confirmed after all it builds on.
        Ok(self.shared.transact(|queues, now| Ok(queues.due_schedules(limit, now.millis())?))?.0)
    }

    async fn upkeep(&self) -> Result<Option<Millis>> {
        let (next_at, _) = self.shared.transact(|queues, now| Ok(queues.upkeep(now)))?;
        self.shared.merge_signal.raise();
        Ok(next_at)
    }

    async fn backup(&self) -> Result<Vec<BackupFile>> {
        let shared = self.shared.clone();
        blocking(move || files::backup(&shared)).await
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
    /// A read that fails here is tried again, and reported, by the step itself.
    fn prefetch(
        &self,
        topic: &str,
        read: impl FnOnce(Lookups) -> crate::fault::Result<Prefetched>,
    ) -> Option<Arc<Prefetched>> {
        let lookups = self.shared.queues.lock().lookups(topic)?;
        read(lookups).ok().map(Arc::new)
    }

    async fn amend(
        &self,
        topic: &str,
        selection: &Selection,
        amendment: Amendment,
    ) -> Result<ChangeReport> {
        let load = match amendment {
            Amendment::Cancel { .. } => Load::Draining,
            Amendment::Reschedule { .. } => Load::Growing,
        };
        let prefetched = self.prefetch(topic, |lookups| lookups.of_selection(&selection.by));
        let mut changing = Changing::default();
        self.shared
            .run_steps(topic, Access::EXISTING.with(load), |op| {
                Ok(op.with_prefetched(&prefetched, |op| {
                    op.amend(selection, amendment, &mut changing)
                })?)
            })
            .await?;
        Ok(changing.report)
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> crate::fault::Result<T> + Send + 'static,
) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await;
    Ok(done.map_err(|_| Error::unavailable("the server is stopping"))??)
}
