//! Plays the operations on a topic.

use laterq_core::*;

use super::aliases::picked_once;
use super::ops::*;
use super::run::{Run, replies, same};
use crate::support::all_pages;

impl Run {
    pub async fn apply_to_topic(&mut self, topic: Name, op: &TopicOp) -> Verdict {
        match op {
            TopicOp::Publish { drafts, create } => self.publish(topic, drafts, *create).await,
            TopicOp::Cancel { pick, force } => {
                self.change(topic, pick, ChangeAction::Cancel { force: *force }).await
            }
            &TopicOp::Reschedule { ref pick, to, mark } => {
                let to =
                    if let NewDue::At(in_ms) = to { NewDue::At(self.now() + in_ms) } else { to };
                self.change(topic, pick, ChangeAction::Reschedule { to, mark }).await
            }
            TopicOp::List { filter, limit } => {
                let [from, until] = [filter.from, filter.until].map(|ms| Some(self.now() + ms?));
                self.compare_list(topic, &MessageFilter { from, until, ..filter.clone() }, *limit)
                    .await
            }
            TopicOp::Trace { id } => {
                let (model_ids, store_ids) = picked_once(self.ids(topic).pairs(), &[*id]);
                match (model_ids.first(), store_ids.first()) {
                    (Some(model), Some(store)) => self.compare_trace(topic, model, store).await,
                    _ => Ok(()),
                }
            }
            TopicOp::Info => {
                let infos = self.both(async |store| store.topic(topic).await).await?;
                infos.map_or(Ok(()), |(expected, actual)| self.compare_topic(expected, actual))
            }
            TopicOp::Put => self.put_topic(topic).await,
            TopicOp::Delete => {
                self.notes.outlived.remove(topic);
                self.both(async |store| store.delete_topic(topic).await).await.map(drop)
            }
            TopicOp::SaveSchedule { name, next_in_ms, is_stale, tick } => {
                self.save_schedule(topic, name, *next_in_ms, *is_stale, tick).await
            }
            TopicOp::DeleteSchedule { name } => {
                self.both(async |store| store.delete_schedule(topic, name).await).await.map(drop)
            }
        }
    }

    async fn publish(&mut self, topic: Name, drafts: &[Draft], create: bool) -> Verdict {
        let messages: Vec<_> = drafts.iter().map(|draft| self.fill_in(draft)).collect();
        let answers = self.both(async |store| store.publish(topic, messages.clone(), create).await);
        let Some((expected, actual)) = answers.await? else { return Ok(()) };
        let outcomes = |answers: &[Published]| {
            answers.iter().map(|answer| (answer.outcome, answer.due_at)).collect::<Vec<_>>()
        };
        same("the outcomes", outcomes(&expected), outcomes(&actual))?;
        let mut pairs = expected.iter().zip(&actual);
        pairs.try_for_each(|(expected, actual)| self.ids(topic).bind(&expected.id, &actual.id))
    }

    async fn change(&mut self, topic: Name, pick: &Pick, action: ChangeAction) -> Verdict {
        let (for_model, for_store, tag) = match pick {
            Pick::Keys(keys, tag) => {
                let by = SelectBy::Keys(keys.iter().map(|&key| key.into()).collect());
                (by.clone(), by, tag)
            }
            Pick::Ids(picks, tag) => {
                let (model_ids, store_ids) = picked_once(self.ids(topic).pairs(), picks);
                (SelectBy::Ids(model_ids), SelectBy::Ids(store_ids), tag)
            }
        };
        let selection = |by| Selection { by, tag: tag.map(Into::into) };
        let expected =
            self.model.change(topic, &selection(for_model), action, self.notes.author).await;
        let actual =
            self.store.change(topic, &selection(for_store), action, self.notes.author).await;
        let Some((expected, mut actual)) = replies(expected, actual)? else { return Ok(()) };
        actual.messages.iter_mut().for_each(|change| self.ids(topic).translate(&mut change.id));
        same("the reports", self.comparable(topic, expected), self.comparable(topic, actual))
    }

    /// Leaves out what may be gone, and sorts earlier cancellations, whose order is free.
    fn comparable(&self, topic: Name, mut report: ChangeReport) -> ChangeReport {
        for gone in report.messages.extract_if(.., |change| self.has_outlived(topic, &change.id)) {
            report.too_late -= u64::from(gone.outcome == ChangeOutcome::TooLate);
        }
        let is_record = |change: &Change| change.outcome == ChangeOutcome::AlreadyCancelled;
        for records in report.messages.chunk_by_mut(|a, b| is_record(a) && is_record(b)) {
            records.sort_by(|a, b| a.id.cmp(&b.id));
        }
        report
    }

    async fn save_schedule(
        &mut self,
        topic: Name,
        name: Name,
        next_in_ms: i64,
        is_stale: bool,
        tick: &Draft,
    ) -> Verdict {
        let (tick, now) = (self.fill_in(tick), self.now());
        let save = async |store: &dyn Store| {
            let stored = store.schedule(topic, name).await.ok().filter(|_| !is_stale);
            let schedule = StoredSchedule {
                topic: topic.into(),
                name: name.into(),
                revision: stored.map_or(0, |stored| stored.revision),
                next_at: Some(now + next_in_ms).filter(|_| next_in_ms > 0),
                valid_from: now,
                state: tick.content.body.bytes.clone(),
            };
            store.save_schedule(schedule, vec![tick.clone()]).await
        };
        let Some((expected, actual)) = self.both(save).await? else { return Ok(()) };
        same("the saves", expected, actual)?;

        // A tick's id is in no reply: it is the one under its key that has not been seen before.
        let filter = MessageFilter { key: tick.content.key.clone(), ..Default::default() };
        let list = async |store: &dyn Store| {
            all_pages(100, async |page| store.messages(topic, &filter, page).await).await
        };
        let Some((expected, actual)) = self.both(list).await? else { return Ok(()) };
        let ids = self.ids(topic);
        let is_new = |listed: &&Listed| {
            let id = &listed.message.id;
            ids.pairs().iter().all(|pair| pair.model != *id && pair.store != *id)
        };
        match (expected.iter().find(is_new), actual.iter().find(is_new)) {
            (Some(expected), Some(actual)) => ids.bind(&expected.message.id, &actual.message.id),
            (expected, actual) => same("the ticks", expected, actual),
        }
    }

    fn fill_in(&mut self, draft: &Draft) -> NewMessage {
        self.notes.drafts = self.notes.drafts.wrapping_add(1);
        let letter = b'a' + self.notes.drafts % 26;
        let content = Content {
            key: draft.key.map(Into::into),
            tag: draft.tag.map(Into::into),
            order_key: draft.order_key.map(Into::into),
            tenant: draft.tenant.map(Into::into),
            priority: draft.priority,
            publisher: self.notes.author.map(Into::into),
            headers: vec![("n".into(), self.notes.drafts.to_string())],
            body: Body { kind: BodyKind::Text, bytes: vec![letter; draft.bytes].into() },
            ..Content::default()
        };
        NewMessage {
            content,
            created_at: self.now(),
            due_at: self.now() + draft.in_ms,
            expires_after_ms: draft.expires_ms,
            if_exists: draft.if_exists,
            dedup_id: draft.dedup.map(|id| format!("{id}-{}", self.notes.times_put_back)),
            max_wait_ms: draft.max_wait_ms,
        }
    }
}
