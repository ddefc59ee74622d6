//! One history, played on the model and on a store side by side.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Debug;
use std::sync::Arc;

use laterq_core::*;

use super::aliases::{Aliases, Pair};
use super::ops::*;
use super::subject::{Retention, Subject};
use crate::support::{DAY, SECOND, upkeep_through};
use crate::wakes::Wakes;
use crate::{ManualClock, ModelData, ModelStore};

pub struct Run {
    pub model: ModelStore,
    pub store: Arc<dyn Store>,
    pub notes: Notes,
}

/// What a run remembers across restarts.
pub struct Notes {
    pub clock: Arc<ManualClock>,
    pub wakes: Wakes,
    pub ids: BTreeMap<Name, Aliases>,
    pub receipts: Aliases,
    pub group_receipts: BTreeMap<(Name, Name), Vec<Pair>>,
    /// By topic, the model's ids of the messages that the store may have removed.
    pub outlived: BTreeMap<Name, HashSet<String>>,
    /// For each group whose last receive was empty: the wakes until then, and its `next_at`.
    pub sleepers: BTreeMap<(Name, Name), (usize, Option<Millis>)>,
    /// Goes into every `dedup_id`: whether an ended window opens again is the store's choice.
    pub times_put_back: u32,
    pub drafts: u8,
    pub retention: Retention,
    pub puts_clock_back: bool,
    /// The name of the token that makes the current call.
    pub author: Option<Name>,
    latest: Millis,
    /// The sum of the clock's steps ahead.
    elapsed_ms: i64,
}

const START: Millis = 1_800_000_000_000;

impl Run {
    pub async fn check<S: Subject>(subject: &S, retention: Retention, ops: &[Op]) -> Verdict {
        let (data, mut notes) = (ModelData::default(), Notes::new(retention, ops));
        let mut steps = ops.iter().enumerate();
        loop {
            let store = Arc::new(subject.open(notes.clock.clone()));
            notes.wakes.listen_to(&*store);
            notes.sleepers.clear();
            let open = if S::KEEPS_LEASES { ModelStore::attach } else { ModelStore::open };
            let model = open(&data, notes.clock.clone(), false);
            let mut run = Self { model, store: store.clone(), notes };
            run.show_the_time().await.map_err(|difference| format!("on opening: {difference}"))?;
            let mut is_last = true;
            for (step, op) in steps.by_ref() {
                let at_step = |difference| format!("at step {step}: {difference}");
                run.notes.author = [None, Some("ann"), Some("bob")][step % 3];
                run.apply(op).await.map_err(at_step)?;
                match op {
                    Op::Tidy => subject.tidy(&store),
                    Op::Reopen => {
                        is_last = false;
                        break;
                    }
                    _ => {}
                }
            }
            if is_last {
                run.finish().await.map_err(|difference| format!("at the end: {difference}"))?;
            }
            store.close().await.map_err(|error| format!("close: {error}"))?;
            if is_last {
                return Ok(());
            }
            notes = run.notes;
        }
    }

    pub fn now(&self) -> Millis {
        self.notes.clock.now().millis()
    }

    pub fn ids(&mut self, topic: Name) -> &mut Aliases {
        self.notes.ids.entry(topic).or_default()
    }

    pub fn has_outlived(&self, topic: Name, id: &str) -> bool {
        self.notes.outlived.get(topic).is_some_and(|ids| ids.contains(id))
    }

    /// Whether a replay must still find the topic's whole timeline. A message that is older than
    /// the retention may be kept for the groups that have not finished it, and for no other.
    pub fn is_whole(&self, topic: Name) -> bool {
        self.notes.elapsed_ms < self.topic_settings(topic).retention_ms
    }

    /// Makes the same call on both sides; `None` if both refuse it alike.
    pub async fn both<T: Debug>(
        &self,
        call: impl AsyncFn(&dyn Store) -> Result<T>,
    ) -> Verdict<Option<(T, T)>> {
        replies(call(&self.model).await, call(&*self.store).await)
    }

    pub async fn put_topic(&mut self, topic: Name) -> Verdict {
        let settings = self.topic_settings(topic);
        let infos = self.both(async |store| store.put_topic(topic, settings).await).await?;
        infos.map_or(Ok(()), |(expected, actual)| self.compare_topic(expected, actual))
    }

    async fn apply(&mut self, op: &Op) -> Verdict {
        match op {
            Op::Clock { by_ms } => self.move_clock(*by_ms).await?,
            Op::Reopen => self.compare_topics().await?,
            Op::Tidy => {}
            Op::Upkeep => _ = upkeep_through(&*self.store).await.map_err(|error| error.detail)?,
            Op::Audit => self.audit().await?,
            Op::Topic(topic, op) => self.apply_to_topic(topic, op).await?,
            Op::Group(topic, group, op) => self.apply_to_group(topic, group, op).await?,
        }
        for topic in TOPICS {
            let Ok(info) = self.model.topic(topic).await else { continue };
            // A topic that was created along the way has the default settings.
            if info.settings != self.topic_settings(topic) {
                self.put_topic(topic).await?;
            }
            let outlived = self.model.outlived(topic).unwrap();
            self.notes.outlived.entry(topic).or_default().extend(outlived);
        }
        Ok(())
    }

    async fn move_clock(&mut self, by_ms: i64) -> Verdict {
        if by_ms < 0 {
            self.show_the_time().await?;
            self.notes.times_put_back += 1;
            self.notes.sleepers.clear();
        }
        self.notes.clock.advance(by_ms);
        self.notes.elapsed_ms += by_ms.max(0);
        self.notes.latest = self.notes.latest.max(self.now());
        self.show_the_time().await
    }

    /// A store cannot know of a time at which nobody called it. That shows only when the clock is
    /// put back, so only in such histories are both sides made to look at every time.
    async fn show_the_time(&self) -> Verdict {
        if self.notes.puts_clock_back { self.compare_topics().await } else { Ok(()) }
    }

    /// Lets everything fall due, and consumes it.
    async fn finish(&mut self) -> Verdict {
        self.audit().await?;
        for by_ms in [0, self.notes.latest - self.now() + 500 * DAY] {
            self.apply(&Op::Clock { by_ms }).await?;
            for (topic, group) in TOPICS.into_iter().flat_map(|topic| GROUPS.map(|g| (topic, g))) {
                self.drain(topic, group).await?;
            }
        }
        self.audit().await
    }

    fn topic_settings(&self, topic: Name) -> TopicSettings {
        let scale = if topic == TOPICS[0] { 1 } else { 3 };
        let retention_ms = match self.notes.retention {
            Retention::Long => 100_000 * DAY,
            Retention::Short => scale * 2 * SECOND,
        };
        TopicSettings { retention_ms, dedup_window_ms: scale * scale * 5 * SECOND, transfer: None }
    }
}

impl Notes {
    fn new(retention: Retention, ops: &[Op]) -> Self {
        Self {
            clock: Arc::new(ManualClock::new(START)),
            wakes: Wakes::default(),
            ids: BTreeMap::new(),
            receipts: Aliases::default(),
            group_receipts: BTreeMap::new(),
            outlived: BTreeMap::new(),
            sleepers: BTreeMap::new(),
            times_put_back: 0,
            drafts: 0,
            retention,
            puts_clock_back: ops.iter().any(|op| matches!(op, Op::Clock { by_ms: ..0 })),
            author: None,
            latest: START,
            elapsed_ms: 0,
        }
    }
}

/// The model's reply and the store's; `None` if both are the same kind of error.
pub fn replies<T: Debug>(expected: Result<T>, actual: Result<T>) -> Verdict<Option<(T, T)>> {
    match (expected, actual) {
        (Ok(expected), Ok(actual)) => Ok(Some((expected, actual))),
        (Err(expected), Err(actual)) if expected.kind == actual.kind => Ok(None),
        (expected, actual) => Err(differ("the replies", &expected, &actual)),
    }
}

pub fn same<T: Debug + PartialEq>(what: &str, expected: T, actual: T) -> Verdict {
    if expected == actual { Ok(()) } else { Err(differ(what, &expected, &actual)) }
}

/// Compares messages, first by id for a short report.
pub fn same_messages<T: Debug + PartialEq>(
    what: &str,
    expected: &[T],
    actual: &[T],
    message: fn(&T) -> &Message,
) -> Verdict {
    let ids = |items: &[T]| items.iter().map(|item| message(item).id.clone()).collect::<Vec<_>>();
    same(what, ids(expected), ids(actual))?;
    expected.iter().zip(actual).try_for_each(|(expected, actual)| same(what, expected, actual))
}

fn differ(what: &str, expected: &impl Debug, actual: &impl Debug) -> String {
    format!("{what} differ\n  model: {expected:?}\n  store: {actual:?}")
}
