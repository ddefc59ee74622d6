//! Declaring, reading and removing schedules.

use std::sync::Arc;

use laterq_core::{
    Error, ErrorKind, Millis, NewMessage, Page, PageRequest, Result, Store, StoredSchedule,
};
use tokio::sync::{Mutex, Notify};

use crate::encoding::{decode, encode};
use crate::state::State;
use crate::{Definition, Schedule};

const MAX_PUT_TRIES: usize = 100;

/// The `next_at` of a schedule that is past its `end_at`. It would go on if the clock were put
/// back, and the loop watches the clock only while some schedule has a `next_at`.
const END_OF_TIME: Millis = 253_402_207_200_000;

/// The schedules of one store. They fire while [`run`](Self::run) is polled.
pub struct Schedules {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) woken: Notify,
    /// Keeps this node's passes from racing each other for the same schedules.
    pub(crate) pass: Mutex<()>,
}

impl Schedules {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, woken: Notify::new(), pass: Mutex::new(()) }
    }

    /// Creates a schedule, and its topic, or redefines it. The same definition changes nothing.
    ///
    /// The caller checks the names and the message; the rest is checked here.
    pub async fn put(&self, topic: &str, name: &str, definition: Definition) -> Result<Schedule> {
        definition.validate(self.store.now().millis())?;
        for _ in 0..MAX_PUT_TRIES {
            if let Some(state) = self.try_put(topic, name, &definition).await? {
                return Ok(self.describe(topic.into(), name.into(), state));
            }
        }
        Err(Error::new(
            ErrorKind::Conflict,
            format!("schedule `{name}` keeps being changed by others; try again"),
        ))
    }

    pub async fn get(&self, topic: &str, name: &str) -> Result<Schedule> {
        self.read(self.store.schedule(topic, name).await?)
    }

    /// Lists a topic's schedules by name.
    pub async fn list(&self, topic: &str, page: &PageRequest) -> Result<Page<Schedule>> {
        let Page { items, next } = self.store.schedules(topic, page).await?;
        let items = items.into_iter().map(|stored| self.read(stored)).collect::<Result<_>>()?;
        Ok(Page { items, next })
    }

    pub async fn delete(&self, topic: &str, name: &str) -> Result<()> {
        self.store.delete_schedule(topic, name).await
    }

    /// `None` if the schedule was changed meanwhile.
    async fn try_put(
        &self,
        topic: &str,
        name: &str,
        definition: &Definition,
    ) -> Result<Option<State>> {
        let stored = match self.store.schedule(topic, name).await {
            Err(error) if error.kind == ErrorKind::NotFound => None,
            found => Some(found?),
        };
        let now = self.store.now().millis();
        let (state, ticks) = match stored.as_ref().map(decode).transpose()? {
            None => (State::new(definition.clone(), now)?, Vec::new()),
            Some(state) if state.definition == *definition => return Ok(Some(state)),
            Some(mut state) => {
                // A tick that is due already belongs to the old definition.
                let ticks = fire(&mut state, now, 1);
                (state.redefine(definition.clone(), now)?, ticks)
            }
        };
        let revision = stored.map_or(0, |stored| stored.revision);
        let saved =
            self.save(to_stored(topic.into(), name.into(), revision, &state), ticks).await?;
        Ok(saved.then_some(state))
    }

    /// Says whether the schedule was still as it had been read.
    pub(crate) async fn save(
        &self,
        stored: StoredSchedule,
        ticks: Vec<NewMessage>,
    ) -> Result<bool> {
        match self.store.save_schedule(stored, ticks).await {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(false),
            outcome => outcome,
        }
    }

    fn read(&self, stored: StoredSchedule) -> Result<Schedule> {
        let state = decode(&stored)?;
        Ok(self.describe(stored.topic, stored.name, state))
    }

    fn describe(&self, topic: String, name: String, mut state: State) -> Schedule {
        state.follow_clock(self.store.now().millis());
        let (fired, upcoming) = (state.progress.fired, state.upcoming());
        Schedule { topic, name, definition: state.definition, fired, upcoming }
    }
}

/// Advances `state` to `now`, and returns the messages of up to `limit` ticks.
pub(crate) fn fire(state: &mut State, now: Millis, limit: usize) -> Vec<NewMessage> {
    let ticks = state.advance(now, limit);
    let message = |due_at| NewMessage {
        content: state.definition.message.clone(),
        created_at: now,
        due_at,
        ..NewMessage::default()
    };
    ticks.into_iter().map(message).collect()
}

pub(crate) fn to_stored(
    topic: String,
    name: String,
    revision: u64,
    state: &State,
) -> StoredSchedule {
    StoredSchedule {
        topic,
        name,
        revision,
        next_at: state.next_at().or((state.remaining() > 0).then_some(END_OF_TIME)),
        valid_from: state.progress.seen_at,
        state: encode(state),
    }
}
