//! A record of the wakes that a store has sent.

use std::sync::Arc;
use std::time::Duration;

use laterq_core::{Millis, Store, Wake};
use tokio::sync::watch;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Default)]
pub struct Wakes(watch::Sender<Vec<Heard>>);

/// Who sleeps until a wake.
#[derive(Debug, Clone, Copy)]
pub enum Sleeper<'a> {
    Receive { topic: &'a str, group: &'a str },
    Settings { topic: &'a str, group: &'a str },
    Schedules,
    Upkeep,
}

impl Wakes {
    pub fn listen_to(&self, store: &dyn Store) {
        let heard = self.0.clone();
        store.watch(Arc::new(move |wake| heard.send_modify(|heard| heard.push(wake.into()))));
    }

    /// The number of wakes so far, from which to look for later ones.
    pub fn mark(&self) -> usize {
        self.0.borrow().len()
    }

    /// Waits until `sleeper` has been woken, since `mark`, for `by` or earlier.
    pub async fn came(&self, mark: usize, sleeper: Sleeper<'_>, by: Millis) -> bool {
        let in_time = |heard: &Heard| heard.wakes(sleeper).is_some_and(|at| at <= by);
        let mut changes = self.0.subscribe();
        let woken = changes.wait_for(|heard| heard[mark..].iter().any(in_time));
        tokio::time::timeout(PATIENCE, woken).await.is_ok()
    }

    pub async fn expect(&self, mark: usize, sleeper: Sleeper<'_>, by: Millis) {
        let came = self.came(mark, sleeper, by).await;
        assert!(came, "no wake for {sleeper:?} by {by}, only {:?}", &self.0.borrow()[mark..]);
    }
}

/// A [`Wake`] that owns its names.
#[derive(Debug)]
enum Heard {
    Receive { topic: String, group: Option<String>, at: Millis },
    Settings { topic: String, group: Option<String> },
    Schedules { at: Millis },
    Upkeep { at: Millis },
    Everything,
}

impl Heard {
    fn wakes(&self, sleeper: Sleeper<'_>) -> Option<Millis> {
        let concerns = |topic: &str, group: &Option<String>| match sleeper {
            Sleeper::Receive { topic: its_topic, group: its_group }
            | Sleeper::Settings { topic: its_topic, group: its_group } => {
                topic == its_topic && group.as_deref().is_none_or(|group| group == its_group)
            }
            Sleeper::Schedules | Sleeper::Upkeep => false,
        };
        match (self, sleeper) {
            (Self::Everything, _) => Some(Millis::MIN),
            (Self::Settings { topic, group }, _) if concerns(topic, group) => Some(Millis::MIN),
            (Self::Receive { topic, group, at }, Sleeper::Receive { .. }) => {
                concerns(topic, group).then_some(*at)
            }
            (Self::Schedules { at }, Sleeper::Schedules)
            | (Self::Upkeep { at }, Sleeper::Upkeep) => Some(*at),
            _ => None,
        }
    }
}

impl From<Wake<'_>> for Heard {
    fn from(wake: Wake<'_>) -> Self {
        match wake {
            Wake::Receive { topic, group, at } => {
                Self::Receive { topic: topic.into(), group: group.map(Into::into), at }
            }
            Wake::Settings { topic, group } => {
                Self::Settings { topic: topic.into(), group: group.map(Into::into) }
            }
            Wake::Schedules { at } => Self::Schedules { at },
            Wake::Upkeep { at } => Self::Upkeep { at },
            Wake::Everything => Self::Everything,
        }
    }
}
