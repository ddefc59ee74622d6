//! A record of the wakes that a store has sent.

use std::sync::Arc;
use std::time::Duration;

use laterq_core::{Millis, Store};
use laterq_remote::OwnedWake;
use tokio::sync::watch;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Default)]
pub struct Wakes(watch::Sender<Vec<OwnedWake>>);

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
        let in_time = |wake: &OwnedWake| sleeper.woken_at(wake).is_some_and(|at| at <= by);
        let mut changes = self.0.subscribe();
        let woken = changes.wait_for(|heard| heard[mark..].iter().any(in_time));
        tokio::time::timeout(PATIENCE, woken).await.is_ok()
    }

    pub async fn expect(&self, mark: usize, sleeper: Sleeper<'_>, by: Millis) {
        let came = self.came(mark, sleeper, by).await;
        assert!(came, "no wake for {sleeper:?} by {by}, only {:?}", &self.0.borrow()[mark..]);
    }
}

impl Sleeper<'_> {
    /// The time for which a wake wakes it, if it does.
    fn woken_at(self, wake: &OwnedWake) -> Option<Millis> {
        let concerns = |topic: &str, group: &Option<String>| match self {
            Self::Receive { topic: its_topic, group: its_group }
            | Self::Settings { topic: its_topic, group: its_group } => {
                topic == its_topic && group.as_deref().is_none_or(|group| group == its_group)
            }
            Self::Schedules | Self::Upkeep => false,
        };
        match (wake, self) {
            (OwnedWake::Everything, _) => Some(Millis::MIN),
            (OwnedWake::Settings { topic, group }, _) if concerns(topic, group) => {
                Some(Millis::MIN)
            }
            (OwnedWake::Receive { topic, group, at }, Self::Receive { .. }) => {
                concerns(topic, group).then_some(*at)
            }
            (OwnedWake::Schedules { at }, Self::Schedules)
            | (OwnedWake::Upkeep { at }, Self::Upkeep) => Some(*at),
            _ => None,
        }
    }
}
