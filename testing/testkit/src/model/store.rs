//! The [`Store`] calls of the model.

use std::sync::atomic::Ordering;

use async_trait::async_trait;
use laterq_core::*;

use super::{ModelStore, Topic, paginate};

#[async_trait]
impl Store for ModelStore {
    fn now(&self) -> Now {
        Now { micros: self.clock.now().micros + self.data.0.lock().offset_micros }
    }

    async fn move_clock(&self, change: ClockMove) -> Result<Now> {
        if !self.test_clock {
            return Err(Error::no_test_clock());
        }
        let (mut state, now) = self.state()?;
        state.topics.values_mut().for_each(|topic| topic.catch_up(now.millis()));
        state.offset_micros += change.step_micros(now)?;
        self.wake(Wake::Everything);
        Ok(change.target(now))
    }

    fn watch(&self, listener: Listener) {
        *self.listener.lock() = Some(listener);
    }

    async fn health(&self) -> Result<Health> {
        self.state().map(|_| Health::new("model", Durability::Synced, "it has no replica"))
    }

    async fn publish(
        &self,
        topic: &str,
        messages: Vec<NewMessage>,
        create: bool,
    ) -> Result<Vec<Published>> {
        self.write(topic, create, |topic, now| {
            topic.refuse_if_moving()?;
            Ok(messages.into_iter().map(|new| topic.publish(new, now.millis())).collect())
        })
    }

    async fn message(&self, topic: &str, id: &str) -> Result<Traced> {
        self.with_topic(topic, false, |topic, now| topic.trace(id, now.millis()))
    }

    async fn messages(
        &self,
        topic: &str,
        filter: &MessageFilter,
        page: &PageRequest,
    ) -> Result<Page<Listed>> {
        self.with_topic(topic, false, |topic, _| {
            paginate(topic.list(filter), page, |listed| listed.message.content.size())
        })
    }

    async fn change(
        &self,
        topic: &str,
        selection: &Selection,
        action: ChangeAction,
        by: Option<&str>,
    ) -> Result<ChangeReport> {
        self.write(topic, false, |topic, now| {
            topic.refuse_if_moving()?;
            Ok(topic.change(selection, action, by, now.millis()))
        })
    }

    async fn receive(&self, topic: &str, group: &str, request: Receive) -> Result<Received> {
        self.with_topic(topic, request.create, |topic, now| {
            topic.refuse_if_moving()?;
            let known = topic.groups.contains_key(group) || topic.deleted_groups.contains(group);
            if request.create && !known {
                topic.put_group(group, GroupSettings::default(), now);
                topic.catch_up(now.millis());
            }
            let (group, timeline) = topic.group_and_timeline(group)?;
            Ok(group.receive(timeline, request, now))
        })
    }

    async fn settle_by(
        &self,
        topic: &str,
        group: &str,
        receipts: Vec<String>,
        settlement: &Settlement,
        by: Option<&str>,
    ) -> Result<Settled> {
        self.write(topic, false, |topic, now| {
            let (group, _) = topic.group_and_timeline(group)?;
            let (done, stale): (Vec<_>, _) = receipts
                .into_iter()
                .partition(|receipt| group.settle(receipt, settlement, by, now));
            Ok(Settled { done: done.len() as u64, stale })
        })
    }

    async fn tenants(
        &self,
        topic: &str,
        group: &str,
        page: &PageRequest,
    ) -> Result<Page<TenantCounts>> {
        self.with_topic(topic, false, |topic, now| {
            let tenants = topic.group(group)?.tenants(&topic.timeline, now.millis()).into_iter();
            let numbered = tenants.enumerate().map(|(index, it)| (format!("{index:020}"), it));
            paginate(numbered.collect(), page, |_| 0)
        })
    }

    async fn dead_letters(
        &self,
        topic: &str,
        group: &str,
        filter: &DeadFilter,
        page: &PageRequest,
    ) -> Result<Page<DeadLetter>> {
        self.with_topic(topic, false, |topic, _| {
            let letters = topic.group(group)?.dead_letters().into_iter();
            let letters = letters.filter(|(_, letter)| filter.matches(letter));
            let letters = letters.map(|(position, letter)| (position.text(), letter)).collect();
            paginate(letters, page, DeadLetter::size)
        })
    }

    async fn resolve_dead_by(
        &self,
        topic: &str,
        group: &str,
        selection: &DeadSelection,
        action: DeadAction,
        by: Option<&str>,
    ) -> Result<u64> {
        self.write(topic, false, |topic, now| {
            topic.refuse_if_moving()?;
            Ok(topic.group_and_timeline(group)?.0.resolve(selection, action, by, now.millis()))
        })
    }

    async fn put_group_if(
        &self,
        topic: &str,
        group: &str,
        expected: &Expected<GroupSettings>,
        settings: GroupSettings,
    ) -> Result<GroupInfo> {
        let info = self.change_if(topic, true, group_is(group, expected), |topic, now| {
            topic.put_group(group, settings, now);
            Ok(topic.group(group)?.info(&topic.timeline, now.millis()))
        })?;
        self.wake(Wake::Settings { topic, group: Some(group) });
        Ok(info)
    }

    async fn group(&self, topic: &str, group: &str) -> Result<GroupInfo> {
        self.with_topic(topic, false, |topic, now| {
            Ok(topic.group(group)?.info(&topic.timeline, now.millis()))
        })
    }

    async fn steer_group(&self, topic: &str, group: &str, steer: Steer) -> Result<GroupInfo> {
        self.write(topic, false, |topic, now| {
            if let Steer::Seek(_) = steer {
                topic.refuse_if_moving()?;
            }
            let (group, timeline) = topic.group_and_timeline(group)?;
            group.steer(timeline, steer);
            Ok(group.info(timeline, now.millis()))
        })
    }

    async fn delete_group_if(
        &self,
        topic: &str,
        group: &str,
        expected: &Expected<GroupSettings>,
    ) -> Result<()> {
        self.change_if(topic, false, group_is(group, expected), |topic, _| {
            topic.groups.remove(group).ok_or_else(|| Error::no_group(&topic.name, group))?;
            if !TemporaryGroup::is_one(group) {
                topic.deleted_groups.insert(group.to_owned());
            }
            Ok(())
        })?;
        self.wake(Wake::Settings { topic, group: Some(group) });
        Ok(())
    }

    async fn put_topic_if(
        &self,
        topic: &str,
        expected: &Expected<TopicSettings>,
        settings: TopicSettings,
    ) -> Result<TopicInfo> {
        let check = |topic: Option<&Topic>| expected.check(topic.map(|it| &it.settings));
        self.change_if(topic, true, check, |topic, now| {
            topic.settings = settings;
            Ok(topic.info(now.millis()))
        })
    }

    async fn topic(&self, topic: &str) -> Result<TopicInfo> {
        self.with_topic(topic, false, |topic, now| Ok(topic.info(now.millis())))
    }

    async fn topics(&self, page: &PageRequest) -> Result<Page<TopicInfo>> {
        let (mut state, now) = self.state()?;
        let infos = state.topics.values_mut().map(|topic| {
            topic.catch_up(now.millis());
            (topic.name.clone(), topic.info(now.millis()))
        });
        paginate(infos.collect(), page, TopicInfo::size)
    }

    async fn delete_topic_if(&self, topic: &str, expected: &Expected<TopicSettings>) -> Result<()> {
        let mut state = self.state()?.0;
        expected.check(state.topics.get(topic).map(|it| &it.settings))?;
        state.topics.remove(topic).ok_or_else(|| Error::no_topic(topic))?;
        drop(state);
        self.wake(Wake::Settings { topic, group: None });
        Ok(())
    }

    async fn forecast(&self, topic: &str, buckets: Buckets) -> Result<Vec<u64>> {
        self.with_topic(topic, false, |topic, _| Ok(topic.forecast(buckets)))
    }

    async fn save_schedule(
        &self,
        schedule: StoredSchedule,
        ticks: Vec<NewMessage>,
    ) -> Result<bool> {
        let saved = self.write(&schedule.topic, schedule.revision == 0, |topic, now| {
            if !ticks.is_empty() {
                topic.refuse_if_moving()?;
            }
            let stored = topic.schedules.get(&schedule.name).map_or(0, |stored| stored.revision);
            if stored != schedule.revision {
                return Ok(false);
            }
            let revised = StoredSchedule { revision: topic.serials.next(), ..schedule.clone() };
            topic.schedules.insert(schedule.name.clone(), revised);
            for tick in ticks {
                topic.publish(tick, now.millis());
            }
            Ok(true)
        });
        self.wake(Wake::Schedules { at: self.now().millis() });
        match saved {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(false),
            saved => saved,
        }
    }

    async fn schedule(&self, topic: &str, name: &str) -> Result<StoredSchedule> {
        self.with_topic(topic, false, |topic, _| {
            topic.schedules.get(name).cloned().ok_or_else(|| Error::no_schedule(&topic.name, name))
        })
    }

    async fn schedules(&self, topic: &str, page: &PageRequest) -> Result<Page<StoredSchedule>> {
        self.with_topic(topic, false, |topic, _| {
            let schedules = topic.schedules.clone().into_iter().collect();
            paginate(schedules, page, |schedule| schedule.state.len())
        })
    }

    async fn delete_schedule_if(
        &self,
        topic: &str,
        name: &str,
        revision: &Expected<u64>,
    ) -> Result<()> {
        let check = |topic: Option<&Topic>| {
            revision.check(topic.and_then(|it| it.schedules.get(name)).map(|it| &it.revision))
        };
        self.change_if(topic, false, check, |topic, _| {
            let removed = topic.schedules.remove(name);
            removed.map(drop).ok_or_else(|| Error::no_schedule(&topic.name, name))
        })
    }

    async fn due_schedules(&self, limit: usize) -> Result<DueSchedules> {
        let (state, now) = self.state()?;
        let all = || state.topics.values().flat_map(|topic| topic.schedules.values());
        let due = all().filter(|schedule| {
            schedule.next_at.is_some_and(|at| at <= now.millis())
                || now.millis() < schedule.valid_from
        });
        let next_at = all().filter_map(|schedule| schedule.next_at).min();
        Ok(DueSchedules { schedules: due.take(limit).cloned().collect(), next_at })
    }

    async fn checkpoint(&self, topic: &str, name: &str) -> Result<Checkpoint> {
        self.with_topic(topic, false, |topic, _| {
            Ok(topic.checkpoints.get(name).cloned().unwrap_or_default())
        })
    }

    async fn save_checkpoint(
        &self,
        topic: &str,
        name: &str,
        Checkpoint { revision, state }: Checkpoint,
        steps: Vec<Step>,
    ) -> Result<Applied> {
        self.write(topic, false, |topic, now| {
            if !steps.is_empty() {
                topic.refuse_if_moving()?;
            }
            if topic.checkpoints.get(name).map_or(0, |stored| stored.revision) != revision {
                return Err(Error::stale());
            }
            topic.checkpoints.insert(name.to_owned(), Checkpoint { revision: revision + 1, state });
            let (mut applied, now) = (Applied::default(), now.millis());
            for step in steps {
                match step {
                    Step::Publish(messages) => {
                        let answers = messages.into_iter().map(|new| topic.publish(new, now));
                        applied.published += answers.filter(Published::is_new).count() as u64;
                    }
                    Step::Cancel(selection) => {
                        let cancel = ChangeAction::Cancel { force: false };
                        applied.cancelled += topic.change(&selection, cancel, None, now).changed;
                    }
                }
            }
            Ok(applied)
        })
    }

    async fn dump(&self, topic: &str, page: &PageRequest) -> Result<Page<Dumped>> {
        self.with_topic(topic, false, |topic, now| {
            paginate(topic.dump(now.millis())?, page, |item| match item {
                Dumped::Message(dumped) => dumped.message.content.size(),
                _ => 0,
            })
        })
    }

    async fn restore(&self, topic: &str, items: Vec<Dumped>) -> Result<()> {
        self.write(topic, false, |topic, now| topic.restore(items, now))
    }

    async fn upkeep(&self) -> Result<Option<Millis>> {
        let (mut state, now) = self.state()?;
        for topic in state.topics.values_mut() {
            topic.outlived(now.millis()).iter().for_each(|id| topic.timeline.remove(id));
        }
        let ends = state.topics.values().flat_map(|topic| topic.retention_ends());
        Ok(ends.map(|(_, ends_at)| ends_at).min())
    }

    async fn close(&self) -> Result<()> {
        self.closed.store(true, Ordering::SeqCst);
        Ok(())
    }
}

fn group_is(
    group: &str,
    expected: &Expected<GroupSettings>,
) -> impl FnOnce(Option<&Topic>) -> Result<()> {
    move |topic| expected.check(topic.and_then(|it| it.groups.get(group)).map(|it| &it.settings))
}
