//! Sorts a log's events by message, and finds those that fit no message.

use std::collections::{HashMap, HashSet};

use laterq_core::*;

use super::events::{Ending, Event, Log, Outcome, Summary};
use super::life::*;
use super::moments::{Moments, Span};
use super::violations::{Violation, Violations};

#[derive(Default)]
pub struct Ledger<'a> {
    pub lives: Vec<Life<'a>>,
    /// By group and receipt.
    pub settlings: HashMap<(&'a str, &'a str), Vec<Settling<'a>>>,
    pub summary: Summary,
    by_key: HashMap<&'a str, Vec<usize>>,
    by_body: HashMap<&'a [u8], usize>,
    by_id: HashMap<&'a str, usize>,
    /// A `Kept` answer tells an id without saying whose it is.
    kept_ids: HashSet<&'a str>,
}

impl<'a> Ledger<'a> {
    pub fn new(log: &'a Log, ending: &'a Ending, found: &mut Violations) -> Self {
        let mut ledger = Self::default();
        // An event can be logged before the publish it builds on, and names a message by its id.
        for (span, event) in &log.events {
            ledger.note_publish(&log.moments, *span, event, found);
        }
        ledger.note_sightings(log, ending, found);
        for (span, event) in &log.events {
            ledger.note_change(&log.moments, *span, event, found);
        }
        ledger.lives.iter_mut().for_each(Life::allow_for_unknown_shifts);
        let lives = || ledger.lives.iter();
        ledger.summary.messages = lives().filter(|life| life.id.is_some()).count() as u64;
        ledger.summary.cancelled = lives().filter(|life| life.is_cancelled()).count() as u64;
        ledger
    }

    pub fn life_with_id(&self, id: &str) -> Option<&Life<'a>> {
        self.by_id.get(id).map(|&life| &self.lives[life])
    }

    pub fn settlings_of(&self, handed: Handed<'a>) -> &[Settling<'a>] {
        self.settlings.get(&(handed.group, &*handed.delivery.receipt)).map_or(&[], Vec::as_slice)
    }

    fn note_publish(
        &mut self,
        time: &Moments,
        span: Span,
        event: &'a Event,
        found: &mut Violations,
    ) {
        let Event::Publish { messages, outcome } = event else { return };
        let Some((span, answers)) = effect(time, span, outcome) else { return };
        for (index, sent) in messages.iter().enumerate() {
            let answer = answers.and_then(|answers| answers.get(index));
            if let Some(kept) = answer.filter(|answer| answer.outcome == PublishOutcome::Kept) {
                self.kept_ids.insert(&kept.id);
                continue;
            }
            let life = self.life_of(sent);
            self.lives[life].timings.push(Timing::unconfirmed(span, sent.due_at));
            if let Some(answer) = answer {
                self.name(life, &answer.id, found);
            }
        }
    }

    fn note_sightings(&mut self, log: &'a Log, ending: &'a Ending, found: &mut Violations) {
        for (span, event) in &log.events {
            let Event::Receive { group, outcome: Outcome::Succeeded(deliveries) } = event else {
                continue;
            };
            for delivery in deliveries {
                self.summary.deliveries += 1;
                if let Some(life) = self.recognize(&delivery.message, found) {
                    life.deliveries.push(Handed { span: *span, group, delivery });
                }
            }
        }
        let dead = ending.groups.iter().map(|group| (Some(&*group.name), &group.dead_letters));
        for (group, messages) in dead.chain([(None, &ending.scheduled_messages)]) {
            for message in messages {
                if let Some(life) = self.recognize(message, found) {
                    life.listed.push((group, message));
                }
            }
        }
    }

    fn note_change(
        &mut self,
        time: &Moments,
        span: Span,
        event: &'a Event,
        found: &mut Violations,
    ) {
        match event {
            Event::Publish { messages, outcome } => {
                self.count(outcome);
                if let Some((span, answers)) = effect(time, span, outcome) {
                    self.note_replacements(span, messages, answers);
                }
            }
            Event::Cancel { selection, outcome } => {
                self.count(outcome);
                self.note_amendment(effect(time, span, outcome), selection, None, found);
            }
            Event::Reschedule { selection, to, outcome } => {
                self.count(outcome);
                self.note_amendment(effect(time, span, outcome), selection, Some(*to), found);
            }
            Event::Receive { outcome, .. } => self.count(outcome),
            Event::Settle { group, receipts, how, outcome } => {
                self.count(outcome);
                let Some((span, settled)) = effect(time, span, outcome) else { return };
                for receipt in receipts {
                    let accepted = settled.map(|settled| !settled.stale.contains(receipt));
                    let settlings = self.settlings.entry((group, receipt)).or_default();
                    settlings.push(Settling { span, how, accepted });
                }
            }
            Event::Restart => self.summary.restarts += 1,
        }
    }

    fn note_replacements(
        &mut self,
        span: Span,
        sent: &[NewMessage],
        answers: Option<&Vec<Published>>,
    ) {
        for (index, NewMessage { content, if_exists, .. }) in sent.iter().enumerate() {
            let kind = match answers.and_then(|answers| answers.get(index)).map(|it| it.outcome) {
                _ if *if_exists != IfExists::Replace => continue,
                Some(PublishOutcome::Duplicate) => continue,
                Some(_) => RemovalKind::Replacement,
                None => RemovalKind::Unknown,
            };
            for life in self.with_key(content.key.as_deref().unwrap_or_default(), span) {
                let Life { sent, removals, .. } = &mut self.lives[life];
                if sent.content.tag == content.tag && sent.content.body != content.body {
                    removals.push(Removal { span, kind });
                }
            }
        }
    }

    /// A cancel, or with `to` a reschedule.
    fn note_amendment(
        &mut self,
        effect: Option<(Span, Option<&ChangeReport>)>,
        selection: &Selection,
        to: Option<NewDue>,
        found: &mut Violations,
    ) {
        let Some((span, report)) = effect else { return };
        let mut changes = Vec::new();
        for Change { id, outcome, due_at, .. } in report.iter().flat_map(|report| &report.messages)
        {
            match (self.by_id.get(id.as_str()), outcome) {
                (Some(&life), ChangeOutcome::TooLate) => self.lives[life].reported_due.push(span),
                (Some(_), ChangeOutcome::AlreadyCancelled) => {}
                (Some(&life), _) => changes.push((life, Some(*due_at))),
                // It may be a message whose publish has an unknown outcome, and was never seen.
                (None, _)
                    if self.selected(selection, span).any(|it| self.lives[it].id.is_none()) => {}
                (None, _) if self.kept_ids.contains(id.as_str()) => {}
                (None, _) => found.add(Violation::Invented, format!("{span} reports {id}")),
            }
        }
        if report.is_none_or(ChangeReport::is_full) {
            changes.extend(self.selected(selection, span).map(|life| (life, None)));
        }
        for (life, reported_at) in changes {
            self.lives[life].note_amendment(span, to, reported_at);
        }
    }

    fn selected(&self, selection: &Selection, span: Span) -> impl Iterator<Item = usize> {
        let named: Vec<usize> = match &selection.by {
            SelectBy::Keys(keys) => keys.iter().flat_map(|key| self.with_key(key, span)).collect(),
            SelectBy::Ids(ids) => {
                ids.iter().filter_map(|id| self.by_id.get(&**id).copied()).collect()
            }
        };
        let tag = &selection.tag;
        named
            .into_iter()
            .filter(move |&life| tag.is_none() || *tag == self.lives[life].sent.content.tag)
    }

    /// The messages with this key that may have been stored by the end of `span`.
    fn with_key(&self, key: &str, span: Span) -> Vec<usize> {
        let lives = self.by_key.get(key).into_iter().flatten().copied();
        lives.filter(|&life| !span.is_before(self.lives[life].timings[0].span)).collect()
    }

    fn life_of(&mut self, sent: &'a NewMessage) -> usize {
        *self.by_body.entry(&sent.content.body.bytes).or_insert_with(|| {
            if let Some(key) = &sent.content.key {
                self.by_key.entry(key).or_default().push(self.lives.len());
            }
            self.lives.push(Life::new(sent));
            self.lives.len() - 1
        })
    }

    fn recognize(&mut self, seen: &'a Message, found: &mut Violations) -> Option<&mut Life<'a>> {
        let known = self.by_id.get(&*seen.id).or(self.by_body.get(&*seen.content.body.bytes));
        let Some(&life) = known else {
            found.add(Violation::Invented, format!("nobody stored {seen:?}"));
            return None;
        };
        self.name(life, &seen.id, found);
        let life = &mut self.lives[life];
        if seen.content != life.sent.content {
            found.add(Violation::Altered, format!("{life} was seen as {:?}", seen.content));
        }
        Some(life)
    }

    fn name(&mut self, life: usize, id: &'a str, found: &mut Violations) {
        let owner = *self.by_id.entry(id).or_insert(life);
        if *self.lives[life].id.get_or_insert(id) != id || owner != life {
            found.add(Violation::Altered, format!("{} also has the id {id}", self.lives[life]));
        }
    }

    fn count<T>(&mut self, outcome: &Outcome<T>) {
        *match outcome {
            Outcome::Succeeded(_) => &mut self.summary.succeeded_calls,
            Outcome::Failed => &mut self.summary.failed_calls,
            Outcome::Unknown => &mut self.summary.unknown_calls,
        } += 1;
    }
}

/// When a call may have taken effect, and its reply if there is one; `None` if it cannot have.
fn effect<'a, T>(
    time: &Moments,
    span: Span,
    outcome: &'a Outcome<T>,
) -> Option<(Span, Option<&'a T>)> {
    match outcome {
        Outcome::Succeeded(reply) => Some((span, Some(reply))),
        Outcome::Failed => None,
        Outcome::Unknown => Some((time.lingering(span), None)),
    }
}
