//! Plays the operations on a group.

use laterq_core::*;

use super::aliases::{Pair, picked, picked_once};
use super::ops::*;
use super::run::{Run, replies, same, same_messages};
use super::subject::Retention;
use crate::model::Choices;
use crate::support::{all_pages, receive_through};
use crate::wakes::Sleeper;

impl Run {
    pub async fn apply_to_group(&mut self, topic: Name, group: Name, op: &GroupOp) -> Verdict {
        match op {
            GroupOp::Put(settings) => {
                let start = self.absolute(topic, settings.start);
                self.put_group(topic, group, GroupSettings { start, ..*settings.clone() }).await
            }
            GroupOp::Steer(Steer::Seek(to)) => {
                self.let_go(topic, group);
                self.steer(topic, group, Steer::Seek(self.absolute(topic, *to))).await
            }
            GroupOp::Steer(steer) => self.steer(topic, group, *steer).await,
            GroupOp::Delete => {
                self.let_go(topic, group);
                self.both(async |store| store.delete_group(topic, group).await).await.map(drop)
            }
            GroupOp::Receive(request) => self.receive(topic, group, *request).await.map(drop),
            GroupOp::Settle { receipts, how } => {
                let own = self.notes.group_receipts.entry((topic, group)).or_default();
                let receipts = picked(own, receipts);
                self.settle(topic, group, receipts, how).await
            }
            GroupOp::SettleForeign { receipt } => {
                let receipts = picked(self.notes.receipts.pairs(), &[*receipt]);
                self.settle(topic, group, receipts, &Settlement::Ack).await
            }
            GroupOp::ResolveAll { filter, action } => {
                let all = DeadSelection::All(self.absolute_filter(filter));
                self.resolve(topic, group, [all.clone(), all], *action).await
            }
            GroupOp::ResolveIds { ids, action } => {
                self.resolve_ids(topic, group, ids, *action).await
            }
            GroupOp::ListDead { filter, limit } => {
                self.compare_dead(topic, group, &self.absolute_filter(filter), *limit).await
            }
            GroupOp::Tenants => self.compare_tenants(topic, group).await,
        }
    }

    /// Receives and acks until nothing is ready.
    pub async fn drain(&mut self, topic: Name, group: Name) -> Verdict {
        self.steer(topic, group, Steer::Resume).await?;
        loop {
            let request = Receive::up_to(20);
            let picks: Vec<_> = (0..self.receive(topic, group, request).await?).collect();
            if picks.is_empty() {
                return Ok(());
            }
            let receipts = picked(self.notes.receipts.pairs(), &picks);
            self.settle(topic, group, receipts, &Settlement::Ack).await?;
        }
    }

    /// The retention of a message that a group drops may count from when the group took it up.
    fn let_go(&mut self, topic: Name, group: Name) {
        if self.notes.retention == Retention::Short {
            let held = self.model.held_only_by(topic, group).unwrap_or_default();
            self.notes.outlived.entry(topic).or_default().extend(held);
        }
    }

    fn absolute(&self, topic: Name, start: Start) -> Start {
        match start {
            _ if !self.is_whole(topic) => Start::Now,
            Start::At(in_ms) => Start::At(self.now() + in_ms),
            Start::Earliest | Start::Now => start,
        }
    }

    fn absolute_filter(&self, filter: &DeadFilter) -> DeadFilter {
        DeadFilter { died_by: filter.died_by.map(|in_ms| self.now() + in_ms), ..filter.clone() }
    }

    async fn put_group(&mut self, topic: Name, group: Name, settings: GroupSettings) -> Verdict {
        let put = self.both(async |store| store.put_group(topic, group, settings.clone()).await);
        put.await?.map_or(Ok(()), |(expected, actual)| self.compare_group(topic, expected, actual))
    }

    async fn steer(&mut self, topic: Name, group: Name, steer: Steer) -> Verdict {
        let infos = self.both(async |store| store.steer_group(topic, group, steer).await).await?;
        infos.map_or(Ok(()), |(expected, actual)| self.compare_group(topic, expected, actual))
    }

    /// Returns the number of deliveries.
    async fn receive(&mut self, topic: Name, group: Name, request: Receive) -> Verdict<usize> {
        let create = request.create && group != ORDERED_GROUP && self.is_whole(topic);
        let (request, mark) = (Receive { create, ..request }, self.notes.wakes.mark());
        let mut actual = receive_through(&*self.store, topic, group, request).await;
        if let Ok(Received { deliveries, .. }) = &mut actual {
            deliveries.iter_mut().for_each(|it| self.ids(topic).translate(&mut it.message.id));
            // This creates the group, if need be, so that it can be guided.
            _ = self.model.receive(topic, group, Receive { max: 0, ..request }).await;
            self.guide_model(topic, group, deliveries).await?;
        }
        let expected = receive_through(&self.model, topic, group, request).await;
        let Some((expected, mut actual)) = replies(expected, actual)? else { return Ok(0) };

        for (expected, actual) in expected.deliveries.iter().zip(&mut actual.deliveries) {
            let store = std::mem::replace(&mut actual.receipt, expected.receipt.clone());
            self.notes.receipts.bind(&expected.receipt, &store)?;
            let own = self.notes.group_receipts.entry((topic, group)).or_default();
            own.push(Pair { model: expected.receipt.clone(), store });
        }
        same_messages("the deliveries", &expected.deliveries, &actual.deliveries, |d| &d.message)?;

        if expected.deliveries.is_empty() {
            if expected.next_at.is_some_and(|latest| actual.next_at.is_none_or(|at| at > latest)) {
                same("the times to ask again", expected.next_at, actual.next_at)?;
            }
            self.notes.sleepers.insert((topic, group), (mark, actual.next_at));
        } else {
            self.check_woken(topic, group).await?;
        }

        // A group that was created along the way has jitter, which the two sides draw differently.
        let settings = self.model.group(topic, group).await.unwrap().settings;
        if settings.jitter > 0.0 {
            self.put_group(topic, group, GroupSettings { jitter: 0.0, ..settings }).await?;
        }
        Ok(expected.deliveries.len())
    }

    /// The order of a round among tenants is the store's choice, so the model follows it. Where the
    /// store has broken a rule the model goes its own way, and the replies differ.
    async fn guide_model(&mut self, topic: Name, group: Name, deliveries: &[Delivery]) -> Verdict {
        if !self.model.has_lanes(topic, group) {
            return Ok(());
        }
        let all = DeadFilter::default();
        let list = async |page: &_| self.store.dead_letters(topic, group, &all, page).await;
        let letters = all_pages(100, list).await.map_err(|error| error.detail)?;
        let mut dead: Vec<_> = letters.into_iter().map(|letter| letter.message.id).collect();
        dead.iter_mut().for_each(|id| self.ids(topic).translate(id));
        let handed_out = deliveries.iter().map(|delivery| delivery.message.id.clone()).collect();
        let skipped = self.skipped(topic, group).await;
        let choices = Choices { handed_out, dead, skipped };
        self.model.guide(topic, group, choices).map_err(|error| error.detail)
    }

    /// Those of the model's unwanted messages that the store's group is done with.
    async fn skipped(&mut self, topic: Name, group: Name) -> Vec<String> {
        let (unwanted, mut skipped) = (self.model.unwanted(topic, group).unwrap(), Vec::new());
        let is_open = |it: &GroupTrace| it.name == group && it.state != DeliveryState::Done;
        for Pair { model, store } in self.ids(topic).pairs().to_vec() {
            if unwanted.contains(&model)
                && !self
                    .store
                    .message(topic, &store)
                    .await
                    .is_ok_and(|it| it.groups.iter().any(is_open))
            {
                skipped.push(model);
            }
        }
        skipped
    }

    /// A message is ready, so a receive that had gone to sleep must be awake by now.
    async fn check_woken(&mut self, topic: Name, group: Name) -> Verdict {
        let Some((mark, next_at)) = self.notes.sleepers.remove(&(topic, group)) else {
            return Ok(());
        };
        let (now, sleeper) = (self.now(), Sleeper::Receive { topic, group });
        if next_at.is_some_and(|at| at <= now) || self.notes.wakes.came(mark, sleeper, now).await {
            return Ok(());
        }
        Err(format!("a message is ready at {now}, but a receive still sleeps until {next_at:?}"))
    }

    async fn settle(
        &mut self,
        topic: Name,
        group: Name,
        (for_model, for_store): (Vec<String>, Vec<String>),
        how: &Settlement,
    ) -> Verdict {
        let expected = self.model.settle_by(topic, group, for_model, how, self.notes.author).await;
        let actual = self.store.settle_by(topic, group, for_store, how, self.notes.author).await;
        let Some((expected, mut actual)) = replies(expected, actual)? else { return Ok(()) };
        actual.stale.iter_mut().for_each(|receipt| self.notes.receipts.translate(receipt));
        same("the settlements", expected, actual)
    }

    /// Picks among the dead letters and the latest message, and names them in timeline order.
    async fn resolve_ids(
        &mut self,
        topic: Name,
        group: Name,
        picks: &[usize],
        action: DeadAction,
    ) -> Verdict {
        let (all, page) = (DeadFilter::default(), PageRequest::first(usize::MAX));
        let letters = self.model.dead_letters(topic, group, &all, &page).await;
        let letters = letters.map_or(Vec::new(), |page| page.items);
        let pairs = self.ids(topic).pairs();
        let pair_of = |letter: &DeadLetter| pairs.iter().find(|p| p.model == letter.message.id);
        let mut choices: Vec<Pair> = letters.iter().filter_map(pair_of).cloned().collect();
        choices.extend(pairs.last().filter(|latest| !choices.contains(latest)).cloned());
        let mut picks: Vec<_> = picks.iter().map(|pick| pick % choices.len().max(1)).collect();
        picks.sort_by(|a, b| b.cmp(a));
        let (model_ids, store_ids) = picked_once(&choices, &picks);
        self.resolve(topic, group, [model_ids, store_ids].map(DeadSelection::Ids), action).await
    }

    async fn resolve(
        &mut self,
        topic: Name,
        group: Name,
        [for_model, for_store]: [DeadSelection; 2],
        action: DeadAction,
    ) -> Verdict {
        let by = self.notes.author;
        let expected = self.model.resolve_dead_by(topic, group, &for_model, action, by).await;
        let actual = self.store.resolve_dead_by(topic, group, &for_store, action, by).await;
        replies(expected, actual)?.map_or(Ok(()), |(model, store)| same("the counts", model, store))
    }
}
