//! `%DLQ%` topics. While one is consumed, the dead letters of its group move there, from every topic
//! that its consumer may consume.

use std::collections::HashMap;
use std::time::Duration;

use laterq_core::{
    Content, DeadAction, DeadFilter, DeadLetter, DeadReason, DeadSelection, PageRequest, Result,
};
use laterq_engine::{Caller, Draft, Engine, Role, Scope};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::envelope::Envelope;
use crate::names;
use crate::wire::properties;

/// Longer than a consumer waits between two pulls.
const WANTED_FOR: Duration = Duration::from_secs(60);
const LETTERS_PER_STEP: usize = 100;

/// The groups whose dead letters a consumer on this node asks for.
#[derive(Default)]
pub(crate) struct Wanted {
    groups: Mutex<HashMap<String, Vec<(Caller, Instant)>>>,
    /// There may be letters to move.
    pub look_now: Notify,
}

impl Wanted {
    /// Any topic may be given.
    pub fn note_consumer(&self, caller: &Caller, topic: &str) {
        let Some(group) = names::dead_letter_group(topic) else { return };
        let mut groups = self.groups.lock();
        let callers = groups.entry(group.to_owned()).or_default();
        match callers.iter_mut().find(|(known, _)| known == caller) {
            Some((_, asked_at)) => *asked_at = Instant::now(),
            None => {
                callers.push((caller.clone(), Instant::now()));
                self.look_now.notify_one();
            }
        }
    }

    pub fn note_death(&self, group: &str) {
        if self.groups.lock().contains_key(group) {
            self.look_now.notify_one();
        }
    }

    /// Forgets the consumers that have gone, and says whether any is left.
    pub fn has_consumers(&self) -> bool {
        let mut groups = self.groups.lock();
        groups.retain(|_, callers| {
            callers.retain(|(_, asked_at)| asked_at.elapsed() < WANTED_FOR);
            !callers.is_empty()
        });
        !groups.is_empty()
    }

    /// A group of the same name on another topic may be somebody else's.
    pub fn includes(&self, topic: &str, group: &str) -> bool {
        let may = |(caller, _): &(Caller, _)| caller.may(Role::Consume, Scope::Topic(topic));
        self.groups.lock().get(group).is_some_and(|callers| callers.iter().any(may))
    }
}

/// Moves the letters of `source`, which is `group` or a replay of it. A letter is discarded only
/// once its copy is stored, and a dedup id covers a failure in between.
pub(crate) async fn move_letters(
    engine: &Engine,
    topic: &str,
    source: &str,
    group: &str,
) -> Result<()> {
    let (source, target) = (engine.own_group(topic, source)?, names::dead_letter_topic(group));
    let target = engine.own_topic(&target)?;
    let limit = LETTERS_PER_STEP.min(engine.limits().array_entries);
    let (mut cursor, mut outcome) = (None, Ok(()));
    loop {
        let request = PageRequest { cursor, ..PageRequest::first(limit) };
        let page = source.dead_letters(&DeadFilter::default(), request).await?;
        let (mut ids, mut copies) = (Vec::new(), Vec::new());
        // Those were meant not to arrive late.
        for letter in page.items.into_iter().filter(|it| it.reason != DeadReason::Expired) {
            let id = letter.message.id.clone();
            match copy_of(topic, letter).check(engine.limits(), engine.now()) {
                Ok(copy) => {
                    ids.push(id);
                    copies.push(copy);
                }
                Err(error) => outcome = Err(error),
            }
        }
        if !ids.is_empty() {
            target.publish_checked(copies).await?;
            source.resolve_dead(DeadSelection::Ids(ids), DeadAction::Discard).await?;
        }
        cursor = page.next;
        if cursor.is_none() {
            return outcome;
        }
    }
}

fn copy_of(topic: &str, DeadLetter { message, attempt, died_at, .. }: DeadLetter) -> Draft {
    let envelope = Envelope::of(&message, ([0; 4], 0).into());
    let mut noted = String::new();
    for (name, value) in properties::parse(envelope.properties) {
        if ![properties::DELAY_LEVEL, properties::ORIGIN_ID].contains(&name) {
            properties::push(&mut noted, name, value);
        }
    }
    if properties::find(&noted, properties::UNIQUE_KEY).is_none() {
        properties::push(&mut noted, properties::UNIQUE_KEY, &message.id);
    }
    properties::push(&mut noted, properties::ORIGIN_ID, &message.id);
    properties::push(&mut noted, properties::ORIGIN_TOPIC, &names::spell(topic));
    properties::push(&mut noted, properties::EARLIER_FAILURES, &attempt.to_string());
    let envelope = Envelope { properties: &noted, ..envelope }.encode();
    let dedup_id = format!("{:08x} {died_at} {}", crc32fast::hash(topic.as_bytes()), message.id);
    let content = Content { envelope, ..message.content };
    Draft { content, dedup_id: Some(dedup_id), ..Draft::default() }
}
